# What `make laptop` adds to the target `laptop`: three seeds, and only four models on `tatoeba`.
#   snakemake laptop --configfile config/laptop.yaml

tasks:
  g2p: {seeds: 3}
  tatoeba: {seeds: 3, systems: [copy, transformer, ctc, fmseq, fmseq-fast], main: [ctc/argmax]}
