"""Writing ONNX graphs: node by node, or by tracing a module.

Our own networks are written node by node. At their size a pass costs about as much in the number of operators as in
arithmetic, and so each attention is one fused operator, and no shape is computed. Writing one takes 0.03 seconds, where
`torch.onnx.export` takes 7 to 21. Its graphs also have two to four times as many operators, and took 1.03 to 1.61 times
as long to run (random weights of width 128, one thread of a 2.6 GHz Xeon, ONNX Runtime 1.32, opset 21). With opset 23's
attention, T5's encoder was no faster, and the graphs of `fmseq-fast`, `ctc` and `transformer` did not convert or run.
"""

import logging
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

OPSET = 21
IR_VERSION = 10
FLOAT = np.float32
INT32 = np.int32
INT64 = np.int64
BOOL = np.bool_
# Operators that only ONNX Runtime has.
RUNTIME_DOMAIN = "com.microsoft"
RUNTIME_OPERATORS = {"MultiHeadAttention", "MatMulIntegerToFloat"}

# A value in a graph, by its name.
Value = str


class Graph:
    def __init__(self, prefix: str = "") -> None:
        self.proto = helper.make_graph([], "fmseq", [], [])
        self._prefix = prefix

    def input(self, name: str, kind: type, *shape: str | int) -> Value:
        self.proto.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), shape)
        )
        return name

    def output(self, name: str, value: Value) -> None:
        self.proto.node.append(helper.make_node("Identity", [value], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        """Add an operator. An input is a value, a constant, or None for one that is left out."""
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, count: int, *inputs: Any, **attributes: Any) -> list[Value]:
        """Add an operator with `count` outputs."""
        outputs = [f"{self._prefix}{kind}_{len(self.proto.node)}_{number}" for number in range(count)]
        names = [each if isinstance(each, str) else "" if each is None else self.constant(each) for each in inputs]
        domain = RUNTIME_DOMAIN if kind in RUNTIME_OPERATORS else None
        self.proto.node.append(helper.make_node(kind, names, outputs, domain=domain, **attributes))
        return outputs

    def constant(self, value: Any) -> Value:
        array = value.detach().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)
        name = f"{self._prefix}constant_{len(self.proto.initializer)}"
        self.proto.initializer.append(
            numpy_helper.from_array(array.astype(FLOAT) if array.dtype.kind == "f" else array, name)
        )
        return name

    def linear(self, value: Value, weight: Tensor, bias: Tensor | None = None) -> Value:
        product = self.op("MatMul", value, weight.T)
        return product if bias is None else self.op("Add", product, bias)

    def apply(self, module: nn.Module, value: Value) -> Value:
        """Add one of torch's plain modules."""
        match module:
            case nn.Linear():
                return self.linear(value, module.weight, module.bias)
            case nn.LayerNorm():
                return self.op("LayerNormalization", value, module.weight, module.bias, epsilon=module.eps)
            case nn.GELU() | nn.Tanh():
                return self.op(type(module).__name__.capitalize(), value)
            case nn.SiLU():
                return self.op("Mul", value, self.op("Sigmoid", value))
            case nn.Sequential():
                for each in module:
                    value = self.apply(each, value)
            case _:
                assert isinstance(module, nn.Identity), module
        return value

    def model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        return helper.make_model(self.proto, opset_imports=opsets, ir_version=IR_VERSION, producer_name="fmseq")


def traced(module: nn.Module, outputs: list[str], longest: int, **constants: Tensor) -> onnx.ModelProto:
    """Trace `module(ids, lengths, **constants)`, for any number of rows and any length up to `longest`."""
    ids = torch.full((3, 7), 7)
    lengths = torch.tensor([7, 5, 4])
    rows = torch.export.Dim("rows")
    length = torch.export.Dim("length", max=longest)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It lists the operators of packages that we do not use.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            (ids, lengths, *constants.values()),
            input_names=["ids", "lengths", *constants],
            output_names=outputs,
            dynamic_shapes=({0: rows, 1: length}, {0: rows}, *[None] * len(constants)),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for part in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.initializer):
        del part.metadata_props[:]  # Stack traces, with the paths of this machine.
    return model
