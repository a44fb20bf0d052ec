"""PEFT's side of a fine-tuning row: the same rank, matrices, optimiser and clipping as `finetune` has by default."""

import json
import sys
import time
from pathlib import Path

import peft
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

task = json.loads(sys.argv[1])
tokenizer = AutoTokenizer.from_pretrained(task["model"])
texts = [json.loads(line)["text"] for line in Path(task["data"]).read_text().splitlines()]
ids = torch.tensor([[*tokenizer(text).input_ids, tokenizer.eos_token_id] for text in texts])

model = AutoModelForCausalLM.from_pretrained(task["model"], dtype=getattr(torch, task["dtype"]))
if task["recompute"]:
    model.gradient_checkpointing_enable()
config = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
# Factors in the model's dtype spare a conversion of every input.
model = peft.get_peft_model(model, config, autocast_adapter_dtype=False).train()
factors = [each for each in model.parameters() if each.requires_grad]
optimizer = torch.optim.AdamW(factors, 3e-4, weight_decay=0, fused=True)

times, losses = [], []
labels = ids[:, 1:].contiguous()
for _ in range(task["steps"]):
    start = time.perf_counter()
    optimizer.zero_grad()
    loss = model(ids[:, :-1], labels=labels, shift_labels=labels, use_cache=False).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(factors, 1)
    optimizer.step()
    losses.append(loss.item())
    times.append(1000 * (time.perf_counter() - start))
print(json.dumps({"times": times, "losses": losses, "version": f"peft {peft.__version__}"}))
