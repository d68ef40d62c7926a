"""Verdicts from made-up scores whose right answer is plain."""

import numpy as np
import pytest

from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.graph import Score
from fmseq.experiment.records import ScoresRecord
from fmseq.reporting.claims import verdicts
from fmseq.reporting.evidence import Difference
from fmseq.reporting.results import Results
from helpers import plan_of

ROWS = 400
MATCH, RELEASED = "10 steps match DiffuSeq's 2,000", "A 200-fold speed-up over DiffuSeq's sampler as released"
RESPACED = "A 200-fold speed-up over DiffuSeq's sampler respaced"
AS_PUBLISHED = {
    "copy/source": 0.3,
    "fmseq/single+steps~10": 0.5,
    "fmseq/mbr+steps~10": 0.55,
    "diffuseq/full": 0.5,
    "diffuseq/released+steps~10": 0.1,
    "diffuseq/respaced+sampler~ddim+steps~10": 0.4,
    "diffuseq/released+rows~200+steps~1000": 0.3,
    "diffuseq/respaced+rows~200+steps~1000": 0.4,
    "fmseq-no-partial-flow/mbr+steps~10": 0.2,
    "fmseq-velocity/mbr+steps~10": 0.45,
    "fmseq-no-self-condition/mbr+steps~10": 0.45,
    "fmseq/mbr+steps~10+time_difference~0": 0.5,
    "flowseq-hu/single+steps~1": 0.4,
    "flowseq-hu/single+steps~20": 0.2,
    "fmseq/valid/single+time_difference~0": 0.4,
    "fmseq/valid/single+time_difference~0.5": 0.5,
}


