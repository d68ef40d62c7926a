# The built-in tables, figures and targets.

# `system/decode` is every point of that decode's grid, and `system` all of its decodes.
# `system/valid/decode` is a decode's tuning sweep.
tables:
  main:  # the paper's Table 1
    - copy/source
    - word-table/given
    - transformer/beam
    - gpt2/beam
    - t5/greedy
    - editor/search
    - levenshtein/edit
    - diffuseq/full
    - diffuseq/respaced+steps~10
    - flowseq-hu/mbr+steps~1
    - fmseq/single+steps~10
    - fmseq/mbr+steps~1
    - fmseq/mbr+steps~10
    - fmseq-fast/single+steps~1
    - best/default
  samples:  # Table 2
    - transformer/beam+candidates~3+rows~3
    - gpt2/beam+candidates~3+rows~3
    - t5/greedy
    - editor/search
    - levenshtein/edit
    - diffuseq/full+candidates~3+rows~3
    - fmseq/mbr+steps~10
    - fmseq-fast/mbr
  steps:  # Table 3 and Figure 1
    - copy/source
    - diffuseq/full
    - diffuseq/released
    - diffuseq/respaced
    - flowseq-hu/single
    - flowseq-hu/mbr
    - fmseq/single
    - fmseq/mbr
    - fmseq-fast/single
  parameterization:  # Table 4
    - fmseq/mbr+steps~10
    - fmseq-velocity/mbr+steps~10
    - fmseq-no-self-condition/mbr+steps~10
  time_difference: [fmseq/valid/mbr]  # Table 5
  speed:  # Table 6
    - transformer/beam
    - transformer/beam+beam~1
    - gpt2/beam
    - t5/greedy
    - t5/greedy+draft~source
    - editor/search
    - levenshtein/edit
    - diffuseq/full
    - diffuseq/respaced+steps~10
    - flowseq-hu/single+steps~1
    - fmseq/single+steps~1
    - fmseq/single+steps~10
    - fmseq/single+steps~100
    - fmseq/mbr+steps~10
    - fmseq-fast/single+steps~1
  ablation:  # Table 7
    - fmseq/mbr+steps~10
    - fmseq-no-partial-flow/mbr+steps~10
    - fmseq-velocity/mbr+steps~10
    - fmseq-no-self-condition/mbr+steps~10
    - fmseq/mbr+steps~10+time_difference~0
  respacing:  # How many of its steps does DiffuSeq need?
    - diffuseq/released+steps~10
    - diffuseq/released+rows~200+steps~1000
    - diffuseq/respaced+sampler~ddim+steps~10
    - diffuseq/respaced+sampler~ancestral+steps~10
    - diffuseq/respaced+rows~200+steps~1000
    - diffuseq/full
  fast_path:
    - fmseq/mbr+precision~fp32+steps~10
    - fmseq/mbr+precision~bf16+steps~10
    - fmseq-full-fp32/mbr+steps~10
  variant:
    - fmseq-ce/single
    - fmseq-ce/mbr
    - fmseq-ce/single+steps~10+time_difference~0
  variant_ablation:
    - fmseq-ce/single+steps~10
    - fmseq-ce-squared-error/single+steps~10
    - fmseq-ce-free-embeddings/single+steps~10
    - fmseq-ce-no-shift/single+steps~10
    - fmseq-ce-no-self-condition/single+steps~10
    - diffuseq-ce/respaced+steps~10
  recipe:
    - recipe-paper/single+steps~10
    - recipe-muon/single+steps~10
    - recipe-tokens/single+steps~10
    - fmseq-ce/single+steps~10
    - recipe-alignments/single+steps~10
    - recipe-glancing/single+steps~10
    - recipe-convolution/single+steps~10
    - recipe-convolution/single+steps~1
    - fmseq-fast/single+lm_weight~0+steps~1
    - fmseq-fast/single+steps~1
  tuning: [transformer-tuned/beam, transformer-tuned/fused, ctc-tuned/search, fmseq-fast-tuned/single+steps~1]
  distillation:
    - fmseq/single+steps~1
    - fmseq/single+steps~10
    - fmseq-reflow/single+steps~1
    - fmseq-reflow/single+steps~10
    - fmseq-fast/single+steps~1
    - fmseq-fast-distilled/single+steps~1
    - transformer/beam+beam~1
    - fmseq-fast-from-transformer/single+steps~1
  nar:  # The slides' comparison. Speed-ups are over the first row.
    - transformer/beam
    - transformer/greedy
    - transformer/sample
    - transformer/npad
    - transformer-distilled/beam
    - fmseq/single+steps~10
    - fmseq/mbr+steps~10
    - fmseq-fast/single+steps~1
    - fmseq-fast/mbr+rescore~transformer
    - levenshtein
    - nat
    - nat-distilled
    - nat-finetuned
    - cmlm
    - cmlm-distilled
    - refinement
    - refinement-distilled
    - lanmt
    - lanmt-distilled
    - latent-transformer
    - latent-transformer-distilled
    - flowseq-ma
    - flowseq-ma-distilled
    - ctc
    - ctc-distilled
    - nat-reg
    - nat-reg-distilled
    - mdlm
  likelihood:
    - transformer-brief/beam
    - transformer/beam
    - transformer-distilled/beam
    - gaussian-brief/argmax+iterations~2
    - gaussian/argmax+iterations~2
    - gaussian-distilled/argmax+iterations~2
    - flowseq-ma-brief/argmax+iterations~2
    - flowseq-ma/argmax+iterations~2
    - flowseq-ma-distilled/argmax+iterations~2
  npad_noise:  # One chain has no noise, so it is greedy search.
    - transformer/npad+candidates~1
    - transformer/sample
    - transformer/npad+noise~0.1
    - transformer/npad+noise~0.3
    - transformer/npad+noise~1
    - transformer/npad+noise~3
    - transformer/valid/npad
  npad_chains:
    - transformer/npad+candidates~1
    - transformer/npad+candidates~5
    - transformer/npad+candidates~10
    - transformer/npad+candidates~50
  drafts:  # A row is left out where the task does not have its drafter.
    - transformer/greedy
    - transformer/verified
    - transformer/relaxed
    - transformer/greedy+draft~source
    - transformer/greedy+draft~heads
    - transformer/greedy+draft~fmseq
    - transformer/greedy+draft~fmseq-fast
    - transformer/greedy+draft~ctc
    - transformer/greedy+draft~cmlm
    - transformer/greedy+draft~nat
    - transformer/greedy+draft~mdlm
    - transformer/greedy+draft~editor
    - t5/greedy
    - t5/verified
    - t5/relaxed
    - t5/greedy+draft~source
    - t5/greedy+draft~heads
    - t5/greedy+draft~fmseq-fast
    - t5/greedy+draft~editor
  runtimes:  # Speed-ups are over the first of these that CTranslate2 runs.
    - transformer-plain/greedy+precision~fp32
    - transformer-shallow/greedy+precision~fp32
    - transformer/verified+precision~fp32
    - t5/greedy+precision~fp32
    - t5/greedy+draft~source+precision~fp32
    - editor/search+precision~fp32
    - ctc/search+precision~fp32
    - fmseq-fast/single+precision~fp32+steps~1
  iterations: [cmlm/mask-predict+candidates~1+iterations~4+rows~3+trace~True]

