import pytest

from fmseq.reporting.errors import analyse
from fmseq.reporting.results import Results
from helpers import InProcess, write_rows

TEST = [("a b", "x y"), ("a b c", "very very good"), ("a b c d", "x y z"), ("a b c d Zoe", "x y z w")]
OUTPUTS = {
    "one": ["x y", "very very good", "x x glorp", "x y z Zoe"],
    "two": ["x seen", "very very good", "x y z", "x y z w"],
}


def test_lengths_faulty_words_and_contrasts_are_as_counted_by_hand(tmp_path):
    test = str(write_rows(tmp_path / "test.jsonl", [{"src": source, "trg": target} for source, target in TEST]))
    train = str(write_rows(tmp_path / "train.jsonl", [{"src": "glorp", "trg": "Seen."}]))
    for name, outputs in OUTPUTS.items():
        (tmp_path / f"{name}.txt").write_text("\n".join(outputs))
    task = {"data": {"train": train, "valid": test, "test": test}, "systems": list(OUTPUTS), "metric": "wer"}
    systems = {name: {"outputs": str(tmp_path / f"{name}.txt")} for name in OUTPUTS}
    work = InProcess(
        tmp_path, {"results": str(tmp_path / "results"), "tasks": {"mine": task}, "systems": systems}, "mine"
    )
    work.table()
    results = Results(work.plan, "mine")
    analysis = analyse(results, results.rows("main"), results.rows("main")[0])
    assert (analysis.unit, analysis.bins) == ("words", [("2", 1), ("3", 1), ("4", 1), ("5", 1)])
    one, two = analysis.systems
    assert (one.name, analysis.rival, one.repeated, one.invented) == ("one", "two", 0.25, 0.25)
    assert (two.name, two.repeated, two.invented) == ("two", 0, 0)
    assert [row.source for row in analysis.worst] == ["a b c d", "a b c d Zoe"]
    assert one.by_length == pytest.approx([0, 0, 2 / 3, 1 / 4])
    assert [row.source for row in analysis.contrasts] == ["a b c d", "a b c d Zoe", "a b"]
    assert (analysis.contrasts[-1].output, analysis.contrasts[-1].rival_output) == (
        [("x", False), ("y", True)],
        [("x", False), ("seen", True)],
    )
