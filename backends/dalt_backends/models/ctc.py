"""The optimised backend for wav2vec2 with a CTC head, over letters or espeak's phones."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import Wav2Vec2FeatureExtractor, Wav2Vec2ForCTC

from dalt_backends.contract import (
    SAMPLE_RATE,
    Checkpoint,
    Options,
    Request,
    Samples,
    TextScore,
    Tokens,
)
from dalt_backends.layers.features import pad_clips, prefix_mask
from dalt_backends.layers.kernels import (
    Linear,
    additive_mask,
    pack_linears,
    uses_onednn,
    without_cudnn_attention,
)
from dalt_backends.loading import check_settings, load_model, load_part

# A clip is normalised with a small constant added to its variance, as in transformers' feature
# extractor.
VARIANCE_FLOOR = 1e-7
# The second and third convolutions do three quarters of the work of wav2vec2's feature encoder, so
# they may run in bfloat16. In the others, bfloat16 would add error and save little time.
LARGE_CONVOLUTIONS = slice(1, 3)


def load(checkpoint: Checkpoint, options: Options) -> "Ctc":
    model = load_model(Wav2Vec2ForCTC, checkpoint, replace(options, dtype="float32"))
    extractor = load_part(Wav2Vec2FeatureExtractor, checkpoint)
    check_settings(checkpoint, vars(extractor), {"sampling_rate": SAMPLE_RATE})
    network = Wav2Vec2Network(model, getattr(torch, options.dtype))
    return Ctc(network, checkpoint.read_json("vocab.json"), normalises=extractor.do_normalize)


class Ctc:
    def __init__(
        self, network: "Wav2Vec2Network", vocabulary: dict[str, int], *, normalises: bool
    ) -> None:
        self.network, self.config, self.device = network, network.config, network.device
        self.vocabulary, self.normalises = vocabulary, normalises

    @torch.inference_mode()
    def score(self, requests: Sequence[Request]) -> list[list[TextScore | None]]:
        long_enough = [request for request in requests if self._n_frames(len(request.samples))]
        totals = iter(self._log_likelihoods(long_enough) if long_enough else ())
        results = []
        for request in requests:
            scores: list[TextScore | None] = []
            for text in request.texts:
                total = next(totals) if request in long_enough else -np.inf
                # A CTC log-likelihood of minus infinity means that the clip has too few frames to
                # align with the text.
                if total == -np.inf:
                    scores.append(None)
                else:
                    scores.append(TextScore(self._tokenize(text), (total,), is_ctc=True))
            results.append(scores)
        return results

    def _log_likelihoods(self, requests: Sequence[Request]) -> list[float]:
        """The CTC log-likelihood of every candidate text in a batch, as a flat list."""
        clips = [request.samples for request in requests]
        n_frames = [self._n_frames(len(clip)) for clip in clips]
        if self.normalises:
            clips = [(clip - clip.mean()) / np.sqrt(clip.var() + VARIANCE_FLOOR) for clip in clips]
        logits = self.network(clips, prefix_mask(n_frames, self.device))
        # The CTC loss is computed on the CPU, where it is cheap and gives repeatable results.
        log_probs = logits.log_softmax(-1).cpu()

        rows = [row for row, request in enumerate(requests) for _ in request.texts]
        texts = [self._tokenize(text) for request in requests for text in request.texts]
        losses = functional.ctc_loss(
            log_probs[rows].transpose(0, 1),
            torch.tensor([token for tokens in texts for token in tokens]),
            input_lengths=torch.tensor([n_frames[row] for row in rows]),
            target_lengths=torch.tensor([len(tokens) for tokens in texts]),
            blank=self.config.pad_token_id,
            reduction="none",
        )
        return (-losses).tolist()

    def _n_frames(self, n_samples: int) -> int:
        for kernel, stride in zip(self.config.conv_kernel, self.config.conv_stride, strict=True):
            n_samples = max((n_samples - kernel) // stride + 1, 0)
        return n_samples

    def _tokenize(self, text: str) -> Tokens:
        return tuple(self.vocabulary[symbol] for symbol in text.split(" "))


class Wav2Vec2Network:
    """wav2vec2's forward pass on transformers' weights, arranged for batches of short clips.

    Only the large matrix products run in `dtype`. The samples, the norms, the residual stream and
    the logits stay in float32.
    """

    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        """Reuse the layers of transformers' float32 wav2vec2 model, which is left unusable."""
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
            # Choose transformers' plain ("eager") attention, whose matrix products run on the
            # faster CPU library oneDNN. torch's fused attention would use MKL.
            model.set_attn_implementation("eager")
        pack_linears(self.encoder)

    @without_cudnn_attention()
    def __call__(self, clips: Sequence[Samples], is_frame: Tensor) -> Tensor:
        """Compute wav2vec2's CTC logits for a batch, with shape (clips, frames, symbols).

        The loop over the layers is our own, because transformers' loop reads the mask's values,
        which stalls a GPU.
        """
        encoder, norms_last = self.encoder, self.config.do_stable_layer_norm
        hidden = self.project(self._features(clips).float()).masked_fill(~is_frame[..., None], 0)
        hidden = hidden + self._positions(hidden)
        if not norms_last:
            hidden = encoder.layer_norm(hidden)
        mask = additive_mask(is_frame[:, None, None], self.dtype)
        for layer in encoder.layers:
            hidden = layer(hidden, attention_mask=mask)
        return self.head(encoder.layer_norm(hidden) if norms_last else hidden)

    def _features(self, clips: Sequence[Samples]) -> Tensor:
        """The output of the convolutional feature encoder, as (clips, frames, channels)."""
        # All clips are padded to one length, because oneDNN prepares a kernel for each new shape.
        length, parts = max(map(len, clips)), []
        # On a CPU, the convolutions are faster on one clip at a time than on a batch.
        group_size = 1 if self.device.type == "cpu" else len(clips)
        for group in batched(clips, group_size):
            frames = pad_clips(group, length, self.device)[..., None]
            for convolution in self.convolutions:
                frames = convolution(frames, [len(clip) for clip in group])
            parts.append(frames)
        return torch.cat(parts)

    def _positions(self, hidden: Tensor) -> Tensor:
        """wav2vec2's positional embedding, which is a convolution over time.

        It runs as a 2-D convolution of height 1, since only that has a channels-last kernel.
        """
        conv, image = self.positional, hidden.to(self.dtype).mT[:, :, None]
        padding = (0, *conv.padding)
        mixed = functional.conv2d(image, self.kernel, padding=padding, groups=conv.groups)
        return functional.gelu(mixed[:, :, 0, : hidden.shape[1]].mT + conv.bias)


class Convolution:
    """A layer of wav2vec2's feature encoder as one matrix product, on (clips, frames, channels)."""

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
        # The first layer of some models has a group norm, which must not average over the padding.
        for row, length in zip(frames, n_samples, strict=True):
            unpadded = row[None, : (length - self.size) // self.stride + 1].mT
            unpadded.copy_(self.norm(unpadded))
        return functional.gelu(frames)


class CentredKeys(Linear):
    """A key projection that first subtracts the clip's first frame from every frame.

    Attention ignores an offset that all keys share. In wav2vec2-base's last layer that offset is so
    large that, in bfloat16, its rounding would drown the differences between the keys.
    """

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs - inputs[:, :1])
