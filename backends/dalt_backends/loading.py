"""Loading with transformers. A checkpoint is used exactly as it was saved, or it is refused."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from dalt_backends.contract import Checkpoint, Options
from dalt_backends.errors import BackendError
from dalt_backends.hardware import is_out_of_memory

# Inference never reads the tensors that only training uses, so a checkpoint may have or lack them.
TRAINING_ONLY = ("masked_spec_embed", "num_batches_tracked")
# Our scores equal the study's beam search only if a model generates without length or repetition
# penalties.
NEUTRAL_GENERATION = {
    "length_penalty": 1.0,
    "repetition_penalty": 1.0,
    "encoder_repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
}


def load_model(
    model_class: Any,
    checkpoint: Checkpoint,
    options: Options,
    config: Any = None,
    tensors: dict[str, torch.Tensor] | None = None,
) -> Any:
    """Load a transformers model onto the device, ready for inference.

    `config` and `tensors` are for Canary-Qwen, whose parts are loaded from one NeMo checkpoint.
    """
    if checkpoint.is_optimised:
        check_generation_config(checkpoint)
    with reading(checkpoint):
        model, report = model_class.from_pretrained(
            checkpoint.folder if tensors is None else None,
            config=config,
            state_dict=tensors,
            dtype=getattr(torch, options.dtype),
            device_map=None if options.device == "cpu" else options.device,
            attn_implementation="sdpa" if checkpoint.is_optimised else None,
            output_loading_info=True,
            trust_remote_code=False,
            # On a GPU, transformers would otherwise download kernel code from Hugging Face.
            use_kernels=False,
        )
    check_tensors(checkpoint, report["missing_keys"], report["unexpected_keys"])
    return model.eval().requires_grad_(False)


def load_part(part_class: Any, checkpoint: Checkpoint, **settings: Any) -> Any:
    """Load a checkpoint's tokenizer, feature extractor or processor."""
    with reading(checkpoint):
        return part_class.from_pretrained(
            checkpoint.text_folder, trust_remote_code=False, **settings
        )


def token_ids(checkpoint: Checkpoint, tokenizer: Any, tokens: Sequence[str]) -> list[int]:
    vocabulary = tokenizer.get_vocab()
    if unknown := [token for token in tokens if token not in vocabulary]:
        raise BackendError(f"{checkpoint.name} has no token {unknown[0]}. Leave it out.")
    return [vocabulary[token] for token in tokens]


def check_settings(checkpoint: Checkpoint, found: dict[str, Any], built_in: dict[str, Any]) -> None:
    """Refuse a checkpoint whose settings differ from the values that our backend assumes."""
    for name, value in built_in.items():
        if found.get(name, value) != value:
            raise BackendError(
                f"{checkpoint.name} sets {name} to {found[name]!r}, and only {value!r} is "
                "supported. Leave it out."
            )


def check_tensors(
    checkpoint: Checkpoint, missing: Iterable[str], unexpected: Iterable[str]
) -> None:
    for fault, names in (("lacks", missing), ("has unexpected", unexpected)):
        if wrong := sorted(name for name in names if not name.endswith(TRAINING_ONLY)):
            raise BackendError(
                f"{checkpoint.name} {fault} tensors ({len(wrong)}: {', '.join(wrong[:3])}), so its "
                "answers would be wrong. Use a whole checkpoint, trained for speech recognition."
            )


def check_generation_config(checkpoint: Checkpoint) -> None:
    # Older checkpoints keep their generation settings in config.json.
    settings = checkpoint.read_json("generation_config.json") or checkpoint.read_json("config.json")
    for name, neutral in NEUTRAL_GENERATION.items():
        if settings.get(name) not in (None, neutral):
            raise BackendError(
                f"{checkpoint.name} sets {name} to {settings[name]} for generation, which forced "
                "choice does not reproduce. Remove it from a copy's generation_config.json."
            )


@contextmanager
def reading(checkpoint: Checkpoint) -> Iterator[None]:
    """While a model's files are read, keep transformers quiet and explain any error to the user."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except BackendError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        cause = str(error).strip().partition("\n")[0]
        raise BackendError(
            f"{checkpoint.name} could not be loaded from {checkpoint.folder} ({cause}). "
            "If a file is damaged, delete it and download or save the model again."
        ) from error
