"""Copies of BERT-like classifiers whose encoder blocks run on ONNX Runtime, in float32 or int8."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from excode_utils.inference.onnx_graph import INPUT_NAME, Graph
from excode_utils.inference.optimization import BERT_LIKE_TYPES, copy_frozen_model
from excode_utils.inference.quantization import DITHER_COUNT, Quantization, add_int8_products

MIN_INT8_HIDDEN_SIZE = 256  # In narrow layers, quantising the inputs costs most of the saving.


class Block(NamedTuple):
    """The layers of one encoder block, which normalises after each residual connection."""

    query: torch.nn.Linear
    key: torch.nn.Linear
    value: torch.nn.Linear
    attention_output: torch.nn.Linear
    attention_norm: torch.nn.LayerNorm
    intermediate: torch.nn.Linear
    output: torch.nn.Linear
    output_norm: torch.nn.LayerNorm


class Layout(NamedTuple):
    """The names that one architecture uses, and how it is quantised."""

    blocks: str  # The path of the list of blocks in the base model.
    layers: str  # The paths of the fields of `Block` in a block, separated by spaces.
    activation: str  # The attribute of the config.
    outlier_count: int = 0  # See `Quantization`.


BERT_LAYOUT = Layout(
    "encoder.layer",
    "attention.self.query attention.self.key attention.self.value attention.output.dense"
    " attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
    "hidden_act",
)
DISTILBERT_LAYOUT = Layout(
    "transformer.layer",
    "attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm ffn.lin1"
    " ffn.lin2 output_layer_norm",
    "activation",
)
LAYOUTS = dict.fromkeys(BERT_LIKE_TYPES, BERT_LAYOUT) | {
    "distilbert": DISTILBERT_LAYOUT,
    # A few of XLM-R's channels are about 20 times as large as the rest, and would set the scales.
    "xlm-roberta": BERT_LAYOUT._replace(outlier_count=16),
}


class OnnxEncoder(torch.nn.Module):
    """Replaces all `blocks`: from unpadded embeddings to the first token's last hidden state.

    Args:
        quantizations: The int8 copies, among which the token count selects; [None] for float32.
    """

    def __init__(
        self, blocks: Sequence[Block], head_count: int, quantizations: Sequence[Quantization | None]
    ) -> None:
        super().__init__()
        self._sessions = []
        for quantization in quantizations:
            graph, states = Graph(), INPUT_NAME
            for block in blocks:
                is_last = block is blocks[-1]
                states = _add_block(graph, states, block, head_count, quantization, is_last)
            self._sessions.append(graph.create_session(states))

    def forward(self, states: torch.Tensor, *args: object, **kwargs: object) -> torch.Tensor:
        session = self._sessions[states.shape[1] % len(self._sessions)]
        return torch.from_numpy(session.run(None, {INPUT_NAME: states.numpy()})[0])


def _add_block(
    graph: Graph,
    states: str,
    block: Block,
    head_count: int,
    quantization: Quantization | None,
    is_last: bool,
) -> str:
    """Add `block` to `graph`, and return the name of its output, (batch, token, hidden)."""
    add = graph.add_node

    def add_products(inputs: str, *layers: torch.nn.Linear) -> list[tuple[str, torch.Tensor]]:
        if quantization:
            is_gelu_output = layers[0] is block.output
            return add_int8_products(graph, inputs, layers, quantization, is_gelu_output)
        return [
            (add("com.microsoft.FusedMatMul", inputs, layer.weight, transB=1), layer.bias)
            for layer in layers
        ]

    def add_residual(
        inputs: str, layer: torch.nn.Linear, residual: str, norm: torch.nn.LayerNorm
    ) -> str:
        total = add("Add", add("Add", *add_products(inputs, layer)[0]), residual)
        return add("LayerNormalization", total, norm.weight, norm.bias, epsilon=norm.eps)

    if is_last:  # The classification head reads only the first token.
        products = add_products(states, block.key, block.value)
        states = add("Gather", states, np.array([0]), axis=1)
        products = add_products(states, block.query) + products
    else:
        products = add_products(states, block.query, block.key, block.value)
    names, biases = zip(*products, strict=True)
    context = add(
        "com.microsoft.MultiHeadAttention", *names, torch.cat(biases), num_heads=head_count
    )
    states = add_residual(context, block.attention_output, states, block.attention_norm)
    # FastGelu is the tanh approximation, whose error is far below that of int8.
    gelu = "com.microsoft.FastGelu" if quantization else "com.microsoft.BiasGelu"
    activations = add(gelu, *add_products(states, block.intermediate)[0])
    return add_residual(activations, block.output, states, block.output_norm)


def supports_onnx(model: Any, device: torch.device) -> bool:
    """Return whether `build_onnx_model` implements the architecture of `model` on `device`."""
    if device.type != "cpu" or not type(model).__module__.startswith("transformers."):
        return False
    config, layout = model.config, LAYOUTS.get(model.config.model_type)
    is_decoder = getattr(config, "is_decoder", False)
    return layout is not None and getattr(config, layout.activation) == "gelu" and not is_decoder


def supports_int8(model: Any, device: torch.device) -> bool:
    """Return whether `model` has an int8 copy that is faster than float32 on `device`."""
    return supports_onnx(model, device) and model.config.hidden_size >= MIN_INT8_HIDDEN_SIZE


def build_onnx_model(model: Any, calibration: Sequence[Mapping[str, list[int]]] = ()) -> Any:
    """Return a copy of `model` with an `OnnxEncoder`. The caller must check the copy's logits.

    Args:
        calibration: For int8, the tokenizer's output for some typical texts; empty for float32.
    """
    copy, layout = copy_frozen_model(model, torch.device("cpu")), LAYOUTS[model.config.model_type]
    blocks = [
        Block(*map(block.get_submodule, layout.layers.split()))
        for block in copy.base_model.get_submodule(layout.blocks)
    ]
    quantizations: Sequence[Quantization | None] = [None]
    if calibration:
        samples = _record_inputs(copy, [layer for block in blocks for layer in block], calibration)
        quantizations = [
            Quantization(samples, index, layout.outlier_count) for index in range(DITHER_COUNT)
        ]
    encoder = OnnxEncoder(blocks, copy.config.num_attention_heads, quantizations)
    copy.base_model.set_submodule(layout.blocks, torch.nn.ModuleList([encoder]))
    return copy


def _record_inputs(
    model: Any, layers: Iterable[torch.nn.Module], encodings: Iterable[Mapping[str, list[int]]]
) -> dict[torch.nn.Module, torch.Tensor]:
    """Return the inputs of `layers`, which keep a hook, when `model` evaluates `encodings`."""
    inputs = defaultdict(list)
    for layer in layers:
        layer.register_forward_pre_hook(lambda module, args: inputs[module].append(args[0][0]))
    # The thread count can change the last bits, which would change how int8 values are rounded.
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for encoding in encodings:
            model(**{name: torch.tensor([values]) for name, values in encoding.items()})
    finally:
        torch.set_num_threads(thread_count)
    return {layer: torch.cat(rows) for layer, rows in inputs.items()}
