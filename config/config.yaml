# The experiment. docs/config.md describes every key; a file given with --configfile is merged over this one.
# Later wins: size, system, its `sizes`, the task's `sizes`, task, its `overrides`. Maps merge and lists replace.

results: results
downloads: downloads

sizes:
  tiny:  # seconds; for tests
    model: {width: 32, layers: 2, heads: 2, dropout: 0}
    train: {steps: 60, batch_size: 32, learning_rate: 3.0e-3, warmup: 0.1, ema: 0.99}
  small:  # minutes on a CPU
    model: {width: 96, layers: 3, heads: 3, feed_forward: 192, dropout: 0, norm: pre}
    train: {steps: 6000, batch_size: 64, learning_rate: 4.0e-3, warmup: 0.05, betas: [0.9, 0.98], clip: 1, ema: 0.995}
  paper:  # days on a GPU
    model: {width: 768, layers: 12, heads: 12, dropout: 0.1}
    train: {batch_size: 1024, learning_rate: 1.0e-4, ema: 0.9999, ema_warmup: false}

systems:
  copy:
    method: copy
    trains: false
    decodes:
      source: {}
  fmseq:
    method: fmseq
    decodes:
      # `tune` is settled on the validation split, at the decode's own `steps`, and holds for its whole grid.
      mbr: {candidates: 10, select: mbr, steps: 10, grid: {steps: [1, 10]}, tune: single}
      single: {candidates: 1, steps: 10, grid: {steps: [1, 2, 4, 10, 20]}, tune: {time_difference: [0, 0.25, 0.5, 0.75, 1]}}
    sizes:
      tiny:
        model: {embedding: 16, time_features: 16, positions: segment}
        decodes:
          single: {grid: {steps: [1, 10]}, tune: {time_difference: [0, 0.5]}}
      small:
        model: {embedding: 16, time_features: 32, positions: segment}
      paper:
        decodes:
          mbr:
            grid: {steps: [1, 10, 20, 50, 100]}
            tune: {time_difference: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]}
          single: {tune: mbr}
  fmseq-velocity: {extends: fmseq, model: {predict: velocity}}
  fmseq-no-self-condition: {extends: fmseq, model: {self_condition: false}}
  fmseq-no-partial-flow: {extends: fmseq, model: {partial_flow: false}}
  # Without the two shortcuts that could change the result.
  fmseq-full-fp32:
    extends: fmseq
    model: {canvas: full}
    train: {precision: fp32}
    decodes: {mbr: {precision: fp32}, single: {precision: fp32}}

tasks:
  g2p:
    data: {corpus: cmudict}
    size: small
    tokenizer: {kind: characters, target_kind: words}
    model: {max_length: 40}
  tatoeba:
    data: {corpus: tatoeba}
    size: small
    tokenizer: {kind: sentencepiece, size: 4000}
  qqp-small:
    data: {corpus: qqp}
    size: small
    normalizer: bert
    tokenizer: {kind: sentencepiece, size: 8000}
    bertscore: roberta-base
  qqp:
    <<: &from_the_paper
      size: paper
      normalizer: bert
      tokenizer: {kind: wordpiece}
      bertscore: microsoft/deberta-xlarge-mnli
    data: {corpus: qqp}
    sizes: {paper: {train: {steps: 50000}}}
  quasar-t:
    <<: *from_the_paper
    data: {corpus: quasar-t}
    sizes: {paper: {train: {steps: 40000}}}
  wiki-auto:
    <<: *from_the_paper
    data: {corpus: wiki-auto}
    sizes: {paper: {train: {steps: 80000}}}
  dialogue:
    <<: *from_the_paper
    data: {corpus: conversation}
    sizes: {paper: {train: {steps: 140000}}}
  iwslt14:
    <<: *from_the_paper
    data: {corpus: iwslt14-de-en}
    normalizer: none  # The corpus is lower-cased tokens already; BERT's would break up its `&apos;`.
    tokenizer: {kind: sentencepiece, size: 10000}
    sizes: {paper: {model: {width: 512, heads: 8, feed_forward: 1024, dropout: 0.3}, train: {steps: 300000}}}

# `system/decode` is every point of that decode's grid; `system/valid/decode` is its tuning sweep.
tables:
  main: [copy/source, fmseq/mbr+steps~1, fmseq/mbr+steps~10]  # the paper's Table 1
  steps: [copy/source, fmseq/single, fmseq/mbr]  # Table 3
  parameterization:  # Table 4
    - fmseq/mbr+steps~10
    - fmseq-velocity/mbr+steps~10
    - fmseq-no-self-condition/mbr+steps~10
  time_difference: [fmseq/valid/mbr]  # Table 5
  ablation:  # Table 7
    - fmseq/mbr+steps~10
    - fmseq-no-partial-flow/mbr+steps~10
    - fmseq-velocity/mbr+steps~10
    - fmseq-no-self-condition/mbr+steps~10
    - fmseq/mbr+steps~10+time_difference~0
  fast_path:
    - fmseq/mbr+precision~fp32+steps~10
    - fmseq/mbr+precision~bf16+steps~10
    - fmseq-full-fp32/mbr+steps~10

# The tables that each named target builds before the report.
targets:
  demo:
    g2p: [main, steps, time_difference]
  laptop:
    g2p: [main, steps, time_difference, parameterization, ablation]
    tatoeba: [main, steps, time_difference]
    qqp-small: [main, steps, time_difference]
  all:
    qqp: [main, steps, time_difference, parameterization, ablation]
    quasar-t: [main]
    wiki-auto: [main]
    dialogue: [main]
    iwslt14: [main]
