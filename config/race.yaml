# The runtimes of docs/results.md. Each Transformer trains for as long as fmseq-fast.
#   snakemake results-race/tatoeba/runtimes.csv --configfile config/race.yaml

results: results-race
tasks:
  tatoeba:
    steps_share: 1
    systems: [transformer-plain, transformer-shallow, transformer, fmseq-fast]
    overrides: {transformer: {train: {cost_of: fmseq-fast}, heads: {rows: 30000, train: {steps: 800}}}}
