# The editor against T5 at equal training time, as in docs/results.md. Bring WikiSplit's pairs, as for
# race-wiki-split.yaml, and make the short edits with docs/corrupt_captions.py.
#   snakemake results-editing/{edits,wiki-split}/main.csv --set-threads train=1 --configfile config/editing.yaml

results: results-editing
runtime: {validations: 1}
tasks:
  edits:
    data: {train: edits/train.jsonl, valid: edits/valid.jsonl, test: edits/test.jsonl}
    metric: exact_match
    systems: [t5, editor]
    overrides:
      t5: {train: {minutes: 4}}
      editor: {train: {minutes: 4}}
  wiki-split:
    data: {train: wiki-split/train.jsonl.gz, valid: wiki-split/valid.jsonl.gz, test: wiki-split/test.jsonl.gz}
    systems: [t5, editor]
    overrides:
      t5: {train: {minutes: 5}, decodes: {greedy: {rows: 300}}}
      editor: {model: {frames: 4}, train: {minutes: 5}, decodes: {search: {rows: 300}}}
