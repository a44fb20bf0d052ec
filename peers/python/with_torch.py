import torch
from torch_arrays import to_numpy, to_torch
from torch_autograd import differentiate, evaluate, train
from torch_trainers import caffe_node, run_checkpoint, train_net
from wire import serve, with_canonical_nan

OPERATIONS = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "matmul": torch.matmul,
    "linear": torch.nn.functional.linear,
}


def cast(values, dtype):
    return with_canonical_nan(to_numpy(to_torch(values).to(getattr(torch, dtype))))


def call(name, *operands):
    return with_canonical_nan(to_numpy(OPERATIONS[name](*map(to_torch, operands))))


def call_in(dtype, name, *operands):
    """The same, with PyTorch widening the operands first."""
    return to_numpy(OPERATIONS[name](*(to_torch(operand).to(getattr(torch, dtype)) for operand in operands)))


# On such small work, more threads only spin.
torch.set_num_threads(1)
serve(cast, call, call_in, evaluate, differentiate, train, train_net, run_checkpoint, caffe_node)
