"""Fits a small network to a curve, and fails unless the loss falls tenfold."""

import torch

torch.manual_seed(0)
x = torch.linspace(-2, 2, 128).unsqueeze(1)
y = torch.sin(2 * x)
model = torch.nn.Sequential(torch.nn.Linear(1, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
losses: list[float] = []
for _ in range(300):
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(f"Torch {torch.__version__}: the loss went from {losses[0]:.4f} to {losses[-1]:.4f}")
if not losses[-1] < losses[0] / 10:
    raise SystemExit("the model did not learn")
