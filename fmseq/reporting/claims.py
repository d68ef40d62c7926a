"""The paper's claims, each as a function from the evidence to a verdict and its reason."""

from functools import partial

import numpy as np

from fmseq.core.files import Json, read_jsonl
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.own_tasks import own_tasks
from fmseq.experiment.tables import PATHS, SPEED
from fmseq.inference.model_folder import METRICS_LOG
from fmseq.reporting.evidence import (
    FAILS,
    HOLDS,
    INCONCLUSIVE,
    MARGIN,
    NOT_RUN,
    Claim,
    Difference,
    Evidence,
    NoVerdict,
    all_of,
    judge_claims,
    unless_none_ran,
)
from fmseq.reporting.results import Results

FMSEQ, DIFFUSEQ = "fmseq/mbr+steps~10", "diffuseq/full"
VARIANT = "fmseq-ce"
ABLATIONS = {
    "partial flow": "fmseq-no-partial-flow/mbr+steps~10",
    "target parameterisation": "fmseq-velocity/mbr+steps~10",
    "self-conditioning": "fmseq-no-self-condition/mbr+steps~10",
    "the time difference": "fmseq/mbr+steps~10+time_difference~0",
}
LONG_RUN_STEPS = 1000
NEAR_A_HALF = (0.25, 0.75)
# Twice the largest that the paper reports.
MAX_ANISOTROPY = 0.05


def _comparable_rows(evidence: Evidence) -> tuple[DecodeId, DecodeId]:
    """FMSeq at 10 steps with as many candidates as DiffuSeq's long run has, and that run."""
    full = evidence.row(DIFFUSEQ)
    fmseq = evidence.row(FMSEQ if evidence.value(full, "candidates") > 1 else "fmseq/single+steps~10")
    evidence.require_learned("fmseq", "diffuseq")
    return fmseq, full


def matches_diffuseq(evidence: Evidence) -> tuple[str, str]:
    difference = evidence.compare(*_comparable_rows(evidence), MARGIN)
    return difference.verdict, str(difference)


def speed_up(sampler: str, evidence: Evidence) -> tuple[str, str]:
    """Judge the 200-fold speed-up: FMSeq must match DiffuSeq in 10 steps, and DiffuSeq must need all of its 2,000."""
    shorter = sorted(evidence.rows("diffuseq", sampler), key=lambda row: evidence.value(row, "steps"))
    fmseq, full = _comparable_rows(evidence)
    match = evidence.compare(fmseq, full, MARGIN)
    runs = [evidence.compare(row, full, MARGIN) for row in shorter]
    if matching := [run for run in runs if run.verdict == HOLDS]:
        needs_all_steps = FAILS
        reason = f"{match}. DiffuSeq's shortest matching run: {matching[0]}"
    else:
        # Only a long run that fails shows that the steps are needed.
        has_long_run = evidence.value(shorter[-1], "steps") >= LONG_RUN_STEPS
        needs_all_steps = HOLDS if has_long_run and all(run.verdict == FAILS for run in runs) else INCONCLUSIVE
        reason = f"{match}. DiffuSeq's best short run: {max(runs, key=lambda run: run.estimate.mean)}"
    timings = evidence.results.probed(SPEED)
    if str(fmseq) in timings and str(full) in timings:
        ratio = timings[str(full)]["seconds_per_batch"] / timings[str(fmseq)]["seconds_per_batch"]
        reason += f". The 2,000 steps took {ratio:.0f} times as long as FMSeq's 10"
    return all_of(match.verdict, needs_all_steps), reason


def respacing_helps(evidence: Evidence) -> tuple[str, str]:
    """Compare DiffuSeq's respaced and released samplers at 10 steps. Both are DDIM, so nothing else differs."""
    released = evidence.row("diffuseq/released+steps~10")
    respaced = evidence.row("diffuseq/respaced+sampler~ddim+steps~10")
    full = evidence.row(DIFFUSEQ)
    evidence.require_learned("diffuseq")
    gain = evidence.compare(respaced, released)
    lost = evidence.compare(full, released).estimate.value
    if lost <= 0:
        return gain.verdict, str(gain)
    regained = lost + evidence.compare(respaced, full).estimate.value
    return (
        gain.verdict,
        f"{gain}. That closes {regained / lost:.0%} of the gap between the released sampler's 10 and 2,000 steps",
    )


def ablation_hurts(ablated: str, evidence: Evidence) -> tuple[str, str]:
    whole = evidence.row(FMSEQ)
    without = evidence.row(ablated)
    evidence.require_learned("fmseq")
    # A poor score is what an ablation is meant to show, so it need only beat chance.
    evidence.require_learned(without.system, share=0)
    difference = evidence.compare(whole, without)
    return difference.verdict, str(difference)


def partial_flow_matters_most(evidence: Evidence) -> tuple[str, str]:
    without, *others = map(evidence.row, ABLATIONS.values())
    evidence.require_learned("fmseq")
    evidence.require_learned(*(row.system for row in [without, *others]), share=0)
    differences = [evidence.compare(other, without) for other in others]
    closest = min(differences, key=lambda difference: difference.low)
    return all_of(*(difference.verdict for difference in differences)), str(closest)


