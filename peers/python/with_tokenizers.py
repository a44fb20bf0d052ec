"""The words that Hugging Face's Rust tokenizers hand to a model."""

import json

from tokenizers import Tokenizer
from wire import serve

NO_MODEL = {"type": "WordLevel", "vocab": {}, "unk_token": ""}


def words(definition, texts):
    tokenizer = Tokenizer.from_str(json.dumps({**definition, "model": NO_MODEL}))
    normalize, split = tokenizer.normalizer.normalize_str, tokenizer.pre_tokenizer.pre_tokenize_str
    return [" ".join(word for word, _ in split(normalize(text))) for text in texts]


serve(words)
