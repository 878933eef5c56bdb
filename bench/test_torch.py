"""Forward plus backward through PyTorch: its own functions against `fastlin.torch`.

Time one library per process (`-k theirs`, then `-k ours`), so that neither's threads slow the other.
"""

import importlib

import pytest

from fastlin._bench.cases import Case

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.benchmark(warmup=True, warmup_iterations=2)

MODULES = {"theirs": "torch.nn.functional", "ours": "fastlin.torch"}
OPTIMISERS = {"SGD": torch.optim.SGD, "Adam": torch.optim.Adam}
BATCH_ROWS = 256


@pytest.fixture(params=MODULES)
def library(request):
    return importlib.import_module(MODULES[request.param])


def tensors(case):
    return [torch.from_numpy(array).clone() for array in case.inputs()]  # cloning aligns them


def time_and_check(benchmark, library, loss_of, leaves):
    def forward_and_backward(functions):
        loss = loss_of(functions)
        return loss, *torch.autograd.grad(loss, leaves)

    results = benchmark(forward_and_backward, library)
    torch.testing.assert_close(results, forward_and_backward(torch.nn.functional))


@pytest.mark.parametrize("shape", [(50000, 3072, 10), (256, 3072, 10)], ids=str)
def test_linear_cross_entropy(benchmark, library, shape):
    case = Case("linear_cross_entropy_grad", *shape)
    benchmark.group = f"linear_cross_entropy {case.shape}"
    x, weight, bias, labels = tensors(case)
    leaves = weight.requires_grad_(), bias.requires_grad_()
    time_and_check(
        benchmark, library, lambda f: f.linear_cross_entropy(x, weight, labels, linear_bias=bias), leaves
    )


@pytest.mark.parametrize("shape", [(4096, 1000), (50000, 10), (256, 10)], ids=str)
def test_cross_entropy(benchmark, library, shape):
    case = Case("cross_entropy_grad", shape[0], 0, shape[1])
    benchmark.group = f"cross_entropy {case.shape}"
    logits, labels = tensors(case)
    time_and_check(benchmark, library, lambda f: f.cross_entropy(logits, labels), [logits.requires_grad_()])


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_an_epoch_of_training(benchmark, library, optimiser):
    case = Case("linear_cross_entropy_grad", 50000, 3072, 10)
    benchmark.group = f"epoch {case.shape}, {optimiser}, batches of {BATCH_ROWS}"
    x, *start, labels = tensors(case)

    def epoch(functions):
        weight, bias = (values.clone().requires_grad_() for values in start)
        steps = OPTIMISERS[optimiser]([weight, bias], lr=1e-3)
        for rows, targets in zip(x.split(BATCH_ROWS), labels.split(BATCH_ROWS), strict=True):
            steps.zero_grad()
            functions.linear_cross_entropy(rows, weight, targets, linear_bias=bias).backward()
            steps.step()
        return weight

    torch.testing.assert_close(benchmark(epoch, library), epoch(torch.nn.functional), rtol=0, atol=1e-4)
