"""One `Tokenizer` class for all kinds of tokenizer. Its state is saved as one JSON file.

Each kind has a function in `_LEARNERS`, which makes the state, and a class in `_CODECS`, which applies the state.
"""

import base64
import io
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from fmseq.core.errors import UserError
from fmseq.core.files import FORMAT, Json, json_line, read_record, write_text
from fmseq.core.settings import Normalizer
from fmseq.data import subwords, verbatim
from fmseq.data.added_tokens import Codec, with_added_tokens
from fmseq.data.pairs import Pair
from fmseq.data.pretrained_tokens import Marian, Pretrained, WordPiece, read_pretrained, read_wordpiece
from fmseq.data.profile import TextProfile
from fmseq.data.profiling import learn_profile
from fmseq.data.settings import TokenizerSettings
from fmseq.data.vectors import Features
from fmseq.data.vocabulary import RESERVED, RESERVED_NAMES, Vocabulary
from fmseq.metrics.normalizers import normalizer
from fmseq.metrics.units import composed

SENTENCEPIECE_SAMPLE = 1_000_000
SENTENCEPIECE_SIZE = 8000


class Tokenizer:
    """Converts text to ids and back. Text that looks like a special token, such as "[SEP]", stays text."""

    def __init__(self, state: Json) -> None:
        self.state = state
        self.normalize = normalizer(state["normalizer"])
        self._codec = _CODECS[state["kind"]](state)
        self.features = Features(**state["features"]) if "features" in state else None
        self.profile = TextProfile(**state["profile"]) if "profile" in state else None
        self.vocabulary = replace(self._codec.vocabulary, features=self.features.width if self.features else 0)
        self._reserved = self.vocabulary.reserved
        byte_ids = self._codec.byte_ids if isinstance(self._codec, subwords.Subwords) else []
        self.unseen = {self.vocabulary.unknown, *byte_ids}
        """The tokens that stand for a character which the vocabulary lacks."""
        self._is_normalized = state["kind"] == "wordpiece"  # WordPiece normalises by itself, both ways.

    @classmethod
    def fit(
        cls, settings: TokenizerSettings, normalize: Normalizer, pairs: Iterable[Pair], targets_only: bool = False
    ) -> "Tokenizer":
        clean = normalizer(normalize)
        cleaned = (("" if targets_only else clean(source).strip(), clean(target)) for source, target in pairs)
        kind = "verbatim" if settings.verbatim else settings.kind
        return cls({"format": FORMAT, "kind": kind, "normalizer": normalize} | _LEARNERS[kind](settings, cleaned))

    @classmethod
    def load(cls, folder: Path) -> "Tokenizer":
        return cls(read_record(folder / "tokenizer.json"))

    @property
    def is_pretrained(self) -> bool:
        return self.state["kind"] in ("pretrained", "marian")

    def extended(self, pairs: Iterable[Pair], place: str) -> "Tokenizer":
        """Add the tokens that these pairs need to a pretrained or verbatim tokenizer. Other kinds stay as they are."""
        if self.is_pretrained:
            return Tokenizer(with_added_tokens(_CODECS[self.state["kind"]], self.state, self._cleaned(pairs), place))
        if self.state["kind"] == "verbatim":
            return Tokenizer(verbatim.with_written_pieces(self.state, self._cleaned(pairs)))
        return self

    def with_profile(self, pairs: Iterable[Pair]) -> "Tokenizer":
        """Learn what these pairs show about the task's texts."""
        return Tokenizer(self.state | {"profile": learn_profile(self._cleaned(pairs), self.profile).model_dump()})

    def _cleaned(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        return ((self.clean_source(source), self.normalize(target)) for source, target in pairs)

    def with_features(self, features: Features) -> "Tokenizer":
        return Tokenizer(self.state | {"features": asdict(features)})

    def save(self, folder: Path, name: str = "tokenizer.json") -> None:
        write_text(folder / name, json_line(self.state))

    def encode(self, texts: Sequence[str], target: bool = False) -> list[list[int]]:
        if self.features and not target:
            return [[self.vocabulary.placeholder] * len(self.features.read(text)) for text in texts]
        clean = self.normalize if target else self.clean_source
        return self._codec.encode(list(texts if self._is_normalized else map(clean, texts)), target)

    def clean_source(self, text: str) -> str:
        """Normalise and strip a source, in training and inference alike: a stray space must not change the output."""
        return self.normalize(text).strip()

    def unknown_symbols(self, sources: Iterable[str]) -> list[str]:
        """The characters that become the unknown token, or the words if those are the tokens."""
        kind = "words" if self.state["kind"] == "words" else "characters"
        texts = (composed(self.clean_source(source)) for source in sources)
        symbols = list(dict.fromkeys(symbol for text in texts for symbol in _split(text, kind)))
        encoded = self._codec.encode(symbols, False)
        return [symbol for symbol, ids in zip(symbols, encoded, strict=True) if self.unseen & {*ids}] or symbols

    def decode(self, ids: Iterable[int]) -> str:
        """Decode a target's ids. Special tokens are left out."""
        return self.decode_batch([ids])[0]

    def decode_batch(self, rows: Iterable[Iterable[int]]) -> list[str]:
        texts = self._codec.decode([[id_ for id_ in ids if id_ not in self._reserved] for ids in rows])
        return texts if self._is_normalized else list(map(self.normalize, texts))

    def decode_edited(self, source: str, ids: list[int], copied: list[int]) -> str:
        """Decode an editor's ids. A token that is `copied` from a source position keeps the source's characters."""
        if not isinstance(self._codec, verbatim.Verbatim):
            return self.decode(ids)
        return self.normalize(self._codec.decode_edited(self.clean_source(source), ids, copied))


def _split(text: str, kind: str) -> list[str]:
    return list(text) if kind == "characters" else text.split()


def _count_symbols(settings: TokenizerSettings, pairs: Iterable[Pair]) -> Json:
    target_kind = settings.target_kind or settings.kind
    counts: Counter[str] = Counter()
    for source, target in pairs:
        counts.update(_split(source, settings.kind) + _split(target, target_kind))
    commonest = sorted(counts, key=lambda symbol: (-counts[symbol], symbol))
    size = subwords.MAX_TOKENS if settings.size == "auto" else settings.size
    return {"target_kind": target_kind, "symbols": commonest[: size - RESERVED]}


class _Symbols:
    """Characters, or words between whitespace. A dictionary is several times as fast as `tokenizers` for these."""

    def __init__(self, state: Json) -> None:
        self._source_kind = state["kind"]
        self._target_kind = state["target_kind"]
        self._symbols = state["symbols"]
        self._ids = {symbol: index for index, symbol in enumerate(self._symbols, RESERVED)}
        self.vocabulary = Vocabulary(RESERVED + len(self._symbols))

    def encode(self, texts: list[str], target: bool) -> list[list[int]]:
        kind = self._target_kind if target else self._source_kind
        return [[self._ids.get(symbol, self.vocabulary.unknown) for symbol in _split(text, kind)] for text in texts]

    def decode(self, rows: list[list[int]]) -> list[str]:
        gap = "" if self._target_kind == "characters" else " "
        return [gap.join(self._symbols[id_ - RESERVED] for id_ in ids) for ids in rows]


def _learn_sentencepiece(settings: TokenizerSettings, pairs: Iterable[Pair]) -> Json:
    import sentencepiece
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    model = io.BytesIO()
    vocabulary = Vocabulary(SENTENCEPIECE_SIZE if settings.size == "auto" else settings.size)
    sentencepiece.set_random_generator_seed(0)
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=itertools.chain.from_iterable(pairs),
            input_sentence_size=SENTENCEPIECE_SAMPLE,
            model_writer=model,
            model_type="bpe",
            vocab_size=vocabulary.size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            pad_id=vocabulary.pad,
            unk_id=vocabulary.unknown,
            bos_id=vocabulary.start,
            eos_id=vocabulary.end,
            # The trainer cuts these names out of its text. They are part of the model's bytes, and cannot change.
            pad_piece="\ufdd0pad",
            unk_piece="\ufdd0unk",
            bos_piece="\ufdd0bos",
            eos_piece="\ufdd0eos",
            control_symbols=[RESERVED_NAMES[token] for token in ("mask", "blank", "placeholder")],
            minloglevel=2,
            num_threads=1,
        )
    except RuntimeError as error:
        raise UserError(f"cannot learn {vocabulary.size} SentencePiece tokens (tokenizer.size): {error}") from None
    # The model records its trainer's threads, and its bytes are in the key of every run.
    learned = ModelProto.FromString(model.getvalue())
    learned.trainer_spec.ClearField("num_threads")
    return {"model": base64.b64encode(learned.SerializeToString()).decode()}


class _SentencePiece:
    def __init__(self, state: Json) -> None:
        import sentencepiece

        self._model = sentencepiece.SentencePieceProcessor(model_proto=base64.b64decode(state["model"]))
        self.vocabulary = Vocabulary(self._model.vocab_size())

    def encode(self, texts: list[str], target: bool) -> list[list[int]]:
        # One at a time, because for a list SentencePiece starts a thread for each core.
        return [self._model.encode(text) for text in texts]

    def decode(self, rows: list[list[int]]) -> list[str]:
        return [self._model.decode(ids) if ids else "" for ids in rows]


_LEARNERS = {
    "auto": subwords.learn,
    "characters": _count_symbols,
    "words": _count_symbols,
    "wordpiece": read_wordpiece,
    "sentencepiece": _learn_sentencepiece,
    "pretrained": read_pretrained,
    "verbatim": verbatim.learn,
}
_CODECS: dict[str, Callable[[Json], Codec]] = {
    "auto": subwords.Subwords,
    "characters": _Symbols,
    "words": _Symbols,
    "wordpiece": WordPiece,
    "sentencepiece": _SentencePiece,
    "pretrained": Pretrained,
    "marian": Marian,
    "verbatim": verbatim.Verbatim,
}
