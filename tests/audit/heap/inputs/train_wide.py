"""Trains a wide network with PyTorch, on data that two worker processes share with it."""
import torch

torch.manual_seed(1)
data = torch.randn(16384, 2048)
network = torch.nn.Sequential(torch.nn.Linear(2048, 4096), torch.nn.ReLU(),
                              torch.nn.Linear(4096, 1))
optimiser = torch.optim.Adam(network.parameters())
loader = torch.utils.data.DataLoader(data, batch_size=256, num_workers=2,
                                     multiprocessing_context="fork")
for _, batch in zip(range(12), loader):
    optimiser.zero_grad()
    loss = network(batch).square().mean()
    loss.backward()
    optimiser.step()
