"""Train a small layer with 4-bit weights under torch.compile, with and without a rotation.

The same rotation is applied to the inputs and to the weights, which leaves their product unchanged.
It spreads the weights' outliers, so they lose less to rounding. Needs PyTorch.
"""

import torch
from torch import Tensor, nn

import fastkern.torch as fkt

WIDTH, OUTPUTS, BATCH, STEPS = 96, 16, 256, 300


class QuantisedLinear(nn.Module):
    def __init__(self, rotates: bool) -> None:
        super().__init__()
        self.weight, self.rotates = nn.Parameter(torch.zeros(OUTPUTS, WIDTH)), rotates
        self.register_buffer("signs", torch.randn(WIDTH).sign())

    def rotated(self, rows: Tensor) -> Tensor:
        return fkt.fwht(rows, norm="ortho", signs=self.signs) if self.rotates else rows

    def forward(self, x: Tensor) -> Tensor:
        weight = self.rotated(self.weight)
        rounded = fkt.dequantize(fkt.quantize(weight, "int4", block=WIDTH))
        # Rounding has no useful gradient, so the backward pass treats it as the identity.
        return self.rotated(x) @ (weight + (rounded - weight).detach()).T


def train(layer: QuantisedLinear, teacher: Tensor) -> float:
    """Returns the last step's squared error, relative to the targets' mean square."""
    optimiser = torch.optim.SGD(layer.parameters(), lr=0.5)
    compiled = torch.compile(layer, fullgraph=True)
    for _ in range(STEPS):
        x = torch.randn(BATCH, WIDTH, device=teacher.device)
        targets = x @ teacher.T
        loss = nn.functional.mse_loss(compiled(x), targets)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return float(loss.detach() / targets.square().mean())


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    teacher = torch.randn(OUTPUTS, WIDTH, device=device)
    teacher[:, 0] *= 20  # One column of outliers makes the steps of every row coarse.
    for name, rotates in (("plain", False), ("rotated", True)):
        print(f"{name:8} relative error {train(QuantisedLinear(rotates).to(device), teacher):.4f}")


if __name__ == "__main__":
    main()
