"""The graphs of the methods that write all positions at once. `runtime.parallel` runs them."""

from typing import NamedTuple

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from fmseq.core.errors import UserError
from fmseq.data.batches import Tokens
from fmseq.export import layers
from fmseq.export.graph import BOOL, FLOAT, INT32, INT64, Graph, Value, traced
from fmseq.export.layers import Memory, Stack
from fmseq.inference.export_folder import Shapes
from fmseq.methods.common.base import Method
from fmseq.methods.ctc import Ctc
from fmseq.methods.editor import Editor
from fmseq.methods.fmseq import FMSeq
from fmseq.methods.fmseq_fast import FastFlow
from fmseq.nn.denoiser import Denoiser
from fmseq.nn.frames import SPREAD
from fmseq.sampling.editing import LABELS_TRIED


class Graphs(NamedTuple):
    by_name: dict[str, onnx.ModelProto]
    shapes: Shapes


def _source_lengths(method: Method) -> Tensor:
    return torch.arange(method.source_limit + 1)


def _bos_eos(method: Method) -> list[int]:
    return [method.vocabulary.start, method.vocabulary.end]


def fast_flow(method: FastFlow) -> Graphs:
    network = method.network
    settings = method.settings
    graph = Graph()
    lengths = method.frame_counts(_source_lengths(method)).tolist()
    states, memory = layers.encode(graph, network, method.source_limit + 2)
    mask = graph.input("mask", INT32, "rows", "length")

    def numbered(mask: str, axis: int) -> tuple[str, str]:
        """Each position's number and its row's last, as floats along one axis of (rows, frames, source)."""
        ones = graph.op("Unsqueeze", graph.op("Cast", mask, to=onnx.TensorProto.FLOAT), [3 - axis])
        return graph.op("CumSum", ones, axis, exclusive=1), graph.op("Sub", graph.op("ReduceSum", ones, [axis]), 1.0)

    (frame, last_frame) = numbered(mask, 1)
    (token, last_token) = numbered(memory.mask, 2)
    centres = graph.op("Mul", graph.op("Div", frame, graph.op("Max", last_frame, 1.0)), last_token)
    distances = graph.op("Sub", centres, token)
    scores = graph.op("Mul", graph.op("Mul", distances, distances), -1 / SPREAD)
    # Weights that underflow slowly would make the product ten times as slow.
    is_near = graph.op("And", graph.op("Greater", scores, -40.0), graph.op("LessOrEqual", token, last_token))
    weights = graph.op("Softmax", graph.op("Where", is_near, scores, layers.MASKED))
    copied = graph.op("MatMul", weights, graph.apply(network.copy, states))
    frames = graph.op("Add", copied, layers.two_sided_positions(graph, mask, max(lengths), network.width))
    written = _shortlist(method)
    shapes = Shapes(sampler="unmasking", marks=_bos_eos(method), lengths=lengths, written=written.tolist())

    def add_decoder(graph: Graph, inputs: Value, mask: Value, memory: Memory) -> None:
        states = Stack(graph, mask, memory).run(network.decoder.layers, network.decoder.norm, inputs)
        graph.output("logits", graph.linear(states, network.embedding[written], method.head.bias[written]))

    if not settings.unmasking:  # Every frame stays masked, so one graph does it all.
        add_decoder(
            graph, graph.op("Add", frames, network.embed_tokens(torch.tensor(method.vocabulary.mask))), mask, memory
        )
        return Graphs({"model": graph.model()}, shapes)

    graph.output("frames", frames)
    memory.add_outputs(graph)
    decoder = Graph()
    memory = Memory.inputs(decoder, len(network.decoder.layers), settings.heads, network.width // settings.heads)
    tokens = layers.embed(decoder, network, decoder.input("tokens", INT64, "rows", "length"))
    states = decoder.op("Add", decoder.input("frames", FLOAT, "rows", "length", network.width), tokens)
    add_decoder(decoder, states, decoder.input("mask", INT32, "rows", "length"), memory)
    return Graphs({"encoder": graph.model(), "decoder": decoder.model()}, shapes)


def _shortlist(method: FastFlow) -> Tensor:
    """The tokens that are worth a logit. The sampled softmax gives the least chance to those that no target had."""
    chances = method.head.chances
    is_written = (chances > chances[method.vocabulary.pad]) | (chances == 1)
    return is_written.index_fill(0, method.special_ids, False).nonzero()[:, 0]


def ctc(method: Ctc) -> Graphs:
    network = method.network
    graph = Graph()
    lengths = ((_source_lengths(method) + 2) * method.settings.split).tolist()
    states, memory = layers.encode(graph, network, method.source_limit + 2)
    mask = graph.input("mask", INT32, "rows", "length")
    frames = graph.op("Reshape", graph.apply(method.split, states), [0, -1, network.width])
    states = graph.op("Add", frames, layers.two_sided_positions(graph, mask, max(lengths), network.width))
    states = Stack(graph, mask, memory).run(network.decoder.layers, network.decoder.norm, states)
    graph.output("logits", layers.logits(graph, states, network.embedding, None, method.special_ids))
    return Graphs({"model": graph.model()}, Shapes(sampler="ctc", marks=_bos_eos(method), lengths=lengths))


def flow(method: FMSeq) -> Graphs:
    """`times` holds the state's time and the network's time input."""
    network = method.network
    settings = method.settings
    is_variant = settings.predict == "tokens" or settings.unit_embeddings or settings.time_shift != 1
    if is_variant or not isinstance(network, Denoiser):
        raise UserError(
            "fmseq cannot be exported with `predict: tokens`, `unit_embeddings`, `time_shift` or `encoder_layers`, "
            "which fmseq-ce has. To ship a model, train fmseq-fast"
        )
    graph = Graph()
    source = graph.op("Gather", method.embedding.weight, graph.input("source", INT64, "rows", "length"))
    is_target = graph.input("is_target", BOOL, "rows", "length", 1)
    names = ["state", "previous"][: 1 + settings.self_condition]
    channels = [graph.input(name, FLOAT, "rows", "length", settings.embedding) for name in names]
    inputs = graph.op("Concat", *(graph.op("Where", is_target, each, source) for each in channels), axis=-1)
    time, time_input = graph.ops("Split", 2, graph.input("times", FLOAT, 2), num_outputs=2)
    half = settings.time_features // 2
    angles = graph.op(
        "Mul", graph.op("Mul", time_input, float(settings.time_scale)), 10000 ** -(torch.arange(half)[None] / half)
    )
    features = graph.op("Concat", graph.op("Cos", angles), graph.op("Sin", angles), axis=-1)
    placed = graph.op("Gather", network.position.weight, graph.input("positions", INT64, "rows", "length"))
    states = graph.op("Sum", placed, graph.apply(network.input, inputs), graph.apply(network.time, features))
    stack = Stack(graph, graph.input("mask", INT32, "rows", "length"))
    states = stack.run(network.layers, network.output_norm, graph.apply(network.input_norm, states))
    output = graph.apply(network.output, states)
    graph.output(
        "estimate", output if settings.predict == "target" else graph.op("Sub", "state", graph.op("Mul", time, output))
    )

    rounding = Graph()
    vectors = rounding.input("vectors", FLOAT, "length", settings.embedding)
    rounding.output("logits", rounding.linear(vectors, method.embedding.weight, method.embedding.bias))
    shapes = Shapes(
        sampler="flow",
        marks=_bos_eos(method),
        lengths=method.canvas.lengths(_source_lengths(method))[2].tolist(),
        target_position=settings.max_length if settings.positions == "segment" else None,
    )
    return Graphs({"denoiser": graph.model(), "rounding": rounding.model()}, shapes)


class _EditorsPass(nn.Module):
    def __init__(self, method: Editor) -> None:
        super().__init__()
        self.method = method

    def forward(self, ids: Tensor, lengths: Tensor, offsets: Tensor) -> tuple[Tensor, ...]:
        """`offsets` are added to the logits of the blank and of KEEP."""
        logits = self.method.logits(Tokens(ids, lengths), lambda values: values).flatten(1, 2)
        shift = functional.pad(offsets, (0, logits.shape[-1] - 2)) + self.method.unwritable()
        log_probs = (logits + shift).log_softmax(-1)
        return log_probs, *log_probs.topk(LABELS_TRIED, -1)


def editor(method: Editor) -> Graphs:
    """Traced, as its encoder may be any of Hugging Face's."""
    graph = traced(
        _EditorsPass(method),
        ["log_probs", "best", "labels"],
        method.source_limit + len(method.special_tokens),
        offsets=torch.zeros(2),
    )
    return Graphs(
        {"model": graph}, Shapes(sampler="editor", marks=method.special_tokens, frames=method.settings.frames)
    )


def one_pass(method: Method) -> Graphs:
    return Graphs(
        {"model": traced(method.exported(), ["output"], min(method.source_limit, 1 << 20))}, Shapes(sampler="one-pass")
    )
