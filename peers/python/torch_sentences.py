"""Sentence embeddings as sentence-transformers makes them, from transformers' BERT."""

import sys

import torch

# transformers would import torchao, which is here for other tests and takes seconds.
sys.modules["torchao"] = None
from transformers import BertModel  # noqa: E402
from transformers.utils import logging  # noqa: E402

logging.disable_progress_bar()


def bert(model, dtype=torch.float32):
    return BertModel.from_pretrained(model, dtype=dtype).eval()


def pooled(model, ids, mask):
    hidden = model(input_ids=ids, attention_mask=mask).last_hidden_state.float()
    return torch.nn.functional.normalize((hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))
