# The table from the paper's recipe to fmseq-fast, at half the usual training.
#   snakemake results-recipe/tatoeba/recipe.csv --configfile config/recipe.yaml

results: results-recipe
tasks:
  tatoeba:
    overrides:
      fmseq-fast: {sizes: {small: {train: {steps: 600}}}}
      recipe-convolution: {train: {cost_of: fmseq-fast}}
