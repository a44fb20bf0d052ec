"""LoRA as Hugging Face's PEFT has it."""

import logging
import sys

import torch

# transformers would import torchao, which is here for other tests and takes seconds.
sys.modules["torchao"] = None
import peft  # noqa: E402
import transformers  # noqa: E402
from wire import serve  # noqa: E402

transformers.utils.logging.disable_progress_bar()
transformers.utils.logging.set_verbosity_error()
logging.disable(logging.WARNING)


def load(name):
    is_encoder = transformers.AutoConfig.from_pretrained(name).model_type in ("bert", "distilbert", "mpnet")
    kind = transformers.AutoModel if is_encoder else transformers.AutoModelForCausalLM
    return kind.from_pretrained(name, dtype=torch.float32)


def adapted(name, adapter, is_trainable=False):
    """Any key that is missing or unexpected is an error."""
    model = peft.PeftModel(load(name), peft.LoraConfig.from_pretrained(adapter))
    result = model.load_adapter(adapter, "default", is_trainable=is_trainable)
    assert not result.unexpected_keys and not result.missing_keys, result
    for key, parameter in model.named_parameters():
        parameter.requires_grad_(is_trainable and "lora_" in key)
    # Without dropout.
    return model.eval()


def save_random(folder, class_name, tokenizer_name, settings):
    torch.manual_seed(1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_name)
    kind = getattr(transformers, class_name)
    kind(kind.config_class(vocab_size=len(tokenizer), initializer_range=0.1, **settings)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def save_adapter(name, folder, settings):
    """Both of each pair of factors are random."""
    torch.manual_seed(2)
    config = peft.LoraConfig(**{"target_modules": "all-linear", "init_lora_weights": False, **settings})
    peft.get_peft_model(load(name), config).save_pretrained(folder)


def marked(tokenizer, record):
    """A record's ids, and its labels."""
    if "text" in record:
        ids = [*tokenizer(record["text"]).input_ids, tokenizer.eos_token_id]
        return ids, ids

    def ids_of(count, asks):
        return tokenizer.apply_chat_template(record["messages"][:count], add_generation_prompt=asks)["input_ids"]

    ids = ids_of(None, False)
    labels = [-100] * len(ids)
    for at, message in enumerate(record["messages"]):
        if message["role"] == "assistant":
            reply = slice(len(ids_of(at, True)), len(ids_of(at + 1, False)))
            labels[reply] = ids[reply]
    return ids, labels


def loss_of(model, tokenizer, records):
    if "query" in records[0]:

        def vectors(key):
            batch = tokenizer([record[key] for record in records], padding=True, return_tensors="pt")
            sums = (model(**batch).last_hidden_state * batch.attention_mask[..., None]).sum(1)
            return torch.nn.functional.normalize(sums)

        scores = 20 * vectors("query") @ vectors("positive").T
        return torch.nn.functional.cross_entropy(scores, torch.arange(len(records)))
    rows = [marked(tokenizer, record) for record in records]
    ids, labels = (
        torch.nn.utils.rnn.pad_sequence([torch.tensor(row[side]) for row in rows], True, filler)
        for side, filler in enumerate([0, -100])
    )
    return model(input_ids=ids, labels=labels).loss


def train(name, adapter, records, steps, rate):
    """The loss of each step on all the records, and that after the last."""
    model, tokenizer = adapted(name, adapter, True), transformers.AutoTokenizer.from_pretrained(name)
    factors = [each for each in model.parameters() if each.requires_grad]
    optimizer = torch.optim.AdamW(factors, rate, weight_decay=0)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 0, steps)
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = loss_of(model, tokenizer, records)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(factors, 1)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return [*losses, loss_of(model, tokenizer, records).item()]


@torch.inference_mode()
def measure(name, adapter, records):
    model = adapted(name, adapter) if adapter else load(name)
    return loss_of(model, transformers.AutoTokenizer.from_pretrained(name), records).item()


torch.set_num_threads(1)
serve(save_random, save_adapter, train, measure)
