"""Counting a network's floating-point operations from its settings alone, for `fmseq cost`. Needs no torch.

Only matrix products count, at two operations for each multiply-add. A backward pass costs two forward passes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from fmseq.core.files import Json
from fmseq.data.downloads.sources import Lengths

WITH_BACKWARD = 3
# The special tokens on a canvas, and around one side of an encoder-decoder.
CANVAS_OVERHEAD = 7
SIDE_OVERHEAD = 2
# A batch has pairs of one total length, so each side alone is padded by about this factor.
PADDING = 1.1
HEAD_WIDTH = 128
HEAD_SAMPLE = 512


@dataclass(frozen=True)
class Operations:
    parameters: float
    train: float
    """For one pair."""
    decode: Callable[[Json], float]
    """For one source, given a decode's settings."""


@dataclass(frozen=True)
class Shape:
    """A model's settings, with Transformer-base's sizes where it has none."""

    settings: Json
    lengths: Lengths
    vocabulary: int
    batch_size: int

    def size(self, key: str, default: float) -> float:
        return float(self.settings.get(key) or default)

    @property
    def width(self) -> float:
        return self.size("width", 512)

    @property
    def layers(self) -> float:
        return self.size("layers", 6)

    @property
    def decoder_layers(self) -> float:
        return self.size("decoder_layers", self.layers)

    @property
    def layer_weights(self) -> float:
        return 4 * self.width**2 + 2 * self.width * self.size("feed_forward", 4 * self.width)

    @property
    def source(self) -> float:
        return self.lengths.source + SIDE_OVERHEAD

    def encoder(self, positions: float) -> float:
        return 2 * self.layers * positions * (self.layer_weights + 2 * positions * self.width)

    def source_side(self) -> float:
        """The encoder, and the keys and values that the decoder reads from it."""
        return self.encoder(self.source) + 2 * self.decoder_layers * self.source * 2 * self.width**2

    def decoder(self, positions: float) -> float:
        weights = self.layer_weights + 2 * self.width**2
        return 2 * self.decoder_layers * positions * (weights + 2 * (positions + self.source) * self.width)

    def logits(self, positions: float, is_training: bool = False) -> float:
        tokens = min(self.vocabulary, self.size("softmax_sample", self.vocabulary)) if is_training else self.vocabulary
        return 2 * positions * self.width * tokens

    @property
    def encoder_decoder_parameters(self) -> float:
        decoder = self.decoder_layers * (self.layer_weights + 4 * self.width**2)
        return self.layers * self.layer_weights + decoder + self.vocabulary * self.width


def operations_of(method: str, shape: Shape) -> Operations:
    """A method that is not listed is counted as an encoder-decoder with one decoder pass."""
    return _COUNTS.get(method, _one_pass)(shape)


def is_counted(method: str) -> bool:
    return method in _COUNTS


def _canvas(shape: Shape, rounds_in_training: bool, rounds_each_step: bool) -> Operations:
    if shape.settings.get("encoder_layers"):
        return _encoder_denoiser(shape)
    lengths, embedding, width = shape.lengths, shape.size("embedding", 128), shape.width
    positions = shape.size("max_length", 128)
    if shape.settings.get("canvas") != "full":
        positions = min(positions, lengths.source + lengths.window + CANVAS_OVERHEAD)
    projections = 2 * width**2 + 2 * embedding * width
    forward = shape.encoder(positions) + 2 * positions * projections
    rounding = 2 * embedding * shape.vocabulary
    window = positions - lengths.source

    train = WITH_BACKWARD * forward
    if shape.settings.get("self_condition"):
        train += shape.size("self_condition_rate", 0) * forward
    if rounds_in_training:
        train += WITH_BACKWARD * rounding * (positions if rounds_each_step else window)
    else:  # The rounding loss is taken once for each distinct token of a batch, whose number follows Heaps' law.
        distinct = 1.5 * (shape.batch_size * (lengths.source + lengths.target)) ** 0.8
        train += WITH_BACKWARD * rounding * min(distinct, shape.vocabulary) / shape.batch_size

    def decode(settings: Json) -> float:
        steps = settings.get("steps", 1)
        roundings = steps + 1 if rounds_each_step else 1
        return float(settings.get("candidates", 1) * (steps * forward + roundings * window * rounding))

    return Operations(shape.layers * shape.layer_weights + projections + shape.vocabulary * embedding, train, decode)


