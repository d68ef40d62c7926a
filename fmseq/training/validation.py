"""Decoded scores during training, by which the weights and the default decode are chosen.

A falling loss alone proves nothing for this kind of model.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from fmseq.core.files import Json, fingerprint
from fmseq.core.hardware import Hardware, in_parts_that_fit
from fmseq.core.timer import Timer
from fmseq.data.batches import Batch, Tokens
from fmseq.data.grouping import micro_batches
from fmseq.data.vectors import read_vectors
from fmseq.inference.generator import Generator
from fmseq.inference.model import Model
from fmseq.methods.common.base import Context
from fmseq.metrics.definitions import METRICS, Metric
from fmseq.metrics.outputs import Output
from fmseq.metrics.scores import score_of
from fmseq.metrics.units import Units
from fmseq.nn.noise import Noise
from fmseq.sampling.settings import BeamDecoding

# A beam search takes about this many times as long as greedy search.
SLOWEST_OVER_WATCHED = 3


@dataclass(frozen=True)
class Validation:
    rows: Sequence[Output]
    metric: Metric
    units: Units
    decodes: Sequence[Json] = ()
    """Decode settings, of which the best becomes the model's default."""
    may_keep_start: bool = False
    """Whether the weights before the first update are a trained model's, which is kept if training clearly harms it."""
    search_rows: Sequence[Output] = ()
    """The rows on which the language model's weight is chosen. That happens once, so they can be more."""
    all_rows: Sequence[Output] = ()
    """The rows on which the final weights are chosen."""
    is_greedy: bool = False
    """Whether a beam search is watched with a beam of 1, which ranks its weights as well in a third of the time."""

    def watched_decode(self, generator: Generator) -> Json:
        is_a_beam_search = issubclass(generator.settings_class, BeamDecoding)
        return {"beam": 1, "length_penalty": 0} if self.is_greedy and is_a_beam_search else {}

    @property
    def identity(self) -> str:
        """A hash of what decides the scores, beside the model."""
        return fingerprint(self.metric.name, self.units, [(row.source, row.references) for row in self.rows])

    def decode(self, generator: Generator, decode: Json | None = None) -> tuple[list[Output], dict[str, float]]:
        """The rows with their outputs, and their scores under the metrics log's names."""
        settings = generator.model.decoding(self.watched_decode(generator) if decode is None else decode)
        found = generator.candidates([row.source for row in self.rows], settings)
        texts = [generator.choice(row, settings)["text"] for row in found]
        outputs = [replace(row, text=text) for row, text in zip(self.rows, texts, strict=True)]
        metrics = dict.fromkeys([METRICS["bleu"], METRICS["exact_match"], self.metric])
        scores = {metric.name: score_of(outputs, metric, self.units) for metric in metrics}
        scores["empty_rate"] = fmean(not text.strip() for text in texts)
        scores["passes"] = fmean(row[0]["passes"] for row in found)
        return outputs, {f"valid_{name}": value for name, value in scores.items()}

    def loss(self, model: Model, hardware: Hardware) -> dict[str, float]:
        """The training loss on the first references, with the same noise each time. Not for a method with `needs`."""
        method, tokenizer, sources = model.method, model.tokenizer, [row.source for row in self.rows]
        if method.needs(method.settings):
            return {}
        sides = tokenizer.encode(sources), tokenizer.encode([row.references[0] for row in self.rows], target=True)
        positions = method.positions(*(np.array(list(map(len, side))) for side in sides))

        def summed_loss(indices: list[int]) -> float:
            rows = np.array(indices)
            files = [tokenizer.features.file(sources[row]) for row in rows] if tokenizer.features else []
            source = Tokens.of([sides[0][row] for row in rows], hardware.device, list(map(read_vectors, files)))
            batch = Batch(rows, source, Tokens.of([sides[1][row] for row in rows], hardware.device))
            with hardware.kernels(), hardware.autocast():
                terms = method.loss(batch, Context(0, 1.0, Noise.for_training(0, 0, rows, hardware.device)))
            return float(sum(term.sum() for term in terms.values()))

        groups = micro_batches(positions, hardware.pass_positions)
        total = sum(loss for rows in groups for loss in in_parts_that_fit(summed_loss, rows.tolist()))
        return {"valid_loss": total / len(sources)} if math.isfinite(total) else {}

    def signed_score(self, scores: dict[str, float]) -> float:
        """The main metric, signed so that more is better."""
        return self.metric.sign * scores[f"valid_{self.metric.name}"]

    def best_decode(self, generator: Generator, seconds: float = math.inf) -> Json:
        """The best of `decodes` and the method's own; of equally good ones, that with the fewest passes.

        The watched decode is tried first, and no further one that would probably end after the `seconds`.
        """
        decodes = [self.watched_decode(generator), *self.decodes, {}]
        distinct = list({generator.model.decoding(each).model_dump_json(): each for each in decodes}.values())
        if len(distinct) == 1:
            return distinct[0]
        ranks: list[tuple[float, float]] = []
        times: list[float] = []
        for decode in distinct:
            if times and sum(times) + SLOWEST_OVER_WATCHED * times[0] > seconds:
                break
            with Timer() as timer:
                scores = self.decode(generator, decode)[1]
            times.append(timer.seconds)
            ranks.append((self.signed_score(scores), -scores["valid_passes"]))
        best = ranks.index(max(ranks))
        # A model without `unmasking` takes one pass whatever its `steps`, and its default decode should say so.
        is_one_pass = ranks[best][1] == -1 and "steps" in distinct[best]
        return distinct[best] | {"steps": 1} if is_one_pass else distinct[best]
