"""Models as sentence-transformers and transformers run them, and small random ones as those save them."""

import json
import logging
import runpy
import sys
from pathlib import Path

import torch

# transformers would import torchao, which is here for other tests and takes seconds.
sys.modules["torchao"] = None
import transformers  # noqa: E402
from sentence_transformers import CrossEncoder, SentenceTransformer  # noqa: E402
from sentence_transformers.sentence_transformer import modules  # noqa: E402
from transformers.convert_slow_tokenizer import generate_merges  # noqa: E402
from wire import serve  # noqa: E402

transformers.utils.logging.disable_progress_bar()
transformers.utils.logging.set_verbosity_error()
logging.disable(logging.WARNING)
IN_FLOAT32 = {"model_kwargs": {"dtype": torch.float32}}


def embed(name, texts, prompt_name=None):
    return SentenceTransformer(name, **IN_FLOAT32).encode(texts, prompt_name=prompt_name, batch_size=4)


def score(name, query, passages, most_tokens):
    model = CrossEncoder(name, max_length=most_tokens, **IN_FLOAT32)
    return model.predict([(query, passage) for passage in passages], activation_fn=torch.nn.Identity(), batch_size=4)


def tokenize(name, texts):
    return transformers.AutoTokenizer.from_pretrained(name)(texts)["input_ids"]


@torch.inference_mode()
def generate(name, prompt, count):
    """The prompt's ids and logits, and the greedy tokens after it, with their text."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    if isinstance(prompt, str):
        ids = tokenizer(prompt)["input_ids"]
    else:
        ids = tokenizer.apply_chat_template(prompt, add_generation_prompt=True, return_dict=True)["input_ids"]
    given = torch.tensor([ids])
    whole = model.generate(given, attention_mask=torch.ones_like(given), do_sample=False, max_new_tokens=count)
    new = [each for each in whole[0, len(ids) :].tolist() if each != tokenizer.eos_token_id]
    text = tokenizer.decode(new, clean_up_tokenization_spaces=False)
    return {"ids": ids, "logits": model(given).logits[0, -8:].numpy(), "tokens": new, "text": text}


def shaken(model):
    """A new model's norms are all 1 and its biases 0, which would hide a mix-up among them."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return model


def save_random(folder, class_name, tokenizer_name, settings, shard_size="1GB"):
    torch.manual_seed(1)
    # transformers splits a Qwen 2's text in that model's own way, whatever its files say.
    reader = transformers.Qwen2Tokenizer if "Qwen" in class_name else transformers.AutoTokenizer
    tokenizer = reader.from_pretrained(tokenizer_name)
    kind = getattr(transformers, class_name)
    model = shaken(kind(kind.config_class(vocab_size=len(tokenizer), **settings)))
    model.save_pretrained(folder, max_shard_size=shard_size)
    tokenizer.save_pretrained(folder)


def save_sentencepiece(folder, tokens, scores):
    """Llama 2's tokenizer, as transformers makes it of SentencePiece's tokens and scores."""
    vocabulary = {token: at for at, token in enumerate(tokens)}
    merges = generate_merges(vocabulary, list(zip(tokens, scores, strict=True)))
    transformers.LlamaTokenizer(vocab=vocabulary, merges=merges, add_bos_token=True).save_pretrained(folder)


def save_sentence_model(folder, encoder, modes, include_prompt):
    first = modules.Transformer(encoder, max_seq_length=40)
    pooling = modules.Pooling(first.get_embedding_dimension(), modes, include_prompt=include_prompt)
    rest = [modules.Dense(pooling.get_embedding_dimension(), 24), modules.LayerNorm(24), modules.Normalize()]
    prompts = {"query": "Find this: ", "document": "Text: "}
    parts = [first, pooling, *map(shaken, rest)]
    SentenceTransformer(modules=parts, prompts=prompts, default_prompt_name="document").save(folder)
    # As published models have it. Saving would lose it.
    path = Path(folder, "sentence_bert_config.json")
    path.write_text(json.dumps({**json.loads(path.read_text()), "do_lower_case": True}))


def convert_to_gguf(source, folder, output, kind):
    """Runs llama.cpp's own converter here, which saves importing PyTorch again."""
    sys.argv = ["convert_hf_to_gguf.py", folder, "--outfile", output, "--outtype", kind]
    sys.path.insert(0, source)
    from conversion.gpt2 import GPT2Model
    from conversion.qwen import Qwen2Model

    # It knows a tokenizer by the ids of a text, and a random Qwen has another model's vocabulary.
    Qwen2Model.get_vocab_base_pre = lambda *_: "qwen2"
    # It fails on the attention masks that the published GPT-2 stores.
    GPT2Model.filter_tensors = staticmethod(lambda item: None if item[0].endswith(".attn.bias") else item)
    runpy.run_path(f"{source}/convert_hf_to_gguf.py", run_name="__main__")


torch.set_num_threads(1)
serve(embed, score, tokenize, generate, save_random, save_sentencepiece, save_sentence_model, convert_to_gguf)
