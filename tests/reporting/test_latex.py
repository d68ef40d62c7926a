from fmseq.reporting.latex import tabular
from fmseq.reporting.tables import LABEL
from helpers import compile_latex

ROWS = [
    {LABEL: "a_1, x~1", "split": "test", "rows": 9, "bleu": 0.5, "bleu_sd": 0.01, "wer": 0.2001},
    {LABEL: "*Ours* & $co", "split": "test", "rows": 9, "bleu": 0.4, "wer": 0.2},
    {LABEL: "few", "split": "test", "rows": 2, "bleu": 0.9, "wer": 0.0},
]


def test_the_best_is_bold_by_each_metrics_direction_and_names_stay_text(tmp_path):
    names, marks = {"wer": "WER, %"}, [{"bleu": 1}, {}, {"wer": -1}]
    text = tabular(ROWS, [LABEL, "bleu", "wer"], names, {"bleu": 1, "wer": -1}, marks)
    assert text.splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r" System & BLEU & WER, \% \\",
        r"\midrule",
        r" a\_1, x\textasciitilde{}1 & \textbf{0.500} $\pm$ 0.010$^{*}$ & \textbf{0.200} \\",
        r" {}*Ours* \& \$co & 0.400 & \textbf{0.200} \\",
        r" few & 0.900 & 0.000$^{\dagger}$ \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    (tmp_path / "table.tex").write_text(text)
    compile_latex(tmp_path / "table.tex")
