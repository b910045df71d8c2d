"""Linear layers on oneDNN, which is faster than torch's default on processors with AVX-512."""

from typing import Any

import torch


def is_onednn_faster(device: torch.device) -> bool:
    """Return whether oneDNN's linear layers outperform torch's own on `device`."""
    has_avx512 = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_f", False)
    return has_avx512 and torch.backends.mkldnn.is_available()


def _apply_linear(
    inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None, gelu: bool = False
) -> torch.Tensor:
    """Return inputs @ weight.T + bias, with a fused GELU if `gelu` is true."""
    # The tanh approximation is faster, and its error is below the rounding error of bfloat16.
    gelu_algorithm = "tanh" if weight.dtype == torch.bfloat16 else "none"
    activation, algorithm = ("gelu", gelu_algorithm) if gelu else ("none", "")
    return torch.ops.mkldnn._linear_pointwise(
        inputs.contiguous(), weight, bias, activation, [], algorithm
    )


class PrepackedLinear(torch.nn.Module):
    """An inference-only copy of `layer`, with its weight reordered for oneDNN in advance."""

    def __init__(self, layer: torch.nn.Linear, dtype: torch.dtype, gelu: bool = False) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach().to(dtype), 1024)
        self.bias = None if layer.bias is None else layer.bias.detach().to(dtype)
        self.gelu = gelu

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return _apply_linear(inputs.to(self.weight.dtype), self.weight, self.bias, self.gelu)


class _LinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, weight: torch.Tensor, bias: torch.Tensor | None, inputs: torch.Tensor
    ) -> torch.Tensor:
        ctx.save_for_backward(weight, inputs)
        return _apply_linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        weight, inputs = ctx.saved_tensors
        needs_weight, needs_bias, needs_inputs = ctx.needs_input_grad
        rows, inputs = gradient.reshape(-1, weight.shape[0]), inputs.reshape(-1, weight.shape[1])
        return (
            _apply_linear(rows.T, inputs.contiguous().T) if needs_weight else None,
            rows.sum(dim=0) if needs_bias else None,
            _apply_linear(gradient, weight.T) if needs_inputs else None,
        )


class OneDNNLinear(torch.nn.Linear):
    """A linear layer whose float32 forward and backward passes on the CPU use oneDNN."""

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        is_float32 = inputs.dtype == self.weight.dtype == torch.float32
        is_supported = inputs.is_cpu and inputs.numel() > 0  # oneDNN rejects a sum over no rows.
        if is_supported and is_float32 and not torch.is_autocast_enabled("cpu"):
            return _LinearFunction.apply(self.weight, self.bias, inputs)
        return super().forward(inputs)


def use_fast_linear_layers(model: torch.nn.Module) -> None:
    """Make the plain linear layers of `model` `OneDNNLinear` in place, where that is faster.

    Parameters, hooks and state-dict keys are unchanged, so optimisers and saving are unaffected.
    """
    for layer in model.modules():
        if type(layer) is torch.nn.Linear and is_onednn_faster(layer.weight.device):
            layer.__class__ = OneDNNLinear
