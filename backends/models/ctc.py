"""wav2vec2 with a CTC head, over letters or espeak phones."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import Wav2Vec2FeatureExtractor, Wav2Vec2ForCTC

from backends.contract import SAMPLE_RATE, Checkpoint, Options, Request, Samples, TextScore
from backends.layers.attention import additive, varying_lengths
from backends.layers.features import prefix_mask
from backends.layers.forced_choice import pad_clips
from backends.layers.kernels import pack_linears
from backends.loading import check_settings, load_model, load_part

VARIANCE_FLOOR = 1e-7  # the stock extractor's


def load(checkpoint: Checkpoint, options: Options) -> "Ctc":
    model = load_model(Wav2Vec2ForCTC, checkpoint, options)
    extractor = load_part(Wav2Vec2FeatureExtractor, checkpoint)
    check_settings(checkpoint, vars(extractor), {"sampling_rate": SAMPLE_RATE})
    return Ctc(model, checkpoint.read_json("vocab.json"), normalises=extractor.do_normalize)


class Ctc:
    def __init__(self, model: Any, vocabulary: dict[str, int], *, normalises: bool) -> None:
        self.model, self.config, self.device = model, model.config, model.device
        self.vocabulary, self.normalises = vocabulary, normalises
        pack_linears(model)

    @torch.inference_mode()
    def score(self, requests: Sequence[Request]) -> list[list[TextScore | None]]:
        targets = [[self._tokenize(text) for text in request.texts] for request in requests]
        n_frames = [self._n_frames(len(request.samples)) for request in requests]
        heard = [row for row, frames in enumerate(n_frames) if frames > 0]
        totals = iter(
            self._log_likelihoods(
                [requests[row].samples for row in heard], [targets[row] for row in heard]
            )
            if heard
            else ()
        )
        scores: list[list[TextScore | None]] = []
        for texts, frames in zip(targets, n_frames, strict=True):
            found = list(islice(totals, len(texts))) if frames > 0 else [-np.inf] * len(texts)
            scores.append(
                [  # no alignment exists for a text that is too long for its clip
                    None if total == -np.inf else TextScore(tokens, (total,), is_ctc=True)
                    for tokens, total in zip(texts, found, strict=True)
                ]
            )
        return scores

    def _log_likelihoods(
        self, clips: Sequence[Samples], targets: Sequence[Sequence[tuple[int, ...]]]
    ) -> list[float]:
        n_frames = [self._n_frames(len(clip)) for clip in clips]
        is_frame = prefix_mask(n_frames, self.device)
        hidden, _ = self.model.wav2vec2.feature_projection(self._features(clips))
        hidden = self._encode(hidden, is_frame)
        # The loss is a small recursion, and the CPU's is exact and repeatable.
        log_probs = self.model.lm_head(hidden).float().log_softmax(-1).cpu()

        rows = [row for row, texts in enumerate(targets) for _ in texts]
        flat = [tokens for texts in targets for tokens in texts]
        losses = functional.ctc_loss(
            log_probs[rows].transpose(0, 1),
            torch.tensor([token for tokens in flat for token in tokens]),
            input_lengths=torch.tensor([n_frames[row] for row in rows]),
            target_lengths=torch.tensor([len(tokens) for tokens in flat]),
            blank=self.config.pad_token_id,
            reduction="none",
        )
        return (-losses).tolist()

    @varying_lengths()
    def _encode(self, hidden: Tensor, is_frame: Tensor) -> Tensor:
        """The stock encoder's steps. It would wait for the device, to look at the mask."""
        encoder, norms_last = self.model.wav2vec2.encoder, self.config.do_stable_layer_norm
        mask = additive(is_frame[:, None, None], hidden.dtype)
        hidden = hidden.masked_fill(~is_frame[..., None], 0)
        hidden = hidden + encoder.pos_conv_embed(hidden)
        hidden = hidden if norms_last else encoder.layer_norm(hidden)
        for layer in encoder.layers:
            hidden = layer(hidden, attention_mask=mask)
        return encoder.layer_norm(hidden) if norms_last else hidden

    def _features(self, clips: Sequence[Samples]) -> Tensor:
        """(clips, frames, width), from the convolutions."""
        if self.normalises:
            clips = [(clip - clip.mean()) / np.sqrt(clip.var() + VARIANCE_FLOOR) for clip in clips]
        audio = pad_clips(clips, max(map(len, clips)), self.device)
        convolve = self.model.wav2vec2.feature_extractor
        if self.config.feat_extract_norm == "layer" and self.device.type != "cpu":
            return convolve(audio).mT
        # Group norm would average over the padding, and on a CPU one clip at a time is faster.
        alone = [
            convolve(row[None, : len(clip)])[0].T for row, clip in zip(audio, clips, strict=True)
        ]
        return torch.nn.utils.rnn.pad_sequence(alone, batch_first=True)

    def _n_frames(self, n_samples: int) -> int:
        for kernel, stride in zip(self.config.conv_kernel, self.config.conv_stride, strict=True):
            n_samples = max((n_samples - kernel) // stride + 1, 0)
        return n_samples

    def _tokenize(self, text: str) -> tuple[int, ...]:
        return tuple(self.vocabulary[symbol] for symbol in text.split(" "))
