# The tables from the paper's recipe to fmseq-fast and of fmseq-ce's ablations, at a fraction of the usual training.
#   snakemake results-recipe/tatoeba/{recipe,variant_ablation}.csv --configfile config/recipe.yaml

results: results-recipe
runtime: {validations: 0}
tasks:
  tatoeba:
    overrides:
      fmseq: {train: {minutes: 1.5}, decodes: {single: {time_difference: 0.2, rows: 500}}}
      fmseq-fast: {train: {minutes: 1.5}, decodes: {single: {blank_penalty: 0.5, rows: 500}}}
      diffuseq: {decodes: {respaced: {rows: 500}}}
