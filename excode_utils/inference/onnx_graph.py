"""Build an ONNX graph from torch tensors, and run it on ONNX Runtime."""

import os

# ONNX Runtime sends usage events to Microsoft unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper

onnxruntime.disable_telemetry_events()  # In case the user's program imported it first.

IR_VERSION = 10
OPERATOR_SETS = {"": 21, "com.microsoft": 1}
INPUT_NAME = "input"

# The name of a value in the graph, or a constant.
type Operand = str | torch.Tensor | np.ndarray | np.generic


class Graph:
    """A graph with one float32 input, named INPUT_NAME, and one float32 output."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._weights: dict[str, onnxruntime.OrtValue] = {}

    def add_node(self, operator: str, *operands: Operand, **attributes: float) -> str:
        """Append `operator`, such as "Add" or "com.microsoft.Gelu"; return its output's name."""
        domain, _, operator = operator.rpartition(".")
        names = [item if isinstance(item, str) else self._add_constant(item) for item in operands]
        node = helper.make_node(operator, names, [f"node{len(self._nodes)}"], domain=domain)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self._nodes.append(node)
        return node.output[0]

    def _add_constant(self, value: Operand) -> str:
        array, name = np.asarray(value, order="C"), f"constant{len(self._constants)}"
        if array.ndim < 2:
            constant = onnx.numpy_helper.from_array(array, name)
        else:  # Matrices bypass protobuf, which would copy them and is limited to 2 GB.
            data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
            constant = onnx.TensorProto(name=name, data_type=data_type, dims=array.shape)
            constant.data_location = onnx.TensorProto.EXTERNAL
            constant.external_data.add(key="location", value=name)
            self._weights[name] = onnxruntime.OrtValue.ortvalue_from_numpy(array)
        self._constants.append(constant)
        return name

    def create_session(self, output_name: str) -> onnxruntime.InferenceSession:
        """Return a CPU session that computes `output_name`, with as many threads as torch has."""
        inputs, outputs = (
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)]
            for name in (INPUT_NAME, output_name)
        )
        model = helper.make_model(
            helper.make_graph(self._nodes, "graph", inputs, outputs, self._constants),
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid(*item) for item in OPERATOR_SETS.items()],
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # It would fuse Add and LayerNormalization into an operator that is four times as slow.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_external_initializers(list(self._weights), list(self._weights.values()))
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
