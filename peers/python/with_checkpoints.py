"""Loads the folders that `convert` writes, and has other tools write theirs."""

import json
import logging
import os
import sys
from pathlib import Path

os.environ["TORCHDYNAMO_DISABLE"] = os.environ["TQDM_DISABLE"] = "1"
# transformers would import torchao, which is here for other tests and takes seconds, and kernels, which asks the hub.
sys.modules["torchao"] = sys.modules["kernels"] = None
import torch  # noqa: E402
import transformers  # noqa: E402
from packed_checkpoints import save_packed  # noqa: E402
from wire import serve  # noqa: E402

transformers.utils.logging.disable_progress_bar()
transformers.utils.logging.set_verbosity_error()
logging.disable(logging.WARNING)


def save_random(folder, class_name, settings, dtype):
    torch.manual_seed(1)
    kind = getattr(transformers, class_name)
    model = kind(kind.config_class(**settings))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    model.to(getattr(torch, dtype)).save_pretrained(folder)


@torch.no_grad()
def run(folder, class_name, ids):
    """What loading found amiss, and the first output."""
    kind = getattr(transformers, class_name)
    model, found = kind.from_pretrained(folder, dtype=torch.float32, use_kernels=False, output_loading_info=True)
    amiss = sorted(str(each) for listed in found.values() for each in listed)
    is_quantized = "quantization_config" in json.loads(Path(folder, "config.json").read_text())
    return {"amiss": amiss, "isQuantized": is_quantized, "output": model(torch.tensor([ids]))[0][0].numpy()}


torch.set_num_threads(1)
serve(save_random, run, save_packed)
