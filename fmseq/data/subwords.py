"""The `auto` tokenizer: BPE that preserves every character and space, with a vocabulary sized to the data."""

import json
import math
from collections import Counter
from collections.abc import Iterable

from fmseq.core.files import Json
from fmseq.data.pairs import Pair, reservoir_sample
from fmseq.data.settings import TokenizerSettings
from fmseq.data.vocabulary import RESERVED, RESERVED_NAMES, Vocabulary
from fmseq.metrics.units import UNSPACED, composed, spaced

SAMPLE_PAIRS = 200_000
MAX_TOKENS = 32_000
# A merge that was seen less often would be a token that the network cannot learn.
MIN_FREQUENCY = 5
# A side is tokenised into characters if this share of its texts are single words, unless they are a few class labels.
SINGLE_WORDS = 0.9
MAX_LABELS = 100

# Merges stay within a word and its leading space. Digits stay single, so that unseen numbers can be copied.
_WORDS = "|".join(
    [
        rf"[{UNSPACED}&&\p{{L}}\p{{M}}]{{1,12}}",
        rf" ?[\p{{L}}\p{{M}}&&[^{UNSPACED}]]{{1,40}}",
        rf" ?[^\s{UNSPACED}]",
        r"[\s\S]",
    ]
)

# No merge can spell the name of a byte token, because `_WORDS` keeps digits and signs apart.
_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def size_for(characters: int) -> int:
    """The number of merges for a corpus of this size: about 250 for 200 short pairs, and 8,000 for 150,000."""
    return min(MAX_TOKENS, round(2 * math.sqrt(characters)))


def learn(settings: TokenizerSettings, pairs: Iterable[Pair]) -> Json:
    """Train the BPE model. The special tokens get the first ids, and the 256 byte tokens, if any, get the last."""
    import tokenizers

    sample, counts = counted_sample((composed(source), composed(target)) for source, target in pairs)
    spelled = [_is_single_words([pair[side] for pair in sample]) for side in (0, 1)]
    alphabet = sorted(counts.keys() | {" "}, key=lambda character: (-counts[character], character))
    size = RESERVED + len(alphabet) + size_for(counts.total()) if settings.size == "auto" else settings.size
    kept = set(alphabet[: size - RESERVED])
    model = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token=RESERVED_NAMES["unknown"]))
    model.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex(_WORDS), "isolated")
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=MIN_FREQUENCY,
        special_tokens=list(RESERVED_NAMES.values()),
        initial_alphabet=sorted(kept),
        limit_alphabet=len(kept),
        show_progress=False,
    )
    texts = (pair[side] for pair in sample for side in (0, 1) if not spelled[side])
    model.train_from_iterator(map(_prefix_space, texts), trainer)
    serialized = _with_byte_tokens(model.to_str()) if settings.byte_fallback else model.to_str()
    return {"model": serialized, "spelled": spelled}


def _with_byte_tokens(serialized: str) -> str:
    """Add the tokens that spell unknown characters. The library's trainer can add them only as special tokens."""
    config = json.loads(serialized)
    ids = config["model"]["vocab"]
    ids |= {name: index for index, name in enumerate(_BYTES, len(ids))}
    config["model"]["byte_fallback"] = True
    return json.dumps(config, ensure_ascii=False)


def counted_sample(pairs: Iterable[Pair]) -> tuple[list[Pair], Counter[str]]:
    """A uniform sample of the pairs, and the character counts of all of them."""
    counts: Counter[str] = Counter()

    def counted(pair: Pair) -> Pair:
        counts.update(pair[0] + pair[1])
        return pair

    return reservoir_sample(map(counted, pairs), SAMPLE_PAIRS), counts


def _is_single_words(texts: list[str]) -> bool:
    """Whether the texts are single words, as in transliteration, where characters generalise better than subwords."""
    single = sum(len(spaced(text, "unicode").split()) <= 1 for text in texts)
    return single >= SINGLE_WORDS * len(texts) and len(set(texts)) > min(MAX_LABELS, len(texts) / 2)


def _prefix_space(text: str) -> str:
    """Prepend a space, so that a text's first word gets the same tokens as it would elsewhere."""
    return f" {text}" if text and spaced(text[0], "unicode") == text[0] else text


class Subwords:
    def __init__(self, state: Json) -> None:
        import tokenizers

        self._model = tokenizers.Tokenizer.from_str(state["model"])
        self._model.encode_special_tokens = True
        self._spells_sources, self._spells_targets = state["spelled"]
        self._ids = self._model.get_vocab()
        self.byte_ids = [self._ids[name] for name in _BYTES if name in self._ids]
        self._utf8 = {index: token.encode() for token, index in self._ids.items()}
        self._utf8 |= {index: bytes([byte]) for byte, index in enumerate(self.byte_ids)}
        self.vocabulary = Vocabulary(len(self._ids))

    def encode(self, texts: list[str], target: bool) -> list[list[int]]:
        texts = list(map(composed, texts))
        if self._spells_targets if target else self._spells_sources:
            return [[index for character in text for index in self._spell(character)] for text in texts]
        return [encoding.ids for encoding in self._model.encode_batch_fast([_prefix_space(text) for text in texts])]

    def _spell(self, character: str) -> list[int]:
        if character in self._ids or not self.byte_ids:
            return [self._ids.get(character, self.vocabulary.unknown)]
        return [self.byte_ids[byte] for byte in character.encode()]

    def decode(self, rows: list[list[int]]) -> list[str]:
        # The library's ByteFallback decoder would also replace the valid characters next to a stray byte.
        texts = [b"".join(map(self._utf8.__getitem__, ids)).decode(errors="replace") for ids in rows]
        return texts if self._spells_targets else [text.removeprefix(" ") for text in texts]
