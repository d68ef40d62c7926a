# The words for systems and decodes in the report, the figures, `fmseq show` and LaTeX.
# A system that is not listed is shown under its name. A config's `latex.names` replace these.
systems:
  copy: Copying the source
  word-table: Word table
  best: Chosen model
  fmseq: FMSeq
  fmseq-velocity: FMSeq predicting the velocity
  fmseq-no-self-condition: FMSeq without self-conditioning
  fmseq-no-partial-flow: FMSeq without partial flow
  fmseq-full-fp32: FMSeq on a full canvas
  fmseq-reflow: FMSeq after reflow
  fmseq-ce: FMSeq-CE
  fmseq-ce-squared-error: FMSeq-CE with a squared error
  fmseq-ce-free-embeddings: FMSeq-CE with free embeddings
  fmseq-ce-no-shift: FMSeq-CE without the time shift
  fmseq-ce-no-self-condition: FMSeq-CE without self-conditioning
  fmseq-fast: FMSeq-fast
  fmseq-fast-from-transformer: FMSeq-fast taught by the Transformer
  recipe-paper: The paper's recipe
  recipe-muon: With Muon
  recipe-tokens: With a cross-entropy
  recipe-alignments: Masked flow
  recipe-glancing: Masked flow with glancing
  recipe-convolution: Masked flow with glancing and convolution
  diffuseq: DiffuSeq
  diffuseq-ce: DiffuSeq with an encoder
  flowseq-hu: FlowSeq
  transformer: Transformer
  transformer-plain: Transformer without convolution
  transformer-shallow: Transformer with one decoder layer
  levenshtein: Levenshtein Transformer
  gpt2: GPT-2
  seq2seq: Pretrained encoder-decoder
  t5: T5
  editor: Editor
  nat: NAT
  nat-reg: NAT-REG
  cmlm: Mask-Predict
  refinement: Iterative refinement
  lanmt: LaNMT
  latent-transformer: Latent Transformer
  flowseq-ma: FlowSeq (Ma)
  gaussian: FlowSeq (Ma) with a Gaussian prior
  ctc: CTC
  mdlm: MDLM

# A built-in system named like `nat-distilled` has its parent's words, and these.
suffixes:
  distilled: distilled
  finetuned: fine-tuned
  tuned: tuned
  brief: briefly trained

# The built-in decodes' names. An empty one adds nothing to the words for the decode's settings.
decodes:
  {source: "", given: "", default: "", single: "", mbr: "", beam: "", greedy: "", teach: "", search: "", edit: "", full: "",
   argmax: "", npd: "", fixed: "", delta: "", top: "", mask-predict: "",
   released: released sampler, respaced: respaced, fused: with language model, sample: sampled, npad: NPAD,
   verified: speculative, relaxed: relaxed speculative, average: mean fertilities, adaptive: adaptive, iwd: importance-weighted}