def judged(folder, means, noise=0.05, config=()):
    """Each sentence has a difficulty that all systems share, so only a paired test sees small gaps."""
    plan, random = plan_of({"results": str(folder)}, dict(config)), np.random.default_rng(0)
    difficulty = np.resize([-0.08, 0.08], ROWS)
    for name, mean in means.items():
        system, *split, setting = name.split("/")
        row = DecodeId("g2p", system, *split or ["test"], setting)
        luck = random.normal(size=ROWS // 2 if row.name == "full" else ROWS)
        bleu = mean + difficulty[: len(luck)] + noise * (luck - luck.mean())
        sentences = {"bleu": bleu.tolist(), "group": list(range(len(bleu)))}
        settings = {"candidates": 1} | plan.decode_values(row)
        Score.of_row(plan, row).write(
            ScoresRecord(key=None, settings=settings, metrics={"chance_bleu": 0.02}, signatures={}, sentences=sentences)
        )
    return {row["claim"]: row for row in verdicts(Results(plan, "g2p"))}


def test_results_like_the_papers_bear_out_its_claims(tmp_path):
    claims = judged(tmp_path, AS_PUBLISHED)
    assert {(row["metric"], row["verdict"]) for row in claims.values()} == {
        ("bleu", "holds"),
        ("validation bleu", "holds"),
        ("anisotropy", "not run"),
        ("straightness", "not run"),
    }
    assert [claims[MATCH][key] for key in ("task", "size", "seeds")] == ["g2p", "small", 1]
    assert "on 200 rows" in claims[MATCH]["evidence"]
    assert any(
        f"That closes {share}%" in claims["Ours: respacing helps DiffuSeq at 10 steps"]["evidence"]
        for share in range(73, 78)
    )


@pytest.mark.parametrize(
    ("change", "claim", "verdict"),
    [
        ({"fmseq/single+steps~10": 0.48}, MATCH, "holds"),
        ({"fmseq/single+steps~10": 0.45}, MATCH, "inconclusive"),
        ({"fmseq/single+steps~10": 0.40}, MATCH, "does not hold"),
        ({"fmseq/single+steps~10": 0.40}, RELEASED, "does not hold"),
        ({"diffuseq/respaced+steps~20": 0.5}, RESPACED, "does not hold"),
        ({"diffuseq/respaced+steps~20": 0.5}, RELEASED, "holds"),
        ({name: 0.2 for name in AS_PUBLISHED if "diffuseq" in name}, MATCH, "undertrained"),
        ({"fmseq-no-partial-flow/mbr+steps~10": 0.02}, "Leaving out partial flow hurts", "undertrained"),
        ({"fmseq-no-partial-flow/mbr+steps~10": 0.52}, "Leaving out partial flow hurts most", "does not hold"),
        ({"fmseq-velocity/mbr+steps~10": 0.55}, "Leaving out target parameterisation hurts", "inconclusive"),
        ({"flowseq-hu/single+steps~20": 0.5}, "FlowSeq gets worse with more steps", "does not hold"),
        ({"fmseq/valid/single+time_difference~1": 0.6}, "The best time difference is near 0.5", "does not hold"),
        ({"copy/source": 0.6}, "Ours: FMSeq beats copying", "does not hold"),
    ],
)
def test_a_verdict_follows_the_results(tmp_path, change, claim, verdict):
    assert judged(tmp_path, AS_PUBLISHED | change)[claim]["verdict"] == verdict


def test_a_better_system_of_our_own_changes_no_verdict_on_the_paper(tmp_path):
    config = {"systems": {"ours": {"extends": "fmseq"}}, "tables": {"ours": ["ours/single+steps~10"]}}
    weak = {name: 0.6 * mean for name, mean in AS_PUBLISHED.items()}
    before = judged(tmp_path, weak, config=config)
    assert before[MATCH]["verdict"] == "holds"
    assert judged(tmp_path, weak | {"ours/single+steps~10": 0.9}, config=config) == before


def test_short_runs_that_fail_do_not_show_that_2000_steps_are_needed(tmp_path):
    short = {name: mean for name, mean in AS_PUBLISHED.items() if "1000" not in name}
    assert judged(tmp_path, short)[RELEASED]["verdict"] == "inconclusive"


def test_two_systems_that_learned_nothing_do_not_match(tmp_path):
    assert {row["verdict"] for row in judged(tmp_path, dict.fromkeys(AS_PUBLISHED, 0.025)).values()} == {
        "undertrained",
        "not run",
    }


def test_the_interval_is_that_of_the_differences():
    random = np.random.default_rng(0)
    difficulty, gaps = random.normal(size=2500), 0.01 + 0.1 * random.normal(size=2500)
    difference = Difference.of(("a", "b"), difficulty + gaps, difficulty, list(range(2500)))
    assert [difference.low, difference.high] == pytest.approx(
        gaps.mean() + np.array([-1.96, 1.96]) * 0.1 / 50, abs=5e-4
    )


@pytest.mark.parametrize(
    ("ours", "verdict"), [([0.9, 0.9, 0.9], "holds"), ([0.9, 0.5, 0.7], "inconclusive"), ([0.9, 0.9], "not run")]
)
def test_straightness_is_judged_on_every_seed(tmp_path, monkeypatch, ours, verdict):
    seeds, wobble = ["", ".seed1", ".seed2"], np.resize([-0.01, 0.01], 32)
    paths = {f"diffuseq{seed}/full": {"straightness": 0.6 - wobble} for seed in seeds}
    paths |= {
        f"fmseq{seed}/single+steps~20": {"straightness": mean + wobble} for seed, mean in zip(seeds, ours, strict=False)
    }
    monkeypatch.setattr(Results, "probed", lambda _, name: paths if name == "paths" else {})
    means = {name.replace("/", f"{seed}/", 1): 0.5 for name in AS_PUBLISHED if "copy" not in name for seed in seeds}
    claims = judged(tmp_path, means, config={"tasks": {"g2p": {"seeds": 3}}})
    claim = claims["The paths are straighter than DiffuSeq's"]
    assert (claim["verdict"], claim["seeds"]) == (verdict, 3)
