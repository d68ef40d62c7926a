"""Checking an exported folder against the model that it was made from."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from fmseq.core.errors import UserError
from fmseq.core.files import Json
from fmseq.data.reading.rows import Row
from fmseq.inference.generating import TextGenerator
from fmseq.inference.generator import Generator
from fmseq.inference.runtime.exported import Exported
from fmseq.metrics.definitions import METRICS
from fmseq.metrics.units import units_for

RANDOM_ROWS = 32
LONGEST_RANDOM_TEXT = 160
# An output is a near tie if noise in the weights changes it. This share of their size is just above fp32's rounding.
NOISE = 3e-5
NOISE_DRAWS = 4
GREEDY = {"beam": 1, "length_penalty": 0, "candidates": 1}


@dataclass(frozen=True)
class Comparison:
    """One decode of the model against the export's outputs. Without pairs there is no score."""

    differing: int
    score: float | None


@dataclass(frozen=True)
class Check:
    rows: int
    metric: str | None
    score: float | None
    same_decode: Comparison
    own_decode: Comparison | None
    """The comparison with the decode that the model runs by itself, if the export's decode is another."""
    own_settings: Json
    """What that decode has in place of the export's settings."""

    def __str__(self) -> str:
        kind = "sources" if self.metric else "random texts"
        text = f"on {self.rows} {kind}, {self.same_decode.differing} outputs differ from the model's"
        if self.metric:
            text += f"; the export's {self.metric} is {self.score:.4g}, and the model's is {self.same_decode.score:.4g}"
        if not self.own_decode:
            return text
        settings = " and ".join(f"{key} {value}" for key, value in self.own_settings.items())
        text += f". The model's own default is {settings}, with which {self.own_decode.differing} differ"
        return f"{text}, and its {self.metric} is {self.own_decode.score:.4g}" if self.metric else text


def random_texts(generator: Generator, lengths: tuple[int, int] = (2, 12), rows: int = RANDOM_ROWS) -> list[str]:
    vocabulary = generator.tokenizer.vocabulary
    draw = random.Random(0)
    ids = list(vocabulary.written or sorted(set(range(vocabulary.size)) - vocabulary.reserved))
    return generator.tokenizer.decode_batch(draw.choices(ids, k=draw.randint(*lengths)) for _ in range(rows))


def require_agreement(generator: Generator, decode: Json, exported: Exported, sources: list[str]) -> None:
    """Refuse an fp32 export that writes another text than its model, unless rounding may have broken a near tie."""
    long_text = random_texts(generator, (LONGEST_RANDOM_TEXT, LONGEST_RANDOM_TEXT), 1)
    sources = [*sources, *long_text]
    # CTranslate2's beam search has rules of its own, so only greedy search can show that the networks are the same.
    changes = GREEDY if exported.config.shapes.sampler == "ctranslate2" else {}
    written = _outputs(exported, sources, changes)
    expected = _outputs(generator, sources, decode | changes)
    rows = [row for row, text in enumerate(written) if text != expected[row]]
    for seed in range(NOISE_DRAWS):
        for sign in (1, -1):
            if not rows:
                return
            with _noisy_weights(generator.model.method, seed, sign * NOISE):
                perturbed = _outputs(generator, [sources[row] for row in rows], decode | changes)
            rows = [row for row, text in zip(rows, perturbed, strict=True) if text == expected[row]]
    if rows:
        source, output, wanted = (texts[rows[0]][:100] for texts in (sources, written, expected))
        raise UserError(
            f"the export does not agree with its model, so nothing was written. For {len(rows)} of {len(sources)} "
            f"sources, no near tie explains the difference. For {source!r} it writes {output!r}, "
            f"and the model {wanted!r}"
        )


@contextmanager
def _noisy_weights(method: torch.nn.Module, seed: int, share: float) -> Iterator[None]:
    draws = torch.Generator().manual_seed(seed)
    originals = {parameter: parameter.data for parameter in method.parameters()}
    try:
        for parameter, values in originals.items():
            noise = torch.randn(values.shape, generator=draws).to(values)
            parameter.data = values + share * values.square().mean().sqrt() * noise
        yield
    finally:
        for parameter, values in originals.items():
            parameter.data = values


def compare(
    generator: Generator, decode: Json, flags: Json, exported: Exported, sources: list[str], rows: Sequence[Row]
) -> Check:
    """Score the folder's default decode beside the model with that `decode`, and with the user's `flags` alone."""
    metric = METRICS[exported.config.metric]
    normalize = generator.tokenizer.normalize
    references = [list(map(normalize, row.references)) for row in rows]
    units = units_for(zip(map(normalize, sources), references, strict=False))
    written = _outputs(exported, sources, {})

    def score(texts: list[str]) -> float | None:
        return metric.of(texts, references, units) if rows else None

    def comparison(values: Json) -> Comparison:
        texts = _outputs(generator, sources, values)
        return Comparison(sum(one != other for one, other in zip(texts, written, strict=True)), score(texts))

    same = generator.decoding(decode).model_dump()
    own = generator.decoding(flags).model_dump(exclude={"precision", "draft_tokens"})
    own_settings = {key: value for key, value in own.items() if value != same[key]}
    return Check(
        rows=len(sources),
        metric=metric.title if rows else None,
        score=score(written),
        same_decode=comparison(decode),
        own_decode=comparison(flags) if own_settings else None,
        own_settings=own_settings,
    )


def _outputs(generator: TextGenerator, sources: list[str], values: Json) -> list[str]:
    return generator.outputs(sources, generator.decoding(values))
