"""int8 linear layers for ONNX graphs: SmoothQuant, with an activation scale for each token.

A token's rounding depends on no other token, so results do not depend on the batch. Rounding the
weights would bias all evaluations of a text alike, so there are DITHER_COUNT differently rounded
copies, whose errors cancel. Evaluations that are spread over them have mostly independent errors.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from excode_utils.inference.onnx_graph import Graph

DITHER_COUNT = 4
EPSILON = 1e-12
# The uint8 value that represents 0. A GELU's outputs are at least −0.17, so most values go above.
ZERO_POINT, GELU_ZERO_POINT = 128, 32


class Quantization(NamedTuple):
    """The settings of one int8 copy of a model."""

    samples: Mapping[torch.nn.Module, torch.Tensor]  # Each layer's typical inputs, (token, channel)
    dither_index: int
    outlier_count: int  # The number of each layer's input channels that stay in float32


def quantize_weight(weight: torch.Tensor, dither_index: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return `weight` (output, input) in int8, and the scale of each output.

    AVX2 adds the products of two adjacent inputs in saturating 16-bit arithmetic. That is exact
    for all uint8 inputs if each weight, and the sum of each such pair, is within ±128.

    The mean over each `dither_index` below DITHER_COUNT has a step that is that many times smaller.
    """
    pair_sums = weight[:, ::2] + weight[:, 1::2]
    scale = torch.maximum(weight.abs().amax(dim=1), pair_sums.abs().amax(dim=1)) / 127 + EPSILON
    # Opposite offsets cancel in a pair's sum, and in the product with similar inputs.
    offset = (dither_index + 0.5) / DITHER_COUNT - 0.5
    offsets = torch.tensor([offset, -offset]).repeat(weight.shape[1] // 2)
    return (weight / scale[:, None]).add_(offsets).round_().to(torch.int8), scale


def add_int8_products(
    graph: Graph,
    inputs: str,
    layers: Sequence[torch.nn.Linear],
    quantization: Quantization,
    is_gelu_output: bool = False,
) -> list[tuple[str, torch.Tensor]]:
    """Add the matrix products of `layers`; return each one's name, and the bias that it lacks.

    Args:
        inputs: The input of all `layers`, (batch, token, channel).
        is_gelu_output: Whether `inputs` is sparse and skewed, so that centring it would not help.
    """
    samples = quantization.samples[layers[0]]
    mean = samples.mean(dim=0) * (not is_gelu_output)
    ranges = (samples - mean).abs().amax(dim=0)
    norms = sum(layer.weight.square().sum(dim=0) for layer in layers) ** 0.5
    outliers = (ranges * norms).argsort(descending=True)[: quantization.outlier_count]
    is_quantized = torch.ones_like(ranges).index_fill(0, outliers, 0)
    ranges += (ranges * is_quantized).mean() + EPSILON  # A channel may be inactive in samples only.
    smoothing = (ranges / (norms + EPSILON)) ** 0.5
    if not is_gelu_output:
        inputs = graph.add_node("Sub", inputs, mean)
    zero_point = GELU_ZERO_POINT if is_gelu_output else ZERO_POINT
    quantized, token_scale = _add_quantization(
        graph, graph.add_node("Mul", inputs, is_quantized / smoothing), zero_point
    )
    outlier_inputs = graph.add_node("Gather", inputs, outliers, axis=2) if len(outliers) else None
    products = []
    for layer in layers:
        smoothed = layer.weight * (smoothing * is_quantized)
        weight, weight_scale = quantize_weight(smoothed, quantization.dither_index)
        operands = quantized, weight.T.contiguous(), np.float32(1), weight_scale
        product = graph.add_node(
            "com.microsoft.MatMulIntegerToFloat", *operands, np.uint8(zero_point)
        )
        product = graph.add_node("Mul", product, token_scale)
        if outlier_inputs:
            remainder = graph.add_node("MatMul", outlier_inputs, layer.weight[:, outliers].T)
            product = graph.add_node("Add", product, remainder)
        products.append((product, layer.bias + (layer.weight * mean).sum(dim=1)))
    return products


def _add_quantization(graph: Graph, inputs: str, zero_point: int) -> tuple[str, str]:
    """Return the names of `inputs` in uint8, and of its scales, (batch, token, 1)."""
    add, last_axis = graph.add_node, np.array([-1])
    upper = add("Div", add("ReduceMax", inputs, last_axis), np.float32(255 - zero_point))
    lower = add("Div", add("ReduceMin", inputs, last_axis), np.float32(-zero_point))
    scale = add("Max", upper, lower, np.float32(EPSILON))
    row_scale = add("Reshape", scale, last_axis)
    zero_points = add("Expand", np.uint8(zero_point), add("Shape", row_scale))
    rows = add("QuantizeLinear", add("Flatten", inputs, axis=2), row_scale, zero_points, axis=0)
    return add("Reshape", rows, add("Shape", inputs)), scale
