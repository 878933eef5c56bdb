"""A linear probe in PyTorch: a classifier trained on the features of a frozen network."""

import torch

import fastlin
import fastlin.torch as functional  # in place of torch.nn.functional

FEATURES, BATCH_ROWS, EPOCHS = 512, 128, 30

torch.manual_seed(0)
data = fastlin.datasets.load("digits")
# Random weights stand in for a pretrained network.
backbone = torch.nn.Sequential(torch.nn.Linear(data.x_train.shape[1], FEATURES), torch.nn.ReLU())
with torch.no_grad():
    train, test = (backbone(torch.tensor(x / 16, dtype=torch.float32)) for x in (data.x_train, data.x_test))
labels = torch.tensor(data.y_train, dtype=torch.int64)

probe = torch.nn.Linear(FEATURES, len(data.class_names))
optimiser = torch.optim.Adam(probe.parameters(), lr=0.01)
for _ in range(EPOCHS):
    for batch in torch.randperm(len(train)).split(BATCH_ROWS):
        optimiser.zero_grad()
        loss = functional.linear_cross_entropy(
            train[batch], probe.weight, labels[batch], linear_bias=probe.bias
        )
        loss.backward()
        optimiser.step()

with torch.no_grad():
    predictions = functional.linear(test, probe.weight, probe.bias).argmax(1).numpy()
print(f"test accuracy {(predictions == data.y_test).mean():.3f}")
