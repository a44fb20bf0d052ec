"""Values and gradients of expressions, and the training of a small transformer block."""

import torch
from torch.nn import functional
from torch_arrays import to_numpy, to_torch

SCOPE = {"torch": torch, "F": functional, "attention": functional.scaled_dot_product_attention}


def run(expression, tensors):
    return eval(expression, {**SCOPE, **dict(zip("abcd", tensors, strict=False))})


def evaluate(expression, inputs):
    return to_numpy(run(expression, [to_torch(values) for values in inputs]))


def differentiate(expression, inputs, weights):
    """The value, and the gradients of its sum under the weights."""
    leaves = [to_torch(values).requires_grad_() for values in inputs]
    value = run(expression, leaves)
    gradients = torch.autograd.grad((value * to_torch(weights)).sum(), leaves, materialize_grads=True)
    return [to_numpy(each.detach()) for each in (value, *gradients)]


def train(parameters, tokens, targets, heads, steps, rate):
    """PyTorch's own encoder layer, loss and optimiser. The names of the parameters are the layer's."""
    parameters = {name: to_torch(values) for name, values in parameters.items()}
    embedding = parameters.pop("embedding").requires_grad_()
    hidden, width = parameters["linear1.weight"].shape
    layer = torch.nn.TransformerEncoderLayer(
        width, heads, hidden, 0, "gelu", batch_first=True, norm_first=True, dtype=embedding.dtype
    )
    layer.load_state_dict(parameters)
    named = {"embedding": embedding, **dict(layer.named_parameters())}
    optimiser = torch.optim.SGD(named.values(), rate, momentum=0.9)
    tokens, targets = to_torch(tokens).long(), to_torch(targets).long()
    mask = torch.nn.Transformer.generate_square_subsequent_mask(tokens.shape[1], dtype=embedding.dtype)

    history = []
    for _ in range(steps):
        optimiser.zero_grad()
        logits = layer(embedding[tokens], mask) @ embedding.T
        loss = functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
        loss.backward()
        gradients = {name: to_numpy(values.grad.clone()) for name, values in named.items()}
        history.append({"loss": to_numpy(loss.detach()), "gradients": gradients})
        optimiser.step()
    return history
