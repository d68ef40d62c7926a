# This machine. Snakemake reads this profile unasked, so `snakemake TARGET` needs no --cores.
cores: all
scheduler: greedy  # starts no solver between the many short jobs
