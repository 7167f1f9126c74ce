"""Trains a small network with PyTorch, from a data loader that has a worker process."""
import torch

torch.manual_seed(1)
network = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
optimiser = torch.optim.Adam(network.parameters())
for batch in torch.utils.data.DataLoader(torch.randn(640, 16), batch_size=32, num_workers=1,
                                         multiprocessing_context="fork"):
    optimiser.zero_grad()
    loss = network(batch).square().mean()
    loss.backward()
    optimiser.step()
print(round(loss.item(), 5))