def flowseq_worsens(evidence: Evidence) -> tuple[str, str]:
    rows = evidence.rows("flowseq-hu")
    longest = max(rows, key=lambda row: (evidence.value(row, "steps"), evidence.value(row, "candidates")))
    if evidence.value(longest, "steps") == 1:
        raise NoVerdict(NOT_RUN, "flowseq-hu was decoded with one step only")
    difference = evidence.compare(evidence.row(f"flowseq-hu/{longest.name}+steps~1"), longest)
    evidence.require_learned("flowseq-hu")
    return difference.verdict, str(difference)


def best_time_difference(evidence: Evidence) -> tuple[str, str]:
    sweep = evidence.rows("fmseq", split="valid")
    least, most = NEAR_A_HALF
    near = [row for row in sweep if least <= evidence.value(row, "time_difference") <= most]
    if not near or len(near) == len(sweep):
        raise NoVerdict(NOT_RUN, f"the sweep needs values both inside and outside {least} to {most}")
    evidence.require_learned("fmseq")
    difference = evidence.compare(evidence.best(near), evidence.best([row for row in sweep if row not in near]))
    return difference.verdict, str(difference)


def stays_isotropic(evidence: Evidence) -> tuple[str, str]:
    """Judge the largest anisotropy in training. It is an exact mean over all token pairs, so needs no interval."""
    seeds = evidence.plan.for_each_seed(evidence.rows("fmseq")[0])
    models = [evidence.results.model(row.system) for row in seeds]
    logs = [model.folder / METRICS_LOG for model in models if model.is_current()]
    values = [line["anisotropy"] for log in logs if log.exists() for _, line in read_jsonl(log) if "anisotropy" in line]
    if not values:
        raise NoVerdict(NOT_RUN, "fmseq has no training log")
    evidence.require_learned("fmseq")
    largest = max(values)
    return (
        HOLDS if largest <= MAX_ANISOTROPY else FAILS,
        f"at most {largest:.3f} during training; the limit is {MAX_ANISOTROPY}",
    )


def straighter(rival: str, evidence: Evidence) -> tuple[str, str]:
    fmseq = "fmseq/single+steps~20"
    rows = evidence.results.probed(PATHS)
    shown = {str(row): row for row in evidence.results.rows(PATHS)} if rows else {}
    seeds = [list(map(str, evidence.plan.for_each_seed(shown[name]))) for name in (fmseq, rival) if name in shown]
    if len(seeds) < 2 or not {*seeds[0], *seeds[1]} <= set(rows):
        raise NoVerdict(NOT_RUN, f"no paths of both {fmseq} and {rival}")
    evidence.require_learned("fmseq", "diffuseq")
    first, second = (np.array([rows[name]["straightness"] for name in names]) for names in seeds)
    difference = Difference.of((fmseq, rival), first, second, list(range(first.shape[1])))
    return difference.verdict, str(difference)


def beats_copying(evidence: Evidence) -> tuple[str, str]:
    difference = evidence.compare(evidence.row(FMSEQ), evidence.row("copy/source"))
    evidence.require_learned("fmseq")
    return difference.verdict, str(difference)


CLAIMS: list[tuple[str, str, Claim]] = [
    ("10 steps match DiffuSeq's 2,000", "bleu", matches_diffuseq),
    ("A 200-fold speed-up over DiffuSeq's sampler as released", "bleu", partial(speed_up, "released")),
    ("A 200-fold speed-up over DiffuSeq's sampler respaced", "bleu", partial(speed_up, "respaced")),
    *((f"Leaving out {name} hurts", "bleu", partial(ablation_hurts, row)) for name, row in ABLATIONS.items()),
    ("Leaving out partial flow hurts most", "bleu", partial_flow_matters_most),
    ("FlowSeq gets worse with more steps", "bleu", flowseq_worsens),
    ("The best time difference is near 0.5", "validation bleu", best_time_difference),
    ("The embeddings stay isotropic", "anisotropy", stays_isotropic),
    ("The paths are straighter than DiffuSeq's", "straightness", partial(straighter, DIFFUSEQ)),
    (
        "The paths are straighter than DiffuSeq's without fresh noise",
        "straightness",
        partial(straighter, "diffuseq/respaced+sampler~ddim+steps~20"),
    ),
    ("Ours: FMSeq beats copying", "bleu", beats_copying),
    ("Ours: respacing helps DiffuSeq at 10 steps", "bleu", respacing_helps),
]


def variant_gains(better: str, worse: str, evidence: Evidence) -> tuple[str, str]:
    rows = evidence.row(f"{VARIANT}/{better}"), evidence.row(f"{VARIANT}/{worse}")
    evidence.require_learned(VARIANT)
    difference = evidence.compare(*rows)
    return difference.verdict, str(difference)


VARIANT_CLAIMS: list[tuple[str, str, Claim]] = [
    (f"With the variant {VARIANT}: {claim}", "bleu", partial(variant_gains, better, worse))
    for claim, better, worse in [
        ("ten steps beat one", "single+steps~10", "single+steps~1"),
        ("the time difference helps", "single+steps~10", "single+steps~10+time_difference~0"),
        ("MBR helps", "mbr+steps~10", "single+steps~10"),
    ]
]


def verdicts(results: Results) -> list[Json]:
    """Judge the paper's claims. A user's own task gets no verdicts unless one of the claims was tested on it."""
    rows = judge_claims(results, CLAIMS)
    if results.task in own_tasks(results.plan.config):
        rows = unless_none_ran(rows)
    return rows + unless_none_ran(judge_claims(results, VARIANT_CLAIMS))
