"""A two-layer network in NumPy, with fastlin doing the products, the loss and their gradients."""

import numpy as np

import fastlin

HIDDEN, BATCH_ROWS, EPOCHS, RATE = 64, 32, 20, 0.2

data = fastlin.datasets.load("digits")
x_train, x_test = (np.float32(x / 16) for x in (data.x_train, data.x_test))
features, classes = x_train.shape[1], len(data.class_names)

rng = np.random.default_rng(0)
weight1 = rng.standard_normal((HIDDEN, features), np.float32) * (2 / features) ** 0.5
weight2 = np.zeros((classes, HIDDEN), np.float32)
bias1, bias2 = np.zeros(HIDDEN, np.float32), np.zeros(classes, np.float32)


def hidden_layer(x: np.ndarray) -> np.ndarray:
    return np.maximum(fastlin.linear(x, weight1, bias1), 0)


for _ in range(EPOCHS):
    for batch in np.array_split(rng.permutation(len(x_train)), len(x_train) // BATCH_ROWS):
        x = x_train[batch]
        hidden = hidden_layer(x)
        top = fastlin.linear_cross_entropy_grad(hidden, weight2, bias2, data.y_train[batch], input_grad=True)
        grad_hidden = top.grad_x * (hidden > 0)
        _, grad_weight1, grad_bias1 = fastlin.linear_backward(grad_hidden, x, weight1, input_grad=False)
        weight1 -= RATE * grad_weight1
        bias1 -= RATE * grad_bias1
        weight2 -= RATE * top.grad_weight
        bias2 -= RATE * top.grad_bias

predictions = fastlin.linear(hidden_layer(x_test), weight2, bias2).argmax(1)
print(f"test accuracy {np.mean(predictions == data.y_test):.3f}")
