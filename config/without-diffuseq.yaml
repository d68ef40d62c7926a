# The paper without DiffuSeq, whose training is most of its cost.
#   snakemake --profile slurm all --configfile config/without-diffuseq.yaml

tasks:
  qqp: {baselines: [flowseq-hu, transformer, levenshtein, gpt2, fmseq-ce]}
  quasar-t: {baselines: [flowseq-hu, transformer, levenshtein, gpt2]}
  wiki-auto: {baselines: [flowseq-hu, transformer, levenshtein, gpt2]}
  dialogue: {baselines: [flowseq-hu, transformer, levenshtein, gpt2]}
