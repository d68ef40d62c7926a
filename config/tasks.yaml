# The built-in tasks. `preset` puts an entry of presets.yaml under the keys beside it.

tasks:
  g2p:
    preset: [benchmark, every-family, half-as-long]
    data: {corpus: cmudict}
    size: small
    tokenizer: {kind: characters, target_kind: words}
    model: {max_length: 40}
    overrides:
      fmseq-fast: {preset: narrow}
      transformer: {preset: narrow}
      nat: {preset: narrow}
      cmlm: {preset: narrow}
      refinement: {preset: narrow}
      lanmt: {preset: narrow}
      ctc: {preset: narrow}
      latent-transformer: {preset: narrow}
      flowseq-ma: {preset: narrow}
      gaussian: {preset: narrow}
      nat-reg: {preset: narrow}
      mdlm: {preset: narrow}
  sigmorphon:
    preset: benchmark
    data: {corpus: sigmorphon-english}
    metric: error_rate
    size: small
    tokenizer: {kind: characters, target_kind: words}
    model: {max_length: 64}
    systems: [transformer, fmseq-fast]
    main: [transformer/greedy, transformer/verified]
    overrides:  # So few words need dropout.
      transformer:
        sizes:
          small:
            model: {width: 192, layers: 3, feed_forward: 384, dropout: 0.15}
            train: {steps: 5000, learning_rate: 5.0e-3, muon_rate: 5.0e-3, weight_decay: 0.1, ema: 0.998}
  tatoeba:
    preset: translation
    data: {corpus: tatoeba}
    baselines:
      [diffuseq, flowseq-hu, transformer, transformer-plain, transformer-shallow, levenshtein,
       nat, cmlm, lanmt, ctc, mdlm, nat-distilled, cmlm-distilled, lanmt-distilled, ctc-distilled,
       fmseq-ce, fmseq-ce-squared-error, fmseq-ce-free-embeddings, fmseq-ce-no-shift, fmseq-ce-no-self-condition,
       diffuseq-ce, fmseq-fast-tuned, ctc-tuned, transformer-tuned]
  multi30k:
    preset: translation
    data: {corpus: multi30k}
    train: {batch_size: 64}  # Its sentences are twice as long as tatoeba's.
    baselines:
      [transformer, transformer-plain, transformer-shallow, ctc, fmseq-ce, fmseq-fast-tuned, ctc-tuned, transformer-tuned]
  qqp-small:
    preset: benchmark
    data: {corpus: qqp}
    size: small
    normalizer: bert
    tokenizer: {kind: sentencepiece, size: 8000}
    model: {embedding: 64}
    bertscore: roberta-base
    baselines: [diffuseq, flowseq-hu, transformer, levenshtein, gpt2]
  qqp:
    preset: of-the-paper
    data: {corpus: qqp}
    overrides:
      fmseq: {sizes: {paper: {train: {steps: 50000}}}}
      diffuseq: {sizes: {paper: {train: {steps: 50000}}}}
      flowseq-hu: {sizes: {paper: {train: {steps: 50000}}}}
  quasar-t:
    preset: of-the-paper
    data: {corpus: quasar-t}
    overrides:
      fmseq: {sizes: {paper: {train: {steps: 40000}}}}
      diffuseq: {sizes: {paper: {train: {steps: 40000}}}}
      flowseq-hu: {sizes: {paper: {train: {steps: 40000}}}}
  wiki-auto:
    preset: of-the-paper
    data: {corpus: wiki-auto}
    overrides:
      fmseq: {sizes: {paper: {train: {steps: 80000}}}}
      diffuseq: {sizes: {paper: {train: {steps: 80000}}}}
      flowseq-hu: {sizes: {paper: {train: {steps: 80000}}}}
  dialogue:
    preset: of-the-paper
    data: {corpus: conversation}
    overrides:
      fmseq: {sizes: {paper: {train: {steps: 140000}}}}
      diffuseq: {sizes: {paper: {train: {steps: 140000}}}}
      flowseq-hu: {sizes: {paper: {train: {steps: 140000}}}}
  iwslt14:
    preset: of-the-paper
    data: {corpus: iwslt14-de-en}
    normalizer: none  # The corpus is lower-cased tokens already; BERT's would break up its `&apos;`.
    tokenizer: {kind: sentencepiece, size: 10000}
    baselines: [transformer]
    sizes: {paper: {model: {width: 512, heads: 8, feed_forward: 1024, dropout: 0.3}}}
    overrides:
      fmseq: {sizes: {paper: {model: {loss_mask: target_and_padding, attention_dropout: 0.1}, train: {steps: 300000}}}}
  wmt14-en-de: {preset: of-the-slides, data: {corpus: wmt14-en-de}, tokenized_bleu: de}
  wmt14-de-en: {preset: of-the-slides, data: {corpus: wmt14-de-en}, tokenized_bleu: en}
  wmt16-en-ro: {preset: of-the-slides, data: {corpus: wmt16-en-ro}, tokenized_bleu: ro}
  wmt16-ro-en: {preset: of-the-slides, data: {corpus: wmt16-ro-en}, tokenized_bleu: en}
  iwslt16-en-de:
    preset: of-the-slides
    data: {corpus: iwslt16-en-de}
    tokenized_bleu: de
    baselines: [transformer, nat, nat-distilled, nat-finetuned, refinement, refinement-distilled]
    overrides: {transformer: {preset: iwslt16}, nat: {preset: iwslt16}, refinement: {preset: iwslt16}}
