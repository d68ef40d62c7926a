# What `make laptop` runs: the target `laptop` with three seeds, cut down to about two hours on two cores.
#   snakemake laptop --configfile config/laptop.yaml

targets:
  laptop: {tatoeba: [main, samples, training, variant], qqp-small: []}
tasks:
  g2p: {seeds: 3, main: [transformer/verified]}
  tatoeba: {seeds: 3, systems: [copy, transformer, ctc, fmseq-ce, fmseq-fast]}
