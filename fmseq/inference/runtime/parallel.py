"""The exports that write all positions at once. Each class hands its graphs to a sampler of `fmseq.sampling`."""

import math
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from fmseq.data.vocabulary import Vocabulary
from fmseq.inference.export_folder import ExportConfig
from fmseq.inference.runtime.sampler import Arrays, Request, Sampler, length_mask, padded, take
from fmseq.sampling import ctc, flow, unmasking
from fmseq.sampling.arrays import log_softmax
from fmseq.sampling.candidate import Candidate
from fmseq.sampling.editing import Editing
from fmseq.sampling.noise import uniform
from fmseq.sampling.prefix_search import collapse
from fmseq.sampling.settings import CtcDecoding, EditorDecoding, FastDecoding, FMSeqDecoding


class Unmasking(Sampler):
    """`fmseq-fast`. The output layer is a shortlist, so the sampler works on classes, of which the last is the mask."""

    Decoding = FastDecoding

    def __init__(self, folder: Path, config: ExportConfig, vocabulary: Vocabulary, threads: int) -> None:
        super().__init__(folder, config, vocabulary, threads)
        self._token_of_class = np.array([*self.shapes.written, vocabulary.mask])
        self._blank = self.shapes.written.index(vocabulary.blank)

    def generate(self, request: Request) -> list[Candidate]:
        settings = request.settings
        lengths = [self.shapes.lengths[len(ids)] for ids in request.tokens]
        encoded = self.source(request) | {"mask": length_mask(lengths)}
        if "encoder" in self.graphs:
            encoded |= self.graphs["encoder"](**encoded)
        elif settings.steps > 1:  # A model without `unmasking` is one graph, which reads no revealed frames.
            settings = settings.model_copy(update={"steps": 1})
        decoder = self.graphs.get("decoder") or self.graphs["model"]

        def logits_of(inputs: Arrays, tokens: np.ndarray) -> np.ndarray:
            logits = decoder(**inputs, tokens=tokens)["logits"]
            logits[..., self._blank] -= settings.blank_penalty
            return logits

        def predict(rows: np.ndarray | None, classes: np.ndarray, places: np.ndarray) -> np.ndarray:
            logits = logits_of(encoded if rows is None else take(encoded, rows), self._token_of_class[classes])
            return log_softmax(logits.reshape(classes.size, -1)[places])

        masked = np.full(encoded["mask"].shape, self.vocabulary.mask)
        if settings.can_search and (language_model := self.language_model(settings)):
            scores = _packed(logits_of(encoded, masked), lengths, request)
            lattices = ctc.lattices(scores, lengths, self.vocabulary.blank, settings, self.shapes.written)
            return ctc.search(lattices, language_model, settings)
        if settings.is_one_argmax and not request.needs_scores:
            classes = logits_of(encoded, masked).argmax(-1)
            return _unscored(self._token_of_class[classes], lengths, self.vocabulary.blank)
        candidates = unmasking.sample(predict, lengths, len(self.shapes.written), self._blank, request.keys, settings)
        return [
            replace(candidate, output=self._token_of_class.take(np.array(candidate.output, int)).tolist())
            for candidate in candidates
        ]


class Ctc(Sampler):
    Decoding = CtcDecoding

    def generate(self, request: Request) -> list[Candidate]:
        lengths = [self.shapes.lengths[len(ids)] for ids in request.tokens]
        logits = self.graphs["model"](**self.source(request), mask=length_mask(lengths))["logits"]
        blank = self.vocabulary.blank
        if language_model := self.language_model(request.settings):
            lattices = ctc.lattices(_packed(logits, lengths, request), lengths, blank, request.settings)
            return ctc.search(lattices, language_model, request.settings)
        if not request.needs_scores:
            return _unscored(logits.argmax(-1), lengths, blank)
        candidates = []
        for row, keys in enumerate(request.keys.reshape(len(lengths), -1)):  # Row by row, no padding is computed.
            log_probs = log_softmax(logits[row, None, : lengths[row]])
            candidates += ctc.sample(log_probs, np.array([lengths[row]]), blank, keys, request.settings.temperature)
        return candidates


def _packed(logits: np.ndarray, lengths: list[int], request: Request) -> np.ndarray:
    """The scores of the frames that are no padding, (frames, classes). They are normalised only if that is needed."""
    frames = logits.reshape(-1, logits.shape[-1])
    if len(frames) > sum(lengths):
        frames = np.concatenate([row[:length] for row, length in zip(logits, lengths, strict=True)])
    return log_softmax(frames) if request.needs_scores else frames


