"""wav2vec2's forward pass on transformers' weights, arranged for batches of short clips.

Only the large products are in the type asked for. The rest stays in float32: the samples, the
norms, the residual stream and the logits.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from backends.contract import Samples
from backends.layers.attention import additive, varying_lengths
from backends.layers.forced_choice import pad_clips
from backends.layers.kernels import Linear, pack_linears, uses_onednn


class Network:
    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        """Rebuilds a float32 model in place."""
        self.config, self.device, self.dtype = model.config, model.device, dtype
        self.encoder, self.head = model.wav2vec2.encoder, Linear.of(model.lm_head)
        for module in self.encoder.modules():
            if isinstance(module, nn.Linear):
                module.to(dtype)
        self.convolve = nn.Sequential(
            *(Convolution(layer, dtype) for layer in model.wav2vec2.feature_extractor.conv_layers)
        )
        projection = model.wav2vec2.feature_projection
        self.project = nn.Sequential(projection.layer_norm, Linear.of(projection.projection))
        self.positional = self.encoder.pos_conv_embed.conv
        kernel = self.positional.weight[:, :, None]
        self.kernel = kernel.to(dtype, memory_format=torch.channels_last)
        for layer in self.encoder.layers:
            layer.attention.k_proj = CentredKeys(layer.attention.k_proj.weight, None)
        if uses_onednn(self.kernel) and dtype != torch.float32:
            model.set_attn_implementation("eager")  # its products go to oneDNN, unlike SDPA's
        pack_linears(self.encoder)

    @varying_lengths()
    def __call__(self, clips: Sequence[Samples], is_frame: Tensor) -> Tensor:
        """Logits, (clips, frames, symbols). The stock encoder would wait to look at the mask."""
        encoder, norms_last = self.encoder, self.config.do_stable_layer_norm
        hidden = self.project(self._features(clips).float()).masked_fill(~is_frame[..., None], 0)
        hidden = hidden + self._positions(hidden)
        hidden = hidden if norms_last else encoder.layer_norm(hidden)
        mask = additive(is_frame[:, None, None], self.dtype)
        for layer in encoder.layers:
            hidden = layer(hidden, attention_mask=mask)
        return self.head(encoder.layer_norm(hidden) if norms_last else hidden)

    def _features(self, clips: Sequence[Samples]) -> Tensor:
        audio = pad_clips(clips, max(map(len, clips)), self.device)[..., None]
        if self.config.feat_extract_norm == "layer" and self.device.type != "cpu":
            return self.convolve(audio)
        # Group norm would average over the padding, and on a CPU one clip at a time is faster.
        alone = [self.convolve(audio[row, None, : len(clip)])[0] for row, clip in enumerate(clips)]
        return nn.utils.rnn.pad_sequence(alone, batch_first=True)

    def _positions(self, hidden: Tensor) -> Tensor:
        """As a picture one row high, since only pictures have a kernel for this layout."""
        conv, picture = self.positional, hidden.to(self.dtype).mT[:, :, None]
        padding = (0, *conv.padding)
        mixed = functional.conv2d(picture, self.kernel, padding=padding, groups=conv.groups)
        return functional.gelu(mixed[:, :, 0, : hidden.shape[1]].mT + conv.bias)


class Convolution(nn.Module):
    """A layer of the feature encoder as one product, on (clips, frames, channels)."""

    def __init__(self, layer: Any, dtype: torch.dtype) -> None:
        super().__init__()
        conv, self.norm, self.dtype = layer.conv, getattr(layer, "layer_norm", None), dtype
        self.window = *conv.kernel_size, *conv.stride
        if conv.in_channels > 1:  # bfloat16 would leave the samples eight bits
            layer.to(dtype)
        self.product = Linear(conv.weight.mT.flatten(1), conv.bias, gelu=self.norm is None)

    def forward(self, frames: Tensor) -> Tensor:
        frames = self.product(frames.unfold(1, *self.window).mT.flatten(2))
        if self.norm is None:
            return frames
        frames = self.norm(frames) if type(self.norm) is nn.LayerNorm else self.norm(frames.mT).mT
        return functional.gelu(frames.to(self.dtype))


class CentredKeys(Linear):
    """Attention ignores what a clip's keys share, but that can be so large that rounding it
    drowns the rest: it makes nine tenths of bfloat16's error in wav2vec2-base."""

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs - inputs[:, :1])
