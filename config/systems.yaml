# The built-in sizes and systems. `preset` puts an entry of presets.yaml under the keys beside it.
# Later wins: size, system, its `sizes`, the task's `sizes`, task, its `overrides`. Maps merge and lists replace.
# Whatever you write in config.yaml beats all of these.

sizes:
  tiny:  # seconds; for tests
    model: {width: 32, layers: 2, heads: 2, dropout: 0}
    train: {steps: 60, batch_size: 32, learning_rate: 3.0e-3, warmup: 0.1, ema: 0.99}
    heads: {count: 3, rows: 500, train: {steps: 20, batch_size: 32, learning_rate: 3.0e-3, ema: 0.9}}
  small:  # minutes on a CPU
    model: {width: 96, layers: 3, heads: 3, feed_forward: 192, dropout: 0, norm: pre}
    train: {steps: 6000, batch_size: 64, learning_rate: 4.0e-3, warmup: 0.05, betas: [0.9, 0.98], clip: 1, ema: 0.995}
    heads:
      rows: 100000
      train:
        {steps: 1500, batch_size: 64, optimizer: muon, learning_rate: 0.01, warmup: 0.03, betas: [0.9, 0.98], clip: 1, ema: 0.98}
  paper:  # days on a GPU
    model: {width: 768, layers: 12, heads: 12, dropout: 0.1}
    # The steps are for 100,000 pairs of your own. Each of the paper's tasks has its published number.
    train: {steps: 42000, batch_size: 1024, learning_rate: 1.0e-4, ema: 0.9999, ema_warmup: false}
    heads:
      rows: 200000
      train: {steps: 10000, batch_size: 256, optimizer: muon, learning_rate: 2.0e-3, warmup: 0.03, clip: 1, ema: 0.999}

