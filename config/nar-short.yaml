# `nar` with half the training, as in docs/non-autoregressive.md.
#   snakemake nar --configfile config/nar-short.yaml

results: results-short
systems:
  fmseq: {sizes: {small: {train: {steps: 1500, ema: 0.98}}}}
  fmseq-fast: {sizes: {small: {train: {steps: 600}}}}
  levenshtein: {sizes: {small: {train: {ema: 0.98}}}}
