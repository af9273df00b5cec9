"""The optimised backend for Canary-Qwen, without NeMo: a FastConformer in front of Qwen3."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from transformers import AutoTokenizer, ParakeetEncoder, Qwen3ForCausalLM

from dalt_backends.contract import Checkpoint, Options, Samples
from dalt_backends.layers.audio_prompt import AudioPrompt
from dalt_backends.layers.conformer import Conformer
from dalt_backends.layers.features import MelBank
from dalt_backends.layers.kernels import Linear
from dalt_backends.loading import load_model, load_part
from dalt_backends.models.canary_checkpoint import CanaryParts, read_parts

# Canary-Qwen's prompt is written out as NVIDIA's NeMo toolkit has it, because the chat template of
# its Qwen3 decoder would add a thinking block.
BEFORE_AUDIO = "<|im_start|>user\nTranscribe the following: "
AFTER_AUDIO = "<|im_end|>\n<|im_start|>assistant\n"


def load(checkpoint: Checkpoint, options: Options) -> "Canary":
    parts = read_parts(checkpoint)
    tensors = dict(parts.decoder)
    for layer, (down, up) in parts.adapters.items():
        # Merge each LoRA adapter in float32, so that its small update is not lost to rounding.
        weight = tensors[f"{layer}.weight"].float()
        tensors[f"{layer}.weight"] = weight.addmm(
            up.float(), down.float(), alpha=parts.adapter_scale
        )
    encoder = load_model(ParakeetEncoder, checkpoint, options, parts.encoder_config, parts.encoder)
    model = load_model(Qwen3ForCausalLM, checkpoint, options, parts.decoder_config, tensors)
    return Canary(encoder, model, load_part(AutoTokenizer, checkpoint), parts)


class Canary(AudioPrompt):
    def __init__(self, encoder: Any, model: Any, tokenizer: Any, parts: CanaryParts) -> None:
        before, after = tokenizer([BEFORE_AUDIO, AFTER_AUDIO], add_special_tokens=False).input_ids
        super().__init__(tokenizer, model.model, model.lm_head, (before, after))
        bank = MelBank(parts.filters.to(self.device), parts.window.to(self.device), parts.hop)
        self.encoder = Conformer(encoder, bank)
        weight, bias = (tensor.to(self.device, self.dtype) for tensor in parts.projection)
        self.projection = Linear(weight, bias)
        self.min_samples = self.encoder.min_samples

    def n_embeddings(self, n_samples: int) -> int:
        return self.encoder.n_outputs(n_samples)

    def embed(self, clips: Sequence[Samples]) -> Tensor:
        return self.projection(self.encoder(clips)[0])
