# Both translation tasks with three seeds. docs/results.md has its table of multi30k.
#   snakemake results/{tatoeba,multi30k}/main.csv results/tatoeba/variant.csv \
#     --set-threads train=1 --configfile config/translation.yaml

runtime: {validations: 0}
tasks:
  tatoeba: {seeds: 3, systems: [transformer, fmseq-ce, fmseq-fast]}
  multi30k: {seeds: 3, systems: [transformer, fmseq-fast]}
