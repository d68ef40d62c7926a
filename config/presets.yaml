# Settings that several systems or tasks share. A change to one, here or in your config, reaches all that name it.

presets:
  # Networks and optimisers
  tiny-canvas: {model: {embedding: 16, time_features: 16, positions: segment}}
  small-canvas: {model: {embedding: 16, time_features: 32, positions: segment}}
  muon: {train: {optimizer: muon, warmup: 0.03, betas: [0.9, 0.98], weight_decay: 0.03, clip: 1}}
  small-encoder-decoder:
    preset: muon
    model: {width: 128, layers: 2, heads: 4, feed_forward: 256}
    train: {batch_size: 128, learning_rate: 0.01, ema: 0.98}
  equal-terms: {preset: small-encoder-decoder, model: {convolution: true}, train: {cost_of: fmseq}}
  token-flow: {model: {predict: tokens, rounding_weight: 0, unit_embeddings: true, time_shift: 8, time_scale: 100}}
  sampled-softmax: {model: {softmax_sample: 512}}  # It helps CTC; token by token, the full one is better.
  small-levenshtein: {preset: equal-terms}
  fine-tuning:  # For a system with `init`. At the full rates, a trained model first loses much of what it has learned.
    train: {learning_rate: 1.0e-3, muon_rate: 1.0e-3, pretrained_rate: 2.0e-5}
    sizes: {paper: {train: {learning_rate: 1.0e-5, muon_rate: 5.0e-4}}}
  base-network: {model: {width: 512, layers: 6, heads: 8}}
  # The published steps are hundreds of epochs of a small corpus, so these baselines keep their best weights.
  inverse-sqrt: {train: {schedule: inverse_sqrt, betas: [0.9, 0.98], ema: 0.999, ema_warmup: true, keep: best}}
  base-training: {preset: inverse-sqrt, train: {steps: 100000, learning_rate: 7.0e-4, warmup: 0.04, epsilon: 1.0e-9}}
  long-warmup: {preset: [base-network, base-training], train: {steps: 200000, warmup: 0.08, learning_rate: 3.5e-4}}
  few-codes: {model: {halvings: 1, bits: 8, codebook_decay: 0.9, ease_in: 0.1}}
  few-couplings: {model: {latent: 8, flow_heads: 2, couplings: [2, 2], posterior_layers: 1, kl_start: 0.05, kl_rise: 0.3}}

  # Systems
  cost-of-fmseq: {sizes: {small: {train: {cost_of: fmseq}}, paper: {train: {cost_of: fmseq}}}}
  tuned-rates: {baseline: true, tune: {train: {learning_rate: [0.01, 0.03], muon_rate: [0.005, 0.01, 0.02]}}}
  distilled: {baseline: true, targets: transformer/teach}
  brief: {baseline: true, sizes: {tiny: {train: {steps: 10}}, small: {train: {steps: 150}}, paper: {train: {steps: 40000}}}}
  flowseq-ma:
    method: flowseq-ma
    baseline: true
    decodes:
      argmax: {}
      npd: {lengths: 3, rescore: transformer, grid: {candidates: [15]}}
      iwd: {lengths: 3, candidates: 15, importance_weighted: true, samples: 2}
    sizes:
      tiny: {preset: few-couplings}
      small: {preset: [equal-terms, few-couplings]}
      paper:
        model: {width: 256, layers: 6, heads: 8, feed_forward: 512, posterior_layers: 4}
        train: {steps: 300000, batch_size: 2048, learning_rate: 5.0e-4, clip: 1, ema: 0.999, ema_warmup: true, keep: best}
        decodes: {npd: {grid: {candidates: [15, 30]}}, iwd: {samples: 8}}

  # A task's overrides of a system
  narrow: {sizes: {small: {model: {width: 96, heads: 3, feed_forward: 192}, train: {learning_rate: 0.01}}}}
  iwslt16:
    sizes: {paper: {model: {width: 278, layers: 5, heads: 2, feed_forward: 507, dropout: 0.079}, train: {warmup: 0.004}}}

  # Tasks
  benchmark: {benchmark: true, metric: bleu}
  half-as-long: {steps_share: 0.5}
  translation:  # The systems train for equal minutes, apart from the slower variant. A further stage keeps its steps.
    preset: [benchmark, half-as-long]
    size: small
    tokenizer: {kind: sentencepiece, size: 4000}
    model: {embedding: 64}
    main: [transformer/greedy, transformer/fused, ctc/argmax, ctc/search, fmseq-fast/single+lm_weight~0+steps~1,
           fmseq-ce/single+steps~1, fmseq-ce/single+steps~10, fmseq-ce/mbr+steps~10]
    overrides:
      fmseq: {sizes: {small: {train: {minutes: 4}}}}
      fmseq-fast: {sizes: {small: {train: {minutes: 4}}}}
      fmseq-ce: {sizes: {small: {train: {minutes: 6}}}}
      diffuseq-ce: {sizes: {small: {train: {cost_of: fmseq-ce}}}}
      fmseq-reflow: {sizes: {small: {train: {steps: 1500}}}}
      fmseq-fast-distilled: {sizes: {small: {train: {steps: 600}}}}
  every-family:
    baselines:
      [diffuseq, flowseq-hu, transformer, levenshtein,
       nat, cmlm, refinement, lanmt, latent-transformer, flowseq-ma, gaussian, ctc, nat-reg, mdlm,
       transformer-distilled, nat-distilled, cmlm-distilled, refinement-distilled, lanmt-distilled,
       latent-transformer-distilled, flowseq-ma-distilled, gaussian-distilled, ctc-distilled, nat-reg-distilled,
       nat-finetuned, transformer-brief, flowseq-ma-brief, gaussian-brief]
  of-the-paper:
    preset: benchmark
    size: paper
    normalizer: bert
    tokenizer: {kind: wordpiece}
    bertscore: microsoft/deberta-xlarge-mnli
    baselines: [diffuseq, flowseq-hu, transformer, levenshtein, gpt2, fmseq-ce]
  of-the-slides:
    preset: [benchmark, every-family]
    size: paper
    tokenizer: {kind: sentencepiece, size: 32000}
    model: {max_length: 256}
    overrides:
      fmseq: {sizes: {paper: {model: {width: 512, heads: 8}, train: {steps: 300000}}}}
      fmseq-fast: {sizes: {paper: {preset: base-network, train: {steps: 100000}}}}
