"""The Muon optimiser, in a precision that is fast on the device."""

import torch
from torch import Tensor

from tfpnp.hardware import convolution_dtype


class Muon(torch.optim.Muon):
    """torch's Muon with Nesterov momentum, and steps as large as AdamW's.

    torch orthogonalises in bfloat16 everywhere. A CPU without instructions for that takes longer over it than over
    the network's own forward and backward pass.
    """

    def __init__(self, matrices: list[Tensor], learning_rate: float, weight_decay: float) -> None:
        super().__init__(matrices, learning_rate, weight_decay, adjust_lr_fn="match_rms_adamw")

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - group["momentum"])
            direction = self._orthogonalised(matrix.grad.lerp(momentum, group["momentum"]))
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(direction, alpha=0.2 * max(matrix.shape) ** 0.5 * group["lr"])

    def _orthogonalised(self, matrix: Tensor) -> Tensor:
        """Newton–Schulz iterations, which bring every singular value near 1."""
        if len(matrix) > matrix.shape[1]:
            return self._orthogonalised(matrix.T).T
        a, b, c = self.defaults["ns_coefficients"]
        matrix = (matrix / matrix.norm().clamp_min(self.defaults["eps"])).to(convolution_dtype(matrix.device))
        for _ in range(self.defaults["ns_steps"]):
            gram = matrix @ matrix.T
            matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
        return matrix
