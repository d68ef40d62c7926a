"""Tokenizers that are read from a pretrained model's files, and the editor's, which wraps one."""

import base64
import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from fmseq.data import subwords, verbatim
from fmseq.data.pairs import Pair
from fmseq.data.vocabulary import RESERVED, Vocabulary
from fmseq.errors import UserError
from fmseq.files import Json, read_lines
from fmseq.metrics.normalizers import normalizer
from fmseq.settings.data import TokenizerSettings

# In the order of `Vocabulary`. BERT has no blank or placeholder, so two of its spare tokens serve.
BERT_RESERVED = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[unused0]", "[unused1]"]


def read_wordpiece(settings: TokenizerSettings, pairs: Iterable[Pair]) -> Json:
    path = Path(settings.vocabulary)
    if path.suffix == ".json":
        ids = _read_tokenizer_file(path).get_vocab()
        symbols = sorted(ids, key=ids.get)
    else:
        with path.open("rb") as file:
            symbols = [line for _, line in read_lines(file, str(path))]
    if missing := [token for token in BERT_RESERVED if token not in symbols]:
        raise UserError(f"{path}: not a BERT vocabulary; it lacks {', '.join(missing)}")
    return {"symbols": symbols}


class WordPiece:
    def __init__(self, state: Json) -> None:
        import tokenizers

        self._pieces = [f" {symbol}".replace(" ##", "") for symbol in state["symbols"]]
        ids = {symbol: index for index, symbol in enumerate(state["symbols"])}
        self.model = tokenizers.Tokenizer(tokenizers.models.WordPiece(ids, unk_token="[UNK]"))
        self.model.normalizer = tokenizers.normalizers.BertNormalizer()
        self.model.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
        self.vocabulary = Vocabulary(len(self._pieces), *(ids[token] for token in BERT_RESERVED))

    def encode(self, texts: list[str], target: bool) -> list[list[int]]:
        return [encoding.ids for encoding in self.model.encode_batch_fast(texts)]

    def decode(self, rows: list[list[int]]) -> list[str]:
        normalize, piece = normalizer("bert"), self._pieces.__getitem__
        return [normalize("".join(map(piece, ids))) for ids in rows]


def _read_tokenizer_file(path: Path) -> Any:
    import tokenizers

    try:
        return tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises nothing narrower.
        raise UserError(f"{path}: cannot be read as a tokenizer ({error})") from None


def read_pretrained(settings: TokenizerSettings, pairs: Iterable[Pair]) -> Json:
    if (folder := Path(settings.vocabulary)).joinpath("source.spm").exists():
        models = [base64.b64encode((folder / f"{side}.spm").read_bytes()).decode() for side in ("source", "target")]
        return {"kind": "marian", "models": models, "ids": json.loads((folder / "vocab.json").read_bytes())}
    return {"model": _read_tokenizer_file(folder / "tokenizer.json").to_str()}


def _after(known: int, unknown: int | None) -> Vocabulary:
    """The reserved tokens follow a pretrained model's own, but for its unknown token."""
    vocabulary = Vocabulary(known + RESERVED, *range(known, known + RESERVED))
    return vocabulary if unknown is None else replace(vocabulary, unknown=unknown)


class Marian:
    """A SentencePiece model for each side, and one vocabulary for both."""

    def __init__(self, state: Json) -> None:
        from sentencepiece import SentencePieceProcessor

        self._models = [SentencePieceProcessor(model_proto=base64.b64decode(each)) for each in state["models"]]
        self._ids, self._pieces = state["ids"], {index: piece for piece, index in state["ids"].items()}
        self.vocabulary = _after(len(self._ids), self._ids["<unk>"])

    def encode(self, texts: list[str], target: bool) -> list[list[int]]:
        rows = self._models[target].encode(texts, out_type=str)
        return [[self._ids.get(piece, self.vocabulary.unknown) for piece in row] for row in rows]

    def decode(self, rows: list[list[int]]) -> list[str]:
        return ["".join(map(self._pieces.__getitem__, ids)).replace("\u2581", " ").strip() for ids in rows]


class Pretrained:
    """A pretrained model's own tokens. Each word has its leading space."""

    def __init__(self, state: Json) -> None:
        import tokenizers

        self.model = tokenizers.Tokenizer.from_str(state["model"])
        self.model.encode_special_tokens = True
        self.model.no_padding()
        self.model.no_truncation()
        described = json.loads(state["model"])["model"]
        unknown = self.model.token_to_id(name) if (name := described.get("unk_token")) else described.get("unk_id")
        self.vocabulary = _after(self.model.get_vocab_size(), unknown)

    def encode(self, texts: list[str], target: bool) -> list[list[int]]:
        spaced = [text and f" {text}" for text in texts]
        return [encoding.ids for encoding in self.model.encode_batch_fast(spaced, add_special_tokens=False)]

    def decode(self, rows: list[list[int]]) -> list[str]:
        return [text.removeprefix(" ") for text in self.model.decode_batch(rows)]


def learn_verbatim(settings: TokenizerSettings, pairs: Iterable[Pair]) -> Json:
    sample = subwords.reservoir_sample(pairs)[0]
    if settings.kind == "pretrained":
        state = {"model": _read_tokenizer_file(Path(settings.vocabulary, "tokenizer.json")).to_str()}
    else:
        state = {"model": verbatim.learn_tokens(sample, None if settings.size == "auto" else settings.size)}
    return state | verbatim.learn_written(VerbatimCodec(state), sample)


class VerbatimCodec(verbatim.Verbatim):
    def __init__(self, state: Json) -> None:
        tokens = Pretrained(state)
        super().__init__(tokens.model, tokens.vocabulary.size, state.get("written", []))
        self.vocabulary = replace(tokens.vocabulary, written=tuple(self.written))
