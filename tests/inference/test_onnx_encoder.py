"""The ONNX copies against each model's own forward pass, and int8 against float64 arithmetic."""

import numpy as np
import pytest
import torch
from support.tiny_models import SIZES, TEXTS, build_model, build_tokenizer, compute_own_logits

from excode_utils.inference import onnx_encoder, transformers_backend
from excode_utils.inference.onnx_graph import INPUT_NAME, Graph
from excode_utils.inference.quantization import (
    DITHER_COUNT,
    Quantization,
    add_int8_products,
    quantize_weight,
)
from excode_utils.inference.scorer import Scorer


@pytest.fixture(autouse=True)
def enable_int8(monkeypatch):
    monkeypatch.setenv("EXCODE_DEVICE", "cpu")
    monkeypatch.setattr(transformers_backend, "select_half_dtype", lambda device: None)
    monkeypatch.setattr(onnx_encoder, "MIN_INT8_HIDDEN_SIZE", 0)


def build_biased_model(model_type="bert"):
    """Return a model whose biases and norms differ from their trivial initial values."""
    sizes = SIZES | {"initializer_range": 0.2, "hidden_dim": 16}  # hidden_dim is for DistilBERT.
    model = build_model(model_type, sizes=sizes)
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.2 * torch.randn_like(parameter)
    return model


@pytest.mark.parametrize("model_type", sorted(onnx_encoder.LAYOUTS))
def test_float32_is_exact_and_int8_is_close(model_type):
    model = build_biased_model(model_type)
    scorer, expected = Scorer((model, build_tokenizer())), compute_own_logits(model)
    assert scorer.score_texts(TEXTS) == pytest.approx(expected, abs=1e-5)
    assert onnx_encoder.OnnxEncoder in set(map(type, scorer.backend._fast_model.modules()))
    error = np.linalg.norm(scorer.score_texts(TEXTS, half=True) - expected)
    assert 1e-4 < error < 0.15 * np.linalg.norm(expected - expected.mean(axis=0))


def test_int8_does_not_depend_on_the_batch():
    together, alone = (Scorer((build_biased_model(), build_tokenizer())) for _ in range(2))
    expected = np.vstack([alone.score_texts([text], half=True) for text in TEXTS])
    assert together.score_texts(TEXTS, half=True) == pytest.approx(expected, abs=1e-6)


def test_a_hook_that_the_graph_lacks_disables_both_precisions():
    model = build_biased_model()
    model.bert.encoder.layer[0].register_forward_hook(lambda module, inputs, output: output * 1.02)
    actual = Scorer((model, build_tokenizer())).score_texts(TEXTS, half=True)
    assert actual == pytest.approx(compute_own_logits(model), abs=1e-5)


def test_int8_products_do_not_saturate():
    weight = torch.rand(32, 64, generator=torch.Generator().manual_seed(0))
    weight[::2] *= -1
    inputs, graph = np.full((8, 64), 255, np.float32), Graph()
    quantized = torch.cat([quantize_weight(weight, index)[0] for index in range(DITHER_COUNT)])
    rows = graph.add_node("QuantizeLinear", INPUT_NAME, np.float32(1), np.uint8(0))
    operands = rows, quantized.T, np.float32(1), np.float32(1)
    session = graph.create_session(graph.add_node("com.microsoft.MatMulIntegerToFloat", *operands))
    [actual] = session.run(None, {INPUT_NAME: inputs})
    np.testing.assert_array_equal(actual, inputs.astype(float) @ quantized.T.numpy())


@torch.no_grad()
def test_outlier_channels_in_float32_add_no_rounding_error():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(64, 32), torch.randn(1, 200, 64)

    def measure_error(inputs, outlier_count):
        graph, quantization = Graph(), Quantization({layer: inputs[0]}, 0, outlier_count)
        [(product, bias)] = add_int8_products(graph, INPUT_NAME, [layer], quantization)
        [actual] = graph.create_session(product).run(None, {INPUT_NAME: inputs.numpy()})
        return (torch.from_numpy(actual) + bias - layer(inputs)).norm()

    baseline_error = measure_error(inputs, 0)
    inputs[..., [3, 40]] *= 100
    assert measure_error(inputs, 0) > 5 * baseline_error
    assert measure_error(inputs, 2) < 1.1 * baseline_error


def test_dithered_weights_average_to_a_finer_step():
    weight = torch.randn(32, 64, generator=torch.Generator().manual_seed(0))
    copies, scales = zip(*(quantize_weight(weight, i) for i in range(DITHER_COUNT)), strict=True)
    errors = torch.stack(copies).float().mean(dim=0) - weight / scales[0][:, None]
    assert errors.abs().max() <= 0.5 / DITHER_COUNT + 1e-4
