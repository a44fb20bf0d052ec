"""PyTorch's side of an embedding row. Its twin, contenders/embedding.ts, describes the requests."""

import sys
from pathlib import Path

import torch
import transformers
from serve import Server, answer

sys.path.append(str(Path(__file__).parents[2] / "peers" / "python"))
from torch_sentences import bert, pooled  # noqa: E402

timer = Server(None, None, None)


def prepare(task):
    torch.set_num_threads(task["threads"])
    model, ids = bert(task["model"], getattr(torch, task["precision"])), torch.tensor(task["ids"])
    mask = torch.ones_like(ids)
    timer.call = torch.inference_mode()(lambda: pooled(model, ids, mask))
    version = f"transformers {transformers.__version__}"
    return {"firstMs": timer.timed(), "version": version, "vectors": timer.result.tolist()}


answer(prepare=prepare, time=timer.time)
