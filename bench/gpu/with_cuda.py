"""PyTorch on CUDA. Its argument is how many times a timed call queues the work; with none it says if there is CUDA."""

import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parent.parent / "python"))
from serve import Server
from torch_operations import OPERATIONS, load


def batched(function, inputs, dtype):
    operands = [load(values, dtype).cuda() for values in inputs]

    def call():
        for _ in range(int(sys.argv[1])):
            result = function(*operands)
        torch.cuda.synchronize()
        return result

    return call


def product(work, inputs):
    return batched(torch.nn.functional.linear if work["operation"] == "linear" else torch.matmul, inputs, work["dtype"])


CALLS = {
    "conversion": lambda work, inputs: batched(lambda x: x.to(getattr(torch, work["to"])), inputs, work["from"]),
    "operation": lambda work, inputs: batched(OPERATIONS[work["operation"]], inputs, work["dtype"]),
    "product": product,
}

if len(sys.argv) == 1:
    sys.exit(not torch.cuda.is_available())
Server(lambda _: f"torch {torch.__version__}", CALLS, lambda result: result.float().cpu().numpy()).serve()
