"""The published method for Canary-Qwen, as NeMo runs it, with the LoRA adapters left unmerged."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import AutoTokenizer, BatchFeature, ParakeetEncoder, Qwen3ForCausalLM

from dalt_backends.contract import Checkpoint, Options, Samples
from dalt_backends.loading import load_model, load_part
from dalt_backends.models.canary_checkpoint import read_parts
from dalt_backends.reference import nemo_mel
from dalt_backends.reference.beam_search import BeamSearch

PLACEHOLDER = "<|audioplaceholder|>"
PROMPT = (
    f"<|im_start|>user\nTranscribe the following: {PLACEHOLDER}<|im_end|>\n<|im_start|>assistant\n"
)


class CanarySearch(BeamSearch):
    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        parts = read_parts(checkpoint)
        self.encoder = load_model(
            ParakeetEncoder, checkpoint, options, parts.encoder_config, parts.encoder
        )
        self.model = load_model(
            Qwen3ForCausalLM, checkpoint, options, parts.decoder_config, parts.decoder
        )
        device, dtype = self.model.device, self.model.dtype
        self.filters, self.window, self.hop = parts.filters.numpy(), parts.window.numpy(), parts.hop
        self.weight, self.bias = (tensor.to(device, dtype) for tensor in parts.projection)
        for layer, pair in parts.adapters.items():
            down, up = (tensor.to(device, dtype) for tensor in pair)
            adapter = partial(_adapt, down, up, parts.adapter_scale)
            self.model.get_submodule(layer).register_forward_hook(adapter)
        super().__init__(load_part(AutoTokenizer, checkpoint))
        self.tokenizer.add_tokens(PLACEHOLDER, special_tokens=True)
        self.model.generation_config.pad_token_id = self.tokenizer.pad_token_id

    def inputs(self, samples: Samples) -> dict[str, Any]:
        features = nemo_mel.features(samples, self.filters, self.window, self.hop)
        encoded = self.encoder(**BatchFeature(features).to(self.model.device, self.model.dtype))
        audio = encoded.last_hidden_state[encoded.attention_mask.bool()] @ self.weight.T + self.bias
        prompt = self.tokenizer.encode(PROMPT, add_special_tokens=False)
        at = prompt.index(self.tokenizer.convert_tokens_to_ids(PLACEHOLDER))
        text = torch.tensor(prompt[:at] + prompt[at + 1 :], device=self.model.device)
        text = self.model.get_input_embeddings()(text)
        embeddings = torch.cat([text[:at], audio, text[at:]])[None]
        mask = torch.ones_like(embeddings[..., 0], dtype=torch.long)
        return {"inputs_embeds": embeddings, "attention_mask": mask}


def _adapt(down: Tensor, up: Tensor, scale: float, _: Any, inputs: Any, output: Tensor) -> Tensor:
    """A forward hook that adds a LoRA adapter's update to a linear layer's output."""
    return output + scale * (inputs[0] @ down.T @ up.T)


load = CanarySearch