def _encoder_denoiser(shape: Shape) -> Operations:
    """Each estimate takes a softmax over the vocabulary, and then the mean embedding under it."""
    layers = {"layers": shape.settings["encoder_layers"], "decoder_layers": shape.layers}
    shape = replace(shape, settings=shape.settings | layers)
    target = shape.lengths.target
    embedding = shape.size("embedding", 128)
    decoder = shape.decoder(target) + 2 * target * 3 * embedding * shape.width
    head = 2 * target * embedding * shape.vocabulary
    train = WITH_BACKWARD * (shape.source_side() + decoder + head)
    if shape.settings.get("self_condition"):
        train += shape.size("self_condition_rate", 0) * (decoder + 2 * head)

    def decode(settings: Json) -> float:
        candidate = settings.get("steps", 1) * (decoder + 2 * head) + head
        return float(shape.source_side() + settings.get("candidates", 1) * candidate)

    return Operations(shape.encoder_decoder_parameters + shape.vocabulary * embedding, PADDING * train, decode)


def _one_pass(shape: Shape, positions: float | None = None) -> Operations:
    positions = positions or shape.lengths.target + 1
    forward = shape.source_side() + shape.decoder(positions) + shape.logits(positions, is_training=True)

    def decode(settings: Json) -> float:
        hypotheses = max(settings.get("candidates", 1), settings.get("beam", 1))
        passes = hypotheses * settings.get("steps", settings.get("iterations", 1))
        return float(shape.source_side() + passes * (shape.decoder(positions) + shape.logits(positions)))

    return Operations(shape.encoder_decoder_parameters, WITH_BACKWARD * forward, decode)


def _transformer(shape: Shape) -> Operations:
    """Draft heads train on a frozen network. Each is about a narrow layer with a sampled softmax."""
    whole = _one_pass(shape)
    whole = replace(whole, train=PADDING * whole.train)
    if not (heads := shape.size("draft_heads", 0)):
        return whole
    positions = shape.lengths.target + 1
    inner = min(HEAD_WIDTH, shape.width)
    weights = 10 * inner**2 + shape.width * (inner + min(shape.vocabulary, HEAD_SAMPLE))
    trained = 2 * positions * (heads * weights + 8 * shape.width * inner)
    return Operations(whole.parameters, whole.train / WITH_BACKWARD + WITH_BACKWARD * trained, whole.decode)


def _fmseq_fast(shape: Shape) -> Operations:
    """With `unmasking`, training begins with a pass without gradient, which finds the alignment."""
    frames = shape.size("stretch", 1) * shape.lengths.window + 0.5
    once = _one_pass(shape, frames)
    if not shape.settings.get("unmasking", True):
        return once
    return Operations(once.parameters, once.train + shape.decoder(frames) + shape.logits(frames, True), once.decode)


def _levenshtein(shape: Shape) -> Operations:
    """A round is three decoder passes, each padded to about the target's length. A decode takes about two rounds."""
    target = shape.lengths.target
    passes = 3 * shape.decoder(target + SIDE_OVERHEAD)
    forward = shape.source_side() + passes + shape.logits(target / 2, is_training=True)
    decode = shape.source_side() + 2 * passes + shape.logits(target)
    return Operations(
        shape.encoder_decoder_parameters,
        PADDING * (WITH_BACKWARD * forward + shape.logits(target / 2)),
        lambda _: decode,
    )


def _gpt2(shape: Shape) -> Operations:
    lengths = shape.lengths
    forward = shape.encoder(lengths.source + lengths.target + 1) + shape.logits(lengths.target + 1)
    parameters = shape.layers * shape.layer_weights + shape.vocabulary * shape.width
    return Operations(parameters, PADDING * WITH_BACKWARD * forward, lambda settings: settings.get("beam", 1) * forward)


_COUNTS: dict[str, Callable[[Shape], Operations]] = {
    "fmseq": lambda shape: _canvas(shape, rounds_in_training=False, rounds_each_step=False),
    "flowseq-hu": lambda shape: _canvas(shape, rounds_in_training=True, rounds_each_step=False),
    "diffuseq": lambda shape: _canvas(shape, rounds_in_training=True, rounds_each_step=True),
    "fmseq-fast": _fmseq_fast,
    "ctc": lambda shape: _one_pass(shape, shape.size("split", 3) * shape.source),
    "transformer": _transformer,
    "levenshtein": _levenshtein,
    "gpt2": _gpt2,
}
