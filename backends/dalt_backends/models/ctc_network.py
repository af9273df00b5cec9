"""wav2vec2's forward pass on transformers' weights, arranged for batches of short clips.

Only the large products are in the type asked for. The rest stays in float32: the samples, the
norms, the residual stream and the logits.
"""

from collections.abc import Sequence
from itertools import batched
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dalt_backends.contract import Samples
from dalt_backends.layers.attention import additive, varying_lengths
from dalt_backends.layers.forced_choice import pad_clips
from dalt_backends.layers.kernels import Linear, pack_linears, uses_onednn

# Three quarters of the convolutions' work. In bfloat16 the others would add error and save little.
LARGE_CONVOLUTIONS = slice(1, 3)


class Network:
    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        """Rebuilds a float32 model in place."""
        self.config, self.device, self.dtype = model.config, model.device, dtype
        self.encoder, self.head = model.wav2vec2.encoder, Linear.of(model.lm_head)
        for module in self.encoder.modules():
            if isinstance(module, nn.Linear):
                module.to(dtype)
        convolutions = model.wav2vec2.feature_extractor.conv_layers
        convolutions[LARGE_CONVOLUTIONS].to(dtype)
        self.convolutions = [Convolution(layer) for layer in convolutions]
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
        """On a CPU, one clip at a time is faster. All get one length: each new one costs a plan."""
        length, parts = max(map(len, clips)), []
        for group in batched(clips, 1 if self.device.type == "cpu" else len(clips)):
            frames = pad_clips(group, length, self.device)[..., None]
            for convolution in self.convolutions:
                frames = convolution(frames, [len(clip) for clip in group])
            parts.append(frames)
        return torch.cat(parts)

    def _positions(self, hidden: Tensor) -> Tensor:
        """As a picture one row high, since only pictures have a kernel for this layout."""
        conv, picture = self.positional, hidden.to(self.dtype).mT[:, :, None]
        padding = (0, *conv.padding)
        mixed = functional.conv2d(picture, self.kernel, padding=padding, groups=conv.groups)
        return functional.gelu(mixed[:, :, 0, : hidden.shape[1]].mT + conv.bias)


class Convolution:
    """A layer of the feature encoder as one product, on (clips, frames, channels)."""

    def __init__(self, layer: Any) -> None:
        conv, self.norm = layer.conv, getattr(layer, "layer_norm", None)
        (self.size,), (self.stride,) = conv.kernel_size, conv.stride
        self.product = Linear(conv.weight.mT.flatten(1), conv.bias, gelu=self.norm is None)

    def __call__(self, frames: Tensor, n_samples: Sequence[int]) -> Tensor:
        frames = self.product(frames.unfold(1, self.size, self.stride).mT.flatten(2))
        if self.norm is None:
            return frames
        if isinstance(self.norm, nn.LayerNorm):
            return functional.gelu(self.norm(frames))
        # Group norm, which only a first layer has, must not average over the padding.
        for row, length in zip(frames, n_samples, strict=True):
            own = row[None, : (length - self.size) // self.stride + 1].mT
            own.copy_(self.norm(own))
        return functional.gelu(frames)


class CentredKeys(Linear):
    """Takes out what a clip's keys share, which attention ignores.

    It can be so large that its rounding drowns the rest, as in wav2vec2-base's last layer.
    """

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs - inputs[:, :1])
