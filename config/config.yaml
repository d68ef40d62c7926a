# Your settings. They win over the built-in systems, tasks, tables and presets; docs/reference.md has every key.
# `fmseq check --explain TASK SYSTEM` shows each value in force, and where it came from.

results: results
downloads: downloads

# With a file of pairs, `snakemake mine` trains, scores and reports:
# tasks:
#   mine: {data: pairs.csv}

# A variant of a system. It joins every task's main table:
# systems:
#   deeper: {extends: fmseq-fast, model: {layers: 4}}
