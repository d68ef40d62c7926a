"""Which systems a user's small task trains, for how long, and with which settings. All follows from its `Survey`."""

import math
from dataclasses import dataclass

from fmseq.core.files import Json
from fmseq.core.records import Record
from fmseq.core.settings import merge
from fmseq.data.facts import Facts
from fmseq.experiment.config import Config

ONE_PASS, EDITOR, TRANSFORMER, T5 = "fmseq-fast", "editor", "transformer", "t5"
SURVEY_FILE = "{task}/stamps/survey.json"

# The rest of the budget is for validating.
SHARE_FOR_UPDATES = 0.8
# A candidate that is unlikely to win gets this much of the time of one that may.
LONG_SHOT = 0.25
# Training ends after so many passes through the pairs, even if there is time left.
MOST_EPOCHS = 100
MOST_EPOCHS_IF_PRETRAINED = 12
# A network gets dropout if its pairs have fewer words than this, and more dropout if they have very few.
FEW_WORDS = 300_000
VERY_FEW_WORDS = 50_000
# Batches of long texts have fewer pairs, so that the minutes still buy enough updates.
WORDS_IN_A_BATCH = {ONE_PASS: 1500, TRANSFORMER: 1500, EDITOR: 1000, T5: 600}
LARGEST_BATCH = {ONE_PASS: 128, TRANSFORMER: 128, EDITOR: 32, T5: 16}
SMALLEST_BATCH = 4

# An editor whose tokens are characters. A pretrained encoder's subwords would hide the letters that it has to change.
SPELLING = {
    "pretrained": None,
    "tokenizer": {"kind": "characters"},
    "model": {"width": 96, "heads": 3, "feed_forward": 192, "frames": 2, "ngram_order": 8},
    "train": {"batch_size": 16, "learning_rate": 0.01, "muon_rate": 0.01},
}


@dataclass(frozen=True)
class Speed:
    """What a system does on two CPU cores, and what it needs."""

    trained_words_per_minute: int
    written_words_per_minute: int
    fewest_pairs: int
    """It learns little unless it gets through so many pairs, or through all of a smaller set three times."""


SPEEDS = {TRANSFORMER: Speed(650_000, 200_000, 10_000), T5: Speed(30_000, 40_000, 800)}
# A GPU is taken to be this many times as fast.
GPU_SPEED_UP = 20


class Survey(Record):
    """`stamps/survey.json`: what was found out about a task before any training."""

    facts: Facts
    has_gpu: bool = False
    unavailable: dict[str, str] = {}
    """For each system whose pretrained weights could not be downloaded, the reason."""


@dataclass(frozen=True)
class Shortlist:
    minutes: dict[str, float]
    """The candidates, each with the most minutes of its updates."""
    left_out: dict[str, str]
    """For each other system, the reason."""


def is_surveyed(config: Config, task: str) -> bool:
    settings = config.tasks[task]
    return not settings.benchmark and settings.size == "small" and not settings.data.features


def unsuited(facts: Facts) -> dict[str, str]:
    """The systems that do not suit the pairs, each with the reason."""
    reasons = {}
    if not facts.mostly_copies:
        reasons[EDITOR] = "the targets do not mostly copy their sources"
    if facts.respells:
        reasons[T5] = "most edits lie within words, whose letters it does not see"
    elif not facts.suits_t5:
        reasons[T5] = "neither side has sentences in English, German or French"
    return reasons


def shortlist(config: Config, task: str, survey: Survey) -> Shortlist:
    """A task that lists its `systems` has just those. They share the budget only if the task sets one."""
    settings = config.tasks[task]
    minutes = SHARE_FOR_UPDATES * settings.budget_minutes
    if settings.systems is not None:
        trained = [name for name in settings.systems if config.systems[name].is_trained]
        is_set = "budget_minutes" in settings.model_fields_set
        return Shortlist({name: minutes / len(trained) for name in trained if is_set}, {})

    facts = survey.facts
    left_out = survey.unavailable | unsuited(facts)
    # A network that writes every word anew is slow to learn what an editor does from its first update.
    edits_sentences = facts.mostly_copies and facts.source_words >= 4
    if edits_sentences and T5 not in left_out and EDITOR not in left_out:
        left_out[TRANSFORMER] = "t5 is a Transformer that has learned to copy already"
    is_long_shot = edits_sentences and EDITOR not in left_out
    weights = dict.fromkeys([ONE_PASS, TRANSFORMER], LONG_SHOT if is_long_shot else 1) | {EDITOR: 1, T5: 1}

    def shares() -> dict[str, float]:
        total = sum(weight for name, weight in weights.items() if name not in left_out)
        return {name: round(minutes * weight / total, 3) for name, weight in weights.items() if name not in left_out}

    for name in (T5, TRANSFORMER):
        if name not in left_out and (reason := _too_slow(SPEEDS[name], survey, shares()[name])):
            left_out[name] = reason
    return Shortlist(shares(), left_out)


def _too_slow(speed: Speed, survey: Survey, minutes: float) -> str | None:
    facts = survey.facts
    cpu_minutes = minutes * (GPU_SPEED_UP if survey.has_gpu else 1)
    if cpu_minutes * speed.trained_words_per_minute < facts.words * min(speed.fewest_pairs, 3 * facts.pairs):
        return f"it cannot learn much in its {minutes:.1f} minutes (budget_minutes)"
    if cpu_minutes * speed.written_words_per_minute < facts.target_words * facts.valid_rows:
        return f"it cannot answer the validation rows in its {minutes:.1f} minutes (budget_minutes)"
    return None


def fitted_values(config: Config, task: str, survey: Survey) -> dict[str, Json]:
    """By system, the built-in values that follow from the data. Whatever the user writes replaces them."""
    facts = survey.facts
    values: dict[str, Json] = {}
    minutes = shortlist(config, task, survey).minutes
    for name in dict.fromkeys([*WORDS_IN_A_BATCH, *minutes]):
        spells = name == EDITOR and facts.respells
        is_pretrained = name in (EDITOR, T5) and not spells
        layers = [_against_overfitting(name, is_pretrained, facts)] if name in WORDS_IN_A_BATCH else []
        if name in minutes:
            epochs = MOST_EPOCHS_IF_PRETRAINED if is_pretrained else MOST_EPOCHS
            layers.append({"train": {"minutes": minutes[name], "epochs": epochs}})
        if name in minutes and name in WORDS_IN_A_BATCH:
            layers.append({"train": {"batch_size": _batch_size(name, facts)}})
        values[name] = merge(*layers, SPELLING if spells else {})
    return values


def _against_overfitting(system: str, is_pretrained: bool, facts: Facts) -> Json:
    words = facts.pairs * facts.words
    if words >= (VERY_FEW_WORDS if is_pretrained else FEW_WORDS):
        return {}
    if system == T5:
        return {"model": {"dropout": 0.1}}
    dropout = 0.1 if system == EDITOR else 0.2 if words >= VERY_FEW_WORDS else 0.3
    # Dropout of the attention weights would take the slow way through attention on a CPU.
    return {"model": {"dropout": dropout, "attention_dropout": 0}}


def _batch_size(system: str, facts: Facts) -> int:
    """A power of two. A small set gets at least ten batches."""
    wanted = min(WORDS_IN_A_BATCH[system] / max(1, facts.words), max(1, facts.pairs / 10))
    return int(min(LARGEST_BATCH[system], max(SMALLEST_BATCH, 2 ** round(math.log2(wanted)))))
