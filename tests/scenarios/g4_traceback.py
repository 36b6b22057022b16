import gc

import pytest
import torch
from gpu_props import FIXED, tensor


@pytest.fixture(autouse=True, scope="module")
def no_collection():
    """When the collector next runs is otherwise a matter of luck."""
    torch.cuda.init()
    gc.disable()
    yield
    gc.enable()


def test_wrong_answer():
    model = tensor(0.7)
    assert FIXED, len(model)


@pytest.mark.parametrize("case", range(3))
def test_victim(case):
    tensor(0.35)


def test_greedy_once_that_is_collected():
    gc.collect()
    weights = tensor(0.7)
    gradients = tensor(0.1 if FIXED else 0.4)
    assert len(weights) and len(gradients)
