# The report's title and caption for each table. A table that is not listed here is shown under its name.
main:
  title: Main results
  text: >-
    Test split, laid out as the paper's Table 1. Passes count network passes for a sentence over all of its
    candidates, so one step with MBR costs as many as there are candidates.
steps:
  title: Quality against steps
  text: Test split, as in the paper's Table 3 and Figure 1. The time difference was chosen on the validation split.
parameterization:
  title: Parameterisation and self-conditioning
  text: Test split, as in the paper's Table 4. Each system has its own tuned time difference.
time_difference:
  title: Time difference
  text: Validation split, as in the paper's Table 5. The value with the best BLEU here is the one used on the test split.
ablation:
  title: Ablations
  text: >-
    Test split, as in the paper's Table 7: FMSeq, then without partial flow, target parameterisation,
    self-conditioning and time difference.
fast_path:
  title: What the fast path costs
  text: >-
    Test split: the default model decoded in fp32 and in bf16, and one trained and decoded in fp32 on a full canvas.
