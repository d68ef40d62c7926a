"""Which system suits a user's task, from its size and from how much of a target its source already has."""

from collections.abc import Sequence

from rapidfuzz.distance import LCSseq

from fmseq.metrics.outputs import Output
from fmseq.metrics.units import spaced

# Above this share of kept words a task is editing. QQP's paraphrases have about half.
EDITING = 0.7
# Below this many pairs of sentences, a network that starts from nothing cannot learn the language.
FEW_PAIRS = 20_000
FEWEST_WORDS_IN_A_SENTENCE = 5


def kept_share(rows: Sequence[Output]) -> float:
    """The share of the references' words that their sources have, in the same order and whatever their case."""
    pairs = [(_words(row.source), _words(reference)) for row in rows for reference in row.references]
    return sum(LCSseq.similarity(*pair) for pair in pairs) / max(1, sum(len(target) for _, target in pairs))


def suited_system(pairs: int, rows: Sequence[Output]) -> str:
    """A paragraph for the report. `rows` are the validation split's."""
    kept = kept_share(rows)
    facts = f"The task has {pairs:,} training pairs, and {kept:.0%} of a target's words are in its source."
    if kept >= EDITING:
        return (
            f"{facts} That is editing, so `editor` suits it: it takes one pass, and what it keeps is the source's own "
            "characters. If the targets reorder words or bring in many rare ones, take `t5` with `draft: source`. "
            "Add `baselines: [editor, t5]` to the task to compare them."
        )
    words = sum(len(_words(row.references[0])) for row in rows) / max(1, len(rows))
    is_language = words >= FEWEST_WORDS_IN_A_SENTENCE and sum(len(row.source.split()) for row in rows) > 2 * len(rows)
    if is_language and pairs < FEW_PAIRS:
        return (
            f"{facts} That is too few to learn a language from nothing, so a pretrained model suits it: `t5` for "
            "English, or `seq2seq` with a model of your language. Add `baselines: [t5]` to the task."
        )
    return (
        f"{facts} The targets must be written anew, and there are enough pairs to learn that, so `transformer` suits "
        "it. Its decode `verified` gives greedy search's text in fewer passes, and `fmseq-fast` often comes close in "
        "a single pass. Add `baselines: [transformer]` to the task, and build its `drafts.csv`."
    )


def _words(text: str) -> list[str]:
    return [word.strip(".,;:!?\"'()") or word for word in spaced(text, "unicode").casefold().split()]