systems:
  copy:
    method: copy
    trains: false
    decodes:
      source: {}
  # On a task of your own: a copy of the best model, and for an editing task a table of word replacements.
  best: {chooses: true, baseline: true}
  word-table: {outputs: <a table of words>, baseline: true}
  fmseq:
    method: fmseq
    decodes:
      # `tune` is settled on the validation split, at the decode's own `steps`, and holds for its whole grid.
      mbr: {candidates: 10, select: mbr, steps: 10, grid: {steps: [1, 10]}, tune: single}
      single: {candidates: 1, steps: 10, grid: {steps: [1, 2, 4, 10, 20]}, tune: {time_difference: [0, 0.25, 0.5, 0.75, 1]}}
    sizes:
      tiny:
        preset: tiny-canvas
        decodes:
          single: {grid: {steps: [1, 10]}, tune: {time_difference: [0, 0.5]}}
      small: {preset: small-canvas}
      paper:
        model: {time_sampler: loss_aware}  # As in the authors' scripts, for every task.
        decodes:
          mbr:
            grid: {steps: [1, 10, 20, 50, 100]}
            tune: {time_difference: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]}
          single: {tune: mbr}
  fmseq-velocity: {extends: fmseq, model: {predict: velocity}}
  fmseq-no-self-condition:
    extends: fmseq
    model: {self_condition: false}
    sizes: {small: {train: {cost_of: fmseq}}}  # Its steps are cheaper, so it gets more.
  fmseq-no-partial-flow: {extends: fmseq, model: {loss_mask: everything, canvas: full}}
  # Without the two shortcuts that could change the result.
  fmseq-full-fp32:
    extends: fmseq
    model: {canvas: full}
    train: {precision: fp32}
    decodes: {mbr: {precision: fp32}, single: {precision: fp32}}

  # A variant of FMSeq that learns sentences. It is no part of the paper.
  fmseq-ce:
    extends: fmseq
    baseline: true
    preset: [muon, token-flow]
    model: {norm: pre, convolution: true}
    decodes:
      single: {noise_scale: 0.3, tune: {time_difference: [0, 0.1, 0.2, 0.4]}}
      mbr: {noise_scale: 0.6, tune: single}
    sizes:
      tiny: {model: {encoder_layers: 1}, decodes: {single: {tune: {time_difference: [0, 0.2]}}}}
      small:
        preset: small-encoder-decoder
        model: {encoder_layers: 2, embedding: 64}
        train: {cost_of: fmseq, learning_rate: 0.03}
      paper:  # As many layers as the paper's network. The shift is about the square root of `embedding`.
        model: {encoder_layers: 6, layers: 6, time_shift: 11, time_sampler: uniform}
        train: {steps: 10000, learning_rate: 2.0e-3, muon_rate: 5.0e-3, ema: 0.999, ema_warmup: true}
        decodes: {mbr: {grid: {steps: [1, 10]}}, single: {tune: {time_difference: [0, 0.1, 0.2, 0.4]}}}
  fmseq-ce-squared-error: {extends: fmseq-ce, baseline: true, model: {predict: target, rounding_weight: 1}}
  fmseq-ce-free-embeddings: {extends: fmseq-ce, baseline: true, model: {unit_embeddings: false, rounding_weight: 1}}
  fmseq-ce-no-shift: {extends: fmseq-ce, baseline: true, model: {time_shift: 1}}
  fmseq-ce-no-self-condition: {extends: fmseq-ce, baseline: true, model: {self_condition: false}}
  diffuseq-ce:  # DiffuSeq has a loss and a schedule of its own, and takes the variant's other changes.
    extends: diffuseq
    baseline: true
    preset: muon
    model: {norm: pre, convolution: true, unit_embeddings: true, encoder_layers: 2}
    sizes: {small: {preset: small-encoder-decoder, train: {learning_rate: 0.03}}}

  fmseq-fast:
    method: fmseq-fast
    preset: muon
    model: {norm: pre, convolution: true}
    decodes:
      single: {candidates: 1, steps: 4, grid: {steps: [1, 2, 4, 10]}, tune: {blank_penalty: [0, 0.5, 1]}}
      mbr: {candidates: 10, select: mbr, steps: 4, grid: {steps: [4]}, tune: single}
    sizes:
      tiny:
        decodes: {single: {grid: {steps: [1, 4]}, tune: {blank_penalty: [0]}}}
      small:
        preset: small-encoder-decoder
        model: {layers: 3, decoder_layers: 1, unmasking: false}
        train: {steps: 2400, learning_rate: 0.03}
        decodes: {mbr: {steps: 1, grid: {steps: [1]}}}
      paper:  # As many parameters as the paper's network.
        model: {layers: 4, softmax_sample: 4096}
        train: {steps: 10000, learning_rate: 2.0e-3, muon_rate: 5.0e-3, ema: 0.999, ema_warmup: true}

  # From the paper's recipe to fmseq-ce and fmseq-fast, at equal training time.
  recipe-paper: {extends: fmseq, preset: cost-of-fmseq}
  recipe-muon: {extends: recipe-paper, train: {optimizer: muon}}
  recipe-tokens: {extends: recipe-muon, preset: token-flow, decodes: {single: {noise_scale: 0.3}}}
  recipe-alignments: {extends: recipe-glancing, model: {glancing: false}}
  recipe-glancing: {extends: recipe-convolution, model: {convolution: false}}
  recipe-convolution:
    extends: fmseq-fast
    preset: cost-of-fmseq
    sizes: {small: {model: {layers: 2, decoder_layers: 2, unmasking: true}}}

  # The same grid of rates for our one pass and for its rivals.
  fmseq-fast-tuned: {extends: fmseq-fast, preset: tuned-rates}
  ctc-tuned: {extends: ctc, preset: tuned-rates}
  transformer-tuned: {extends: transformer, preset: tuned-rates}

  # Further stages, which learn from a teacher's outputs for the training sources.
  fmseq-reflow:
    extends: fmseq
    init: fmseq
    targets: fmseq/single+steps~10
    reflow: true
    sizes: {small: {train: {steps: 1500, learning_rate: 1.0e-3}}}
  fmseq-fast-distilled:
    extends: fmseq-fast
    init: fmseq-fast
    targets: fmseq-fast/single+steps~4
    sizes: {small: {train: {steps: 600, learning_rate: 4.0e-3, muon_rate: 4.0e-3}}, paper: {train: {steps: 2000}}}
  fmseq-fast-from-transformer: {extends: fmseq-fast-distilled, targets: transformer/beam+beam~1}

  # A baseline runs on the tasks that list it. At size small it gets as much training time as fmseq.
  diffuseq:
    method: diffuseq
    baseline: true
    decodes:
      full: {steps: 2000, rows: 200}
      released: {sampler: ddim, respace: false, grid: {steps: [1, 2, 4, 10, 20]}}
      respaced: {steps: 10, grid: {steps: [1, 2, 4, 10, 20]}, tune: {sampler: [ddim, ancestral]}}
    sizes:
      tiny:
        preset: tiny-canvas
        decodes: {full: {rows: 4}, released: {grid: {steps: [1, 10]}}, respaced: {grid: {steps: [1, 10]}}}
      small: {preset: small-canvas, train: {cost_of: fmseq}}
      paper:
        train: {batch_size: 8192}
        decodes:
          full: {candidates: 10, rows: null}
          released: {candidates: 10, grid: {steps: [1, 10, 20, 50, 100]}}
          respaced: {candidates: 10, grid: {steps: [1, 10, 20, 50, 100]}}
  flowseq-hu:
    method: flowseq-hu
    baseline: true
    decodes:
      mbr: {candidates: 10, grid: {steps: [1]}}
      single: {grid: {steps: [1, 2, 4, 10, 20]}}
    sizes:
      tiny: {preset: tiny-canvas, decodes: {single: {grid: {steps: [1, 10]}}}}
      small: {preset: small-canvas, train: {cost_of: fmseq}}
      paper: {decodes: {mbr: {grid: {steps: [1, 10, 20, 50, 100]}}}}
  transformer:
    method: transformer
    baseline: true
    decodes:
      beam: {beam: 4}
      greedy: {beam: 1, length_penalty: 0}
      fused: {beam: 4, tune: {lm_weight: [0.1, 0.2], token_bonus: [0, 0.4]}}  # With the language model.
      sample: {search: sample, candidates: 10, length_penalty: 0}
      npad: {search: npad, candidates: 10, length_penalty: 0, tune: {noise: [0.1, 0.3, 1, 3]}}
      teach: {beam: 1, length_penalty: 0}  # What the distilled systems learn from.
      verified: {with_heads: true, tune: {draft: [heads, source, fmseq-fast]}}
      relaxed: {with_heads: true, tolerance: 1, tune: verified}
    sizes:
      tiny: {decodes: {fused: {tune: {lm_weight: [0.2], token_bonus: [0]}}}}
      small: {preset: equal-terms, train: {learning_rate: 0.03}}
      paper:
        preset: [base-network, base-training]
        decodes: {sample: {candidates: 50}, npad: {candidates: 50}, teach: {beam: 4, length_penalty: 0.6}}
  # The rivals for speed, which CTranslate2 can run: without our convolution, and with a shallow decoder.
  transformer-plain: {extends: transformer, baseline: true, sizes: {small: {model: {convolution: false}}}}
  transformer-shallow:
    extends: transformer-plain
    baseline: true
    model: {decoder_layers: 1}
    sizes: {small: {model: {layers: 3}}, paper: {model: {layers: 12}}}
  levenshtein:
    method: levenshtein
    baseline: true
    decodes:
      edit: {iterations: 9, tune: {empty_penalty: [0, 1, 2, 3]}}
    sizes:
      tiny: {decodes: {edit: {tune: {empty_penalty: [0]}}}}
      small: {preset: small-levenshtein}
      paper:
        preset: [base-network, inverse-sqrt]
        model: {dropout: 0.3}
        train: {steps: 300000, learning_rate: 5.0e-4, warmup: 0.033333, weight_decay: 0.01}
  gpt2:
    method: gpt2
    baseline: true
    decodes:
      beam: {beam: 4}
    sizes:
      small:
        pretrained: distilbert/distilgpt2
        model: {width: 768, layers: 6, heads: 12}
        train: {cost_of: fmseq, batch_size: 32, learning_rate: 2.0e-4}
      paper:
        pretrained: openai-community/gpt2-large
        model: {width: 1280, layers: 36, heads: 20}
        train:
          {steps: 20000, batch_size: 64, learning_rate: 5.0e-5, warmup: 0.03, clip: 1, ema: 0.999, ema_warmup: true, keep: best}
  seq2seq:  # Give it any encoder-decoder as `pretrained`.
    method: seq2seq
    baseline: true
    decodes:
      beam: {beam: 4}
      greedy: {beam: 1, length_penalty: 0}
      verified: {tune: {draft: [source, heads], with_heads: [false, true]}}
      relaxed: {tolerance: 1, tune: verified}
    sizes:
      small:
        train: {steps: 600, batch_size: 16, learning_rate: 1.0e-3, pretrained_rate: 5.0e-4, ema: 0.98}
        heads: {count: 4, rows: 1000, train: {steps: 200, batch_size: 16}}
      paper:
        train:
          {steps: 20000, batch_size: 128, pretrained_rate: 3.0e-4, warmup: 0.03, clip: 1, ema: 0.999, ema_warmup: true, keep: best}
  t5: {extends: seq2seq, baseline: true, pretrained: google-t5/t5-small, sizes: {tiny: {pretrained: null}}}
  editor:
    method: editor
    baseline: true
    pretrained: sentence-transformers/all-MiniLM-L6-v2
    preset: muon
    model: {norm: pre, convolution: true}
    decodes:
      search: {tune: {blank_penalty: [0, 0.5, 1]}}
    sizes:
      tiny: {pretrained: null, decodes: {search: {tune: {blank_penalty: [0]}}}}
      small:
        model: {width: 128, layers: 3, heads: 4, feed_forward: 256}
        train: {steps: 3000, batch_size: 32, learning_rate: 3.0e-3, muon_rate: 5.0e-3, pretrained_rate: 2.0e-4, ema: 0.99}
      paper:
        model: {layers: 6}
        train: {steps: 20000, batch_size: 256, learning_rate: 1.0e-3, muon_rate: 2.0e-3, pretrained_rate: 1.0e-4,
                ema: 0.999, ema_warmup: true, keep: best}

  # The non-autoregressive family. At size small each has the Transformer's layers, optimiser and training time.
  nat:
    method: nat
    baseline: true
    align: true
    decodes:
      argmax: {}
      average: {fertility: average}
      npd: {rescore: transformer, grid: {candidates: [10]}}
    sizes:
      small: {preset: equal-terms}
      paper: {preset: long-warmup, model: {feed_forward: 512}, decodes: {npd: {grid: {candidates: [10, 100]}}}}
  cmlm:
    method: cmlm
    baseline: true
    decodes:
      mask-predict: {candidates: 5, grid: {iterations: [1, 4, 10]}}
    sizes:
      # A small model is as sure of a text of the wrong length, so further lengths may do harm.
      small: {preset: equal-terms, decodes: {mask-predict: {tune: {candidates: [1, 2, 5]}}}}
      paper:
        preset: [base-network, inverse-sqrt]
        model: {dropout: 0.3}
        train:
          {steps: 300000, batch_size: 4096, learning_rate: 5.0e-4, warmup: 0.033333, betas: [0.9, 0.999],
           epsilon: 1.0e-6, weight_decay: 0.01}
  refinement:
    method: refinement
    baseline: true
    decodes:
      adaptive: {iterations: 20, stop: jaccard, merge_repeats: true}
      fixed: {merge_repeats: true, grid: {iterations: [1, 2, 10]}}
    sizes:
      small: {preset: equal-terms, model: {train_passes: 2}}
      paper: {preset: long-warmup, model: {feed_forward: 512}, decodes: {fixed: {grid: {iterations: [1, 2, 5, 10]}}}}
  lanmt:
    method: lanmt
    baseline: true
    decodes:
      delta: {grid: {iterations: [1, 2]}}
      search: {candidates: 10, rescore: transformer}
    sizes:
      small: {preset: equal-terms, model: {posterior_layers: 1}}
      paper: {preset: [base-network, base-training], decodes: {search: {candidates: 50}}}
  latent-transformer:
    method: latent-transformer
    baseline: true
    decodes:
      greedy: {}
      top: {rescore: transformer, grid: {candidates: [10]}}
    sizes:
      tiny: {preset: few-codes}
      small: {preset: [equal-terms, few-codes]}
      paper: {preset: long-warmup, model: {feed_forward: 4096}, decodes: {top: {grid: {candidates: [10, 100]}}}}
  flowseq-ma: {preset: flowseq-ma}
  gaussian: {preset: flowseq-ma, model: {prior: gaussian}}  # For the study of likelihoods.
  ctc:
    method: ctc
    baseline: true
    decodes:
      search: {}
      argmax: {lm_weight: 0}
    sizes:
      small: {preset: [equal-terms, sampled-softmax], model: {split: 2}, train: {learning_rate: 0.03}}
      paper: {preset: long-warmup, model: {feed_forward: 4096}}
  nat-reg:
    method: nat-reg
    baseline: true
    decodes:
      argmax: {}
      npd: {candidates: 9, rescore: transformer}
    sizes:
      small: {preset: equal-terms}
      paper: {preset: long-warmup, model: {feed_forward: 512}}
  mdlm:
    method: mdlm
    baseline: true
    decodes:
      single: {steps: 4, grid: {steps: [1, 4, 10]}, tune: {order: [random, confidence], temperature: [0, 1]}}
    sizes:
      tiny: {decodes: {single: {grid: {steps: [4]}, tune: {order: [confidence], temperature: [0]}}}}
      small: {preset: small-encoder-decoder, train: {cost_of: fmseq}}
      paper: {preset: [base-network, base-training]}

  transformer-distilled: {extends: transformer, preset: distilled}
  nat-distilled: {extends: nat, preset: distilled}
  cmlm-distilled: {extends: cmlm, preset: distilled}
  refinement-distilled: {extends: refinement, preset: distilled}
  lanmt-distilled: {extends: lanmt, preset: distilled}
  latent-transformer-distilled: {extends: latent-transformer, preset: distilled}
  flowseq-ma-distilled: {extends: flowseq-ma, preset: distilled}
  gaussian-distilled: {extends: gaussian, preset: distilled}
  ctc-distilled: {extends: ctc, preset: distilled}
  nat-reg-distilled: {extends: nat-reg, preset: distilled}
  nat-finetuned:
    extends: nat-distilled
    baseline: true
    init: nat-distilled
    teacher: transformer
    model: {fine_tuning: 0.25}
    sizes:
      small: {train: {steps: 100, learning_rate: 1.0e-3, muon_rate: 1.0e-3}}
      paper: {train: {steps: 20000, learning_rate: 1.0e-4}}
  # A weaker member of each family, for the study of likelihoods.
  transformer-brief: {extends: transformer, preset: brief}
  flowseq-ma-brief: {extends: flowseq-ma, preset: brief}
  gaussian-brief: {extends: gaussian, preset: brief}
