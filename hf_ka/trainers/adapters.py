"""LoRA adapters, through which a run's stages may train."""

import copy
from typing import TYPE_CHECKING

from transformers import PreTrainedModel

from hf_ka.errors import HfKaError, first_line

if TYPE_CHECKING:
    from peft import PeftConfig


def with_adapters(model: PreTrainedModel, lora: "int | PeftConfig") -> PreTrainedModel:
    try:
        from peft import LoraConfig, get_peft_model
    except ImportError as error:
        raise HfKaError("LoRA needs peft. Run: pip install peft") from error

    if isinstance(lora, int):
        config = LoraConfig(task_type="SEQ_2_SEQ_LM", r=lora, lora_alpha=2 * lora, target_modules="all-linear")
    else:
        config = copy.deepcopy(lora)
    config.inference_mode = False
    config.base_model_name_or_path = None
    try:
        return get_peft_model(model, config)
    except ImportError as error:  # peft refuses old versions of packages that it can work with, such as Colab's torchao
        raise HfKaError(f"LoRA cannot start. Upgrade or uninstall what peft names: {first_line(error)}") from error
