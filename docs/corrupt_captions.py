"""Make the task of short edits in docs/results.md: `python docs/corrupt_captions.py results/multi30k/data edits`.

Each English caption of Multi30k gets up to two mistakes, and its target is the caption itself.
"""

import json
import random
import sys
from collections.abc import Callable
from pathlib import Path

ROWS = {"train": 8000, "valid": 1000, "test": 1000}
draw = random.Random(0)


def place_of(words: list[str], fits: Callable[[str], bool]) -> int | None:
    places = [place for place, word in enumerate(words) if fits(word)]
    return draw.choice(places) if places else None


def drop_article(words: list[str]) -> None:
    if (place := place_of(words, lambda word: word in ("a", "an", "the"))) is not None:
        del words[place]


def break_agreement(words: list[str]) -> None:
    if (place := place_of(words, lambda word: word in ("is", "are"))) is not None:
        words[place] = "is" if words[place] == "are" else "are"


def swap_words(words: list[str]) -> None:
    if len(words) > 4:
        place = draw.randrange(1, len(words) - 2)
        words[place : place + 2] = reversed(words[place : place + 2])


def misspell(words: list[str]) -> None:
    if (place := place_of(words, lambda word: word.isalpha() and len(word) > 4)) is not None:
        word = words[place]
        at = draw.randrange(1, len(word) - 1)
        words[place] = word[:at] + draw.choice([word[at + 1], word[at + 1] + word[at]]) + word[at + 2 :]


def repeat_word(words: list[str]) -> None:
    place = draw.randrange(len(words) - 1)
    words.insert(place, words[place])


def drop_ing(words: list[str]) -> None:
    if (place := place_of(words, lambda word: word.endswith("ing") and len(word) > 5)) is not None:
        words[place] = words[place].removesuffix("ing")


def drop_capital_and_stop(words: list[str]) -> None:
    words[0] = words[0].lower()
    words[-1] = words[-1].rstrip(".") or words[-1]


MISTAKES = [drop_article, break_agreement, swap_words, misspell, repeat_word, drop_ing, drop_capital_and_stop]


def pair_of(caption: str) -> dict[str, str]:
    words = caption.split()
    for _ in range(draw.choice([0, 1, 1, 1, 2, 2])):
        draw.choice(MISTAKES)(words)
    return {"src": " ".join(words), "trg": " ".join(caption.split())}


if __name__ == "__main__":
    corpus, out = map(Path, sys.argv[1:])
    out.mkdir(exist_ok=True)
    for split, count in ROWS.items():
        lines = (corpus / f"{split}.jsonl").read_bytes().splitlines()[:count]
        pairs = [pair_of(json.loads(line)["trg"]) for line in lines]
        (out / f"{split}.jsonl").write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