def _unscored(paths: np.ndarray, lengths: list[int], blank: int) -> list[Candidate]:
    rows = zip(paths.tolist(), lengths, strict=True)
    return [Candidate(collapse(path[:length], blank), None, 1) for path, length in rows]


class Editor(Sampler):
    Decoding = EditorDecoding

    def __init__(self, folder: Path, config: ExportConfig, vocabulary: Vocabulary, threads: int) -> None:
        super().__init__(folder, config, vocabulary, threads)
        self._editing = Editing(vocabulary, self.shapes.frames, self.shapes.marks)

    def generate(self, request: Request) -> list[Candidate]:
        settings = request.settings
        sources = self.with_special_tokens(request)
        outputs = self.graphs["model"](
            ids=padded(sources, self.shapes.marks[-1]),
            lengths=np.array([len(ids) for ids in sources]),
            offsets=np.array([-settings.blank_penalty, settings.keep_bonus], np.float32),
        )
        top = outputs["best"], outputs["labels"]
        if language_model := self.language_model(settings):
            return ctc.search(self._editing.lattices(sources, top, settings.beam), language_model, settings)
        return self._editing.candidates(sources, top, outputs["log_probs"], request.keys, settings.beam)


class Flow(Sampler):
    """FMSeq. One graph estimates the data, and the other rounds the last estimate to tokens."""

    Decoding = FMSeqDecoding

    def generate(self, request: Request) -> list[Candidate]:
        settings = request.settings
        flow.require_euler(settings)
        denoiser = self.graphs["denoiser"]
        canvas = self._canvas(request)

        def predict(state: np.ndarray, previous: np.ndarray, time: float, time_input: float) -> np.ndarray:
            times = np.array([time, time_input], np.float32)
            return denoiser(**canvas, state=state, previous=previous, times=times)["estimate"]

        def gaussian(name: str) -> np.ndarray:
            draws = uniform(request.keys, name, canvas["mask"].shape[1], denoiser.inputs["state"][-1])
            return np.interp(draws, *_normal_cdf()).astype(np.float32)

        ode = flow.Flow(predict, gaussian, settings.time_difference)
        estimate = ode.solve(flow.Euler(), settings.steps, settings.noise_scale)

        candidates = []
        for vectors, window in zip(estimate, canvas["is_target"][..., 0] & (canvas["mask"] > 0), strict=True):
            log_probs = log_softmax(self.graphs["rounding"](vectors=vectors[window])["logits"])
            tokens = log_probs.argmax(-1).tolist()
            if self.vocabulary.end in tokens:
                tokens = tokens[: tokens.index(self.vocabulary.end) + 1]
            candidates.append(Candidate(tokens, float(log_probs[: len(tokens)].max(-1).mean()), settings.steps))
        return candidates

    def _canvas(self, request: Request) -> Arrays:
        """The denoiser's inputs that stay the same at every step, with a row for each candidate."""
        count = request.settings.candidates
        sources = [ids for ids in self.with_special_tokens(request) for _ in range(count)]
        lengths = [self.shapes.lengths[len(ids)] for ids in request.tokens for _ in range(count)]
        starts = np.array([len(ids) + 1 for ids in sources])[:, None]
        in_target = np.arange(max(lengths)) - starts
        positions = in_target + starts
        if self.shapes.target_position is not None:
            positions = np.where(in_target >= 0, self.shapes.target_position + in_target, positions)
        rows = [ids + [self.vocabulary.end] * (length - len(ids)) for ids, length in zip(sources, lengths, strict=True)]
        return {
            "source": padded(rows),
            "positions": positions,
            "is_target": in_target[..., None] >= 0,
            "mask": length_mask(lengths),
        }


@cache
def _normal_cdf() -> tuple[np.ndarray, np.ndarray]:
    """A table to invert, within 1e-6. NumPy has no inverse error function, and SciPy would double the install."""
    points = np.linspace(-5.5, 5.5, 1 << 14)
    return np.array([math.erfc(-point / math.sqrt(2)) / 2 for point in points.tolist()]), points


class OnePass(Sampler):
    """A user's method. Its graph gives token ids, which are read up to the first EOS."""

    def generate(self, request: Request) -> list[Candidate]:
        end = self.vocabulary.end
        lengths = np.array([len(ids) for ids in request.tokens])
        rows = self.graphs["model"](ids=padded(request.tokens), lengths=lengths)["output"].tolist()
        return [
            Candidate(ids[: [*ids, end].index(end)], None, 1)
            for ids in rows
            for _ in range(request.settings.candidates)
        ]
