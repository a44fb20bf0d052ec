"""Training by PyTorch's own layers and optimisers, in float64."""

from collections import OrderedDict

import torch
from safetensors.torch import load_file
from torch import nn
from torch_arrays import to_numpy, to_torch
from torch_nets import with_weights


def tagger():
    return nn.Sequential(
        OrderedDict(
            words=nn.Embedding(11, 6),
            norm=nn.LayerNorm(6),
            conv=nn.Conv2d(2, 4, (3, 2), 1, (1, 0), groups=2, bias=False),
            bn=nn.BatchNorm2d(4),
            act=nn.GELU(),
            pool=nn.AvgPool2d(2, 1),
            flat=nn.Flatten(),
            rms=nn.RMSNorm(32, 1e-5),
            out=nn.Linear(32, 5),
        )
    )


def train_net(name, weights, batches, optimizer, options, clip):
    """The loss and gradient norm of each step, and the last state."""
    weights = {key: to_torch(values) for key, values in weights.items()}
    net = tagger() if name == "tagger" else with_weights(name, weights)
    net.double().load_state_dict(weights, strict=False)
    optimizer = getattr(torch.optim, optimizer)(net.parameters(), **options)
    steps = []
    for batch in batches:
        data, label = to_torch(batch["data"]), to_torch(batch["label"]).long()
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(net(data if name == "tagger" else data.double()), label)
        loss.backward()
        steps.append([loss.item(), nn.utils.clip_grad_norm_(net.parameters(), clip).item()])
        optimizer.step()
    return steps, {key: to_numpy(values.contiguous()) for key, values in net.state_dict().items()}


def run_checkpoint(path, data):
    """What the tagger gives with the weights of a checkpoint."""
    net = tagger().eval()
    net.load_state_dict({key: values for key, values in load_file(path).items() if not key.startswith("optimizer/")})
    return to_numpy(net(to_torch(data)).detach())


def caffe_node(name, data, label):
    """The loss of one of Caffe's nodes, from PyTorch's own operations, and its gradient."""
    functional, x, y = nn.functional, to_torch(data).double().requires_grad_(), to_torch(label).double()
    if name == "across channels":
        loss = functional.mse_loss(functional.local_response_norm(x, 5, 0.8, 0.6, 2), y, reduction="sum") / 2 / len(x)
    elif name == "within a channel":
        out = x / (1 + 0.8 * functional.avg_pool2d(x * x, 3, 1, 1)) ** 0.6
        loss = functional.mse_loss(out, y, reduction="sum") / 2 / len(x)
    elif name.endswith("contrastive"):
        distances, signs = functional.pairwise_distance(*x.chunk(2, 1), eps=0), 2 * y - 1
        if name == "contrastive":
            loss = functional.hinge_embedding_loss(distances, signs, 2.5, reduction="none").square().mean() / 2
        else:
            loss = functional.hinge_embedding_loss(distances.square(), signs, 6) / 2
    elif name == "sigmoid":
        loss = functional.binary_cross_entropy_with_logits(x, y, reduction="sum") / len(x)
    else:
        loss = functional.binary_cross_entropy_with_logits(x[y >= 0], y[y >= 0])
    loss.backward()
    return to_numpy(loss.detach().float()), to_numpy(x.grad.float())
