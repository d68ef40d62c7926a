"""From the config to the rows of each table and the files behind them. Needs neither Snakemake nor torch."""
