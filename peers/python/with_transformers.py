import torch
from safetensors.torch import load_file
from torch_sentences import bert, pooled
from transformers import BertTokenizer
from wire import serve


@torch.inference_mode()
def vectors_of(model, folder, texts, most_tokens):
    tokenizer = BertTokenizer.from_pretrained(folder)
    order = torch.tensor([len(text) for text in texts]).argsort()
    parts = []
    for some in order.split(32):
        options = {"padding": True, "truncation": True, "max_length": most_tokens, "return_tensors": "pt"}
        batch = tokenizer([texts[at] for at in some], **options)
        parts.append(pooled(model, batch["input_ids"], batch["attention_mask"]))
    return torch.cat(parts)[order.argsort()]


def embed(folder, texts):
    return vectors_of(bert(folder), folder, texts, 256).numpy()


def classify(folder, checkpoint, texts, most_tokens):
    """Loads a checkpoint over the pretrained model. It says which tensors that changed, and each text's class."""
    tensors = {name: value for name, value in load_file(checkpoint).items() if not name.startswith("optimizer/")}
    weight, bias = tensors.pop("classifier.weight"), tensors.pop("classifier.bias")
    model = bert(folder)
    changed = [name for name, value in model.state_dict().items() if not value.equal(tensors.get(name, value))]
    unexpected = model.load_state_dict(tensors, strict=False).unexpected_keys
    logits = torch.nn.functional.linear(vectors_of(model, folder, texts, most_tokens), weight, bias)
    return {"changed": changed, "unexpected": unexpected, "classes": logits.argmax(1).tolist()}


torch.set_num_threads(1)
serve(embed, classify)
