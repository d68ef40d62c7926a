"""A tokenizer whose tokens remember their exact characters, so that an editor can keep them.

A text is cut into *pieces* at the boundaries of an encoder's tokens. Each piece has the whitespace before it, and
together they are the text. A piece's id is `token + size * form`: the encoder reads the token, and the form tells apart
the pieces that it would confuse. The form has a bit for a leading space, a bit for a capital, and a hash of the rest.
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from fmseq.core.files import Json
from fmseq.data.pairs import Pair, reservoir_sample
from fmseq.data.pretrained_tokens import Pretrained, read_tokenizer_file, with_leading_space
from fmseq.data.settings import TokenizerSettings
from fmseq.data.subwords import MIN_FREQUENCY, SAMPLE_PAIRS, size_for
from fmseq.metrics.units import composed

# The two lowest bits of a form, and the number of their combinations.
SPACED = 1
CAPITAL = 2
STYLES = 4
LARGEST_ID = 2**31 - 1
MAX_WRITTEN = 4000
_WORD_END = re.compile(r"\S*")


def learn(settings: TokenizerSettings, pairs: Iterable[Pair]) -> Json:
    sample = reservoir_sample(pairs, SAMPLE_PAIRS)
    if settings.kind == "pretrained":
        model = read_tokenizer_file(Path(settings.vocabulary, "tokenizer.json")).to_str()
    elif settings.kind == "characters":
        model = _learn_tokens(sample, size=1)  # The alphabet is kept whole, and leaves no room for a merge.
    else:
        model = _learn_tokens(sample, None if settings.size == "auto" else settings.size)
    return {"model": model, "written": _learn_written(Verbatim({"model": model}), sample)}


def with_written_pieces(state: Json, pairs: Iterable[Pair]) -> Json:
    """Add the pieces that an editor needs for these pairs to those that it can already write."""
    known = dict(state["written"])
    needed = _learn_written(Verbatim(state), reservoir_sample(pairs, SAMPLE_PAIRS))
    return state | {"written": [*state["written"], *(piece for piece in needed if piece[0] not in known)]}


def _learn_tokens(pairs: Sequence[Pair], size: int | None) -> str:
    """Train a lower-case BPE without spaces, for an encoder that is not pretrained. Rare characters stay unknown."""
    import tokenizers
    from tokenizers import pre_tokenizers

    counts = Counter("".join(source for source, _ in pairs).lower())
    alphabet = sorted(character for character, count in counts.items() if count >= MIN_FREQUENCY)
    model = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="\ufdd0"))
    model.normalizer = tokenizers.normalizers.BertNormalizer(strip_accents=False)
    model.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), pre_tokenizers.Digits(True)])
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size or 1 + len(alphabet) + size_for(2 * counts.total()),
        min_frequency=MIN_FREQUENCY,
        special_tokens=["\ufdd0"],
        initial_alphabet=[character for character in alphabet if character.strip()],
        limit_alphabet=len(alphabet),
        show_progress=False,
    )
    model.train_from_iterator((text for pair in pairs for text in pair), trainer)
    return str(model.to_str())


def _learn_written(verbatim: "Verbatim", pairs: Iterable[Pair]) -> list[list[int | str]]:
    """Choose the pieces that an editor can write: the commonest target pieces that cannot be copied from the source."""
    sources, targets = zip(*pairs, strict=True)
    needed: Counter[int] = Counter()
    used: Counter[tuple[int, str]] = Counter()
    for source, target in zip(verbatim.encode(sources, False), verbatim.pieces(targets), strict=True):
        needed.update(Counter(id_ for id_, _ in target) - Counter(source))
        used.update(target)
    spellings = dict(piece for piece, _ in reversed(used.most_common()))
    return [[id_, spellings[id_]] for id_, _ in needed.most_common(MAX_WRITTEN)]


class Verbatim:
    def __init__(self, state: Json) -> None:
        tokens = Pretrained(state)
        self._model = tokens.model
        self._size = tokens.vocabulary.size
        self._written: dict[int, str] = dict(state.get("written", []))
        self.vocabulary = replace(tokens.vocabulary, written=tuple(self._written))

    def pieces(self, texts: Sequence[str]) -> list[list[tuple[int, str]]]:
        """Return the id and the characters of each text's pieces."""
        spaced = list(map(with_leading_space, texts))
        hashes = LARGEST_ID // self._size // STYLES - 1
        rows = []
        for text, encoding in zip(spaced, self._model.encode_batch(spaced, add_special_tokens=False), strict=True):
            pieces = (text[start:stop] for start, stop in pairwise(_cuts(text, encoding.offsets)))
            tokens = zip(encoding.ids, pieces, strict=False)
            rows.append([(token + self._size * _form(piece, hashes), piece) for token, piece in tokens])
        return rows

    def encode(self, texts: Sequence[str], target: bool) -> list[list[int]]:
        return [[id_ for id_, _ in row] for row in self.pieces(texts)]

    def decode(self, rows: list[list[int]]) -> list[str]:
        return ["".join(self._written.get(id_, "") for id_ in ids).removeprefix(" ") for ids in rows]

    def decode_edited(self, source: str, ids: list[int], copied: list[int]) -> str:
        source_pieces = self.pieces([source])[0]
        text = ""
        for id_, position in zip(ids, copied, strict=True):
            if position < 0:
                text += self._written[id_]
                continue
            source_id, piece = source_pieces[position]
            changed_bits = (id_ // self._size) ^ (source_id // self._size)
            gap, core = _split_gap(piece)
            if changed_bits & SPACED:
                gap = "" if gap else " "
            if changed_bits & CAPITAL:
                core = core[:1].swapcase() + core[1:]
            text += gap + core
        return text.removeprefix(" ")


def _split_gap(piece: str) -> tuple[str, str]:
    """Split a piece into its leading whitespace and the rest."""
    core = piece.lstrip()
    return piece.removesuffix(core), core


def _cuts(text: str, offsets: list[tuple[int, int]]) -> list[int]:
    """The pieces' boundaries. A character that the encoder drops, such as a variation selector, stays with its word."""
    cuts = [0]
    for (_, end), (following, _) in pairwise(offsets):
        dropped = _WORD_END.match(text, end, max(end, following))
        cuts.append(max(cuts[-1], dropped.end() if dropped else end))
    return [*cuts, len(text)]


@lru_cache(maxsize=1 << 16)
def _form(piece: str, hashes: int) -> int:
    """A piece's form. It is at least `STYLES`, so no piece has the id of a special token."""
    gap, core = _split_gap(piece)
    core = composed(core)
    plain = gap.removeprefix(" ") + core[:1].lower() + core[1:]
    return SPACED * bool(gap) + CAPITAL * core[:1].isupper() + STYLES * (1 + zlib.crc32(plain.encode()) % hashes)