# The systems or decodes in each figure.
# The tables steps, time_difference, speed, nar, likelihood, drafts and runtimes are drawn too.
figures:
  velocity: [fmseq, fmseq-no-partial-flow, flowseq-hu]  # Figure 2
  rounding: [fmseq]  # Figure 4
  anisotropy: [fmseq, diffuseq, flowseq-hu]  # Figure 5
  paths: [fmseq/single+steps~20, diffuseq/full, diffuseq/respaced+sampler~ddim+steps~20]  # Figure 6
  training: [fmseq, fmseq-fast, diffuseq, flowseq-hu, transformer, levenshtein, gpt2, t5, editor]

# The tables and figures that each named target builds before the report.
targets:
  demo:
    g2p: [main, samples, steps, time_difference, paths, training]
  laptop:
    g2p:
      [main, samples, steps, parameterization, time_difference, speed, ablation, respacing,
       velocity, rounding, anisotropy, paths, training]
    tatoeba: [main, samples, steps, time_difference, training, variant, recipe, distillation]
    qqp-small: [main, samples, time_difference, training]
  sentences:
    tatoeba: [main, samples, steps, time_difference, training, variant, variant_ablation, recipe, distillation, tuning]
    multi30k: [main, samples, training, variant, tuning]
    qqp-small: [main, samples, time_difference, training]
  all:
    qqp:
      [main, samples, steps, parameterization, time_difference, speed, ablation, respacing, fast_path, variant,
       velocity, rounding, anisotropy, paths, training]
    quasar-t: [main, samples, parameterization, anisotropy, training]
    wiki-auto: [main, samples, parameterization, anisotropy, training]
    dialogue: [main, samples, anisotropy, training]
    iwslt14: [main, samples, training]
  nar:
    g2p: [nar, likelihood, npad_noise, npad_chains, iterations, drafts]
    tatoeba: [nar, iterations, drafts, runtimes]
  nar-full:
    wmt14-en-de: [nar, likelihood, npad_noise, npad_chains, iterations]
    wmt14-de-en: [nar]
    wmt16-en-ro: [nar]
    wmt16-ro-en: [nar]
    iwslt16-en-de: [nar]

# These targets must end in minutes, so they train no baseline. Their tables show those that are trained already.
without_baselines: [demo]
