"""What the eager and the compiled PyTorch contenders share."""

import torch
from torch.nn import functional

OPERATIONS = {
    "add": torch.add,
    "sum": torch.sum,
    "softmax": lambda x: torch.softmax(x, -1),
    "layerNorm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
    "geluChain": lambda a, b: functional.gelu(a * b + a),
    "attention": lambda *inputs: functional.scaled_dot_product_attention(*inputs, is_causal=True),
    "transpose": lambda x: x.t().contiguous(),
}

INTO_OUT = {
    "add": lambda a, b, out: torch.add(a, b, out=out),
    "transpose": lambda x, out: out.copy_(x.t()),
}


def configure(threads):
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    return f"torch {torch.__version__} ({torch.backends.cpu.get_cpu_capability()})"


def load(values, dtype):
    return torch.from_numpy(values).to(getattr(torch, dtype), copy=True)


def values_of(result):
    return result.double().numpy()


def operation(work, inputs, transform=lambda function: function):
    operands = [load(values, work["dtype"]) for values in inputs]
    name, repeats = work["operation"], range(work["repeats"])
    if not work["allocates"]:
        operands.append(torch.zeros(OPERATIONS[name](*operands).shape, dtype=operands[0].dtype))
    function = transform((OPERATIONS if work["allocates"] else INTO_OUT)[name])

    def call():
        for _ in repeats:
            result = function(*operands)
        return result

    return call
