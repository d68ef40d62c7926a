# The report's titles and captions. A table that is not listed here is shown under its name.
tasks:
  g2p: pronouncing English words
  sigmorphon: pronouncing English words, as in SIGMORPHON 2021
  tatoeba: translating short German sentences
  multi30k: translating German captions
  qqp: paraphrasing questions
  qqp-small: paraphrasing questions, with small models
  quasar-t: writing questions
  wiki-auto: simplifying sentences
  dialogue: replying in a conversation
  iwslt14: translating German talks

# `of_the_paper` is shown only on a task that tests the paper's claims.
tables:
  main:
    title: Main results
    text: >-
      Test split. Passes count network passes for a sentence over all of its candidates, so one step with MBR costs as
      many as there are candidates. For a model with an encoder, they are the decoder's, once for each beam. Latency is
      for one sentence of typical length, from text to chosen output.
  samples:
    title: Several candidates for one source
    text: The first sources of the test split. A beam search shows its best hypotheses; the others show their first draws.
  steps:
    title: Quality against steps
    text: These scores are from the test split.
    of_the_paper: >-
      DiffuSeq's sampler as released moves by one of its 2,000 steps at each pass, however few passes there
      are; respaced, it covers the whole schedule.
  parameterization:
    title: Parameterisation and self-conditioning
    text: Test split. Each system has its own tuned time difference.
  time_difference:
    title: Time difference
    text: Validation split. The value with the best main metric here is the one used on the test split.
  speed:
    title: Speed
    text: >-
      From text to chosen output, all in one job, each after a warm-up. A batch has 50 test sources of typical lengths.
    of_the_paper: Published times are from other hardware.
  ablation:
    title: Ablations
    text: Test split. FMSeq, then without partial flow, target parameterisation, self-conditioning and time difference.
  respacing:
    title: Respacing DiffuSeq's sampler
    text: Test split. The released sampler is DDIM, so it differs from respaced DDIM only in how far each update goes.
  fast_path:
    title: What the fast path costs
    text: >-
      Test split: the default model decoded in fp32 and in bf16, and one trained and decoded in fp32 on a full canvas.
  recipe:
    title: The recipe
    text: >-
      Test split: from the paper's recipe to fmseq-ce, and from a masked flow to fmseq-fast.
  variant:
    title: The variant fmseq-ce
    text: >-
      Test split. This is not the paper's recipe: it has a cross-entropy loss, unit embeddings, more training at high
      noise, an encoder and a predicted length.
  variant_ablation:
    title: Ablations of the variant fmseq-ce
    text: Test split. The variant, then without one of its parts, and DiffuSeq with those of its changes that apply.
  tuning:
    title: Tuned learning rates
    text: Test split. The validation split chose each system's two rates from the same grid.
  distillation:
    title: Distillation
    text: >-
      Test split: reflow and distillation beside their teachers.
  nar:
    title: The non-autoregressive family
    text: >-
      Test split. "In sequence" counts the passes that wait for each other, a rescorer's included. Latency is for one
      sentence, from text to chosen output, and speed-ups are over the first row. Repeats are the share of words that
      equal the one before. Published figures are the slides', from other preprocessing and code.
  likelihood:
    title: Likelihood against BLEU
    text: >-
      Test split: the references' log-likelihood for each token. It is exact for the Transformer, and for the others an
      importance-sampled lower bound. The published estimate is normalised otherwise, so the two cannot be compared.
  npad_noise:
    title: NPAD by its noise
    text: >-
      Test split, then the validation sweep that chooses the noise. NLL is the model's own cost of the chosen output.
      One chain has no noise, so it is greedy search.
  npad_chains:
    title: NPAD by its number of chains
    text: Test split, with the noise that the validation split chose.
  drafts:
    title: Speculative decoding
    text: >-
      Test split. A pass keeps the drafted tokens that greedy search would have written and adds one, so every row but
      a relaxed one has greedy search's text. Passes count the drafter's too. The heads run inside a pass.
  runtimes:
    title: Runtimes
    text: >-
      From text to text on one thread of a CPU, all in one job and in turn. The latency is the median for one sentence,
      and a batch has 32. Speed-ups are over the first system in CTranslate2, at its faster precision.
  iterations:
    title: Samples of Mask-Predict
    text: The first sources of the test split, after each iteration. The next one masks and rewrites what is in brackets.

own_figure: >-
  The main metric of each row, with its 95% interval. Where the table sweeps a setting, a line joins the rows that
  differ only in that setting, and a row without it is a horizontal line.
figures:
  drafts: What each drafter saves of greedy search's passes.
  nar: The main metric against the time for one sentence. A line joins a system's decodes. Up and to the left is better.
  likelihood: BLEU against the references' log-likelihood. A family has one colour; hollow marks learned from a teacher.
  steps: The main metric against sampling steps, on the rows that all of these decodes share.
  time_difference: The main metric on the validation split against the time difference, with its 95% interval.
  speed: The main metric against measured time. Up and to the left is better.
  runtimes: The main metric against measured time. Hollow marks are int8. Up and to the left is better.
  velocity: >-
    The size of the true velocity, of its estimate and of the estimate's error, while the target is still noise (t = 1),
    on validation pairs. The source never moves, so its true velocity is zero. A part that the loss leaves out has no estimate.
    FlowSeq learns a velocity on the source too, which its sampler ignores.
  rounding: How often the head misreads a noised target token, with the embeddings before and after training.
  anisotropy: The mean cosine over all pairs of token embeddings. Near 0 they are spread out; near 1 they have collapsed.
  paths: >-
    A t-SNE of four paths for the first test source, from noise (○) to text (★). t-SNE can mislead, so each panel also
    has the straightness in the original space: the distance from start to end over the path's length at 21 points, as
    a mean over 32 sources.
  training: Losses differ in kind between methods, so compare the validation scores.
