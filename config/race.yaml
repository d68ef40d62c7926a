# The runtimes and the drafts of docs/results.md. They share their first seed's models with translation.yaml.
#   snakemake results/{tatoeba,multi30k}/runtimes.csv results/tatoeba/drafts.csv \
#     --set-threads train=1 --configfile config/race.yaml

runtime: {validations: 0}
tables:
  runtimes:
    - transformer-plain/greedy+precision~fp32
    - transformer-shallow/greedy+precision~fp32
    - ctc/search+precision~fp32
    - fmseq-fast/single+precision~fp32+steps~1
    - fmseq-fast/single+beam~2+precision~fp32+steps~1
    - fmseq-fast/single+lm_weight~0+precision~fp32+steps~1
tasks:
  tatoeba:
    systems: [transformer-plain, transformer-shallow, transformer, ctc, fmseq-fast]
    overrides: {transformer: {heads: {rows: 15000, train: {steps: 400}}}}
  multi30k:
    systems: [transformer-shallow, ctc, fmseq-fast]
