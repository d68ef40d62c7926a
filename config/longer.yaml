# Longer runs, among them the paraphrases of docs/results.md: 20 to 40 minutes of one core for each model.
#   snakemake longer --configfile config/longer.yaml

results: results-longer
targets:
  longer: {g2p: [main], tatoeba: [main], qqp-small: [main, distillation]}
tasks:
  g2p:  # The paper's recipe gets ten times the time of fmseq-fast.
    systems: [fmseq, fmseq-fast]
    overrides:
      fmseq:
        model: {width: 128, layers: 4, heads: 4, feed_forward: 256}
        train: {steps: 16000, batch_size: 128, learning_rate: 3.0e-3, ema: 0.999}
  tatoeba:
    systems: [transformer, fmseq-fast]
    model: {layers: 3}
    overrides:
      transformer: {train: {cost_of: fmseq-fast, ema: 0.99}}
      fmseq-fast: {train: {steps: 5600, ema: 0.99}}
  qqp-small:  # The decodes are the best on the validation split among those with a source_bleu of at most 0.6.
    systems: [copy, transformer, fmseq-fast, fmseq-fast-from-transformer]
    bertscore: null
    main: [fmseq-fast/mbr+steps~4, fmseq-fast-from-transformer/single+steps~4]
    overrides:
      transformer: {train: {minutes: 20, ema: 0.99, learning_rate: 0.01}}
      fmseq-fast:
        model: {unmasking: true, layers: 2, decoder_layers: 2, ngram_order: 0}
        train: {steps: 4000, ema: 0.99, learning_rate: 0.01}
        decodes: {single: {steps: 4}, mbr: {steps: 4, temperature: 0.4}}
      fmseq-fast-from-transformer: {train: {steps: 1000, learning_rate: 4.0e-3}, decodes: {single: {tune: {blank_penalty: [0]}}}}
