"""wav2vec2 with a CTC head, over letters or espeak phones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional
from transformers import Wav2Vec2FeatureExtractor, Wav2Vec2ForCTC

from dalt_backends.contract import SAMPLE_RATE, Checkpoint, Options, Request, TextScore
from dalt_backends.layers.features import prefix_mask
from dalt_backends.loading import check_settings, load_model, load_part
from dalt_backends.models.ctc_network import Network

VARIANCE_FLOOR = 1e-7  # the stock extractor's


def load(checkpoint: Checkpoint, options: Options) -> "Ctc":
    model = load_model(Wav2Vec2ForCTC, checkpoint, replace(options, dtype="float32"))
    extractor = load_part(Wav2Vec2FeatureExtractor, checkpoint)
    check_settings(checkpoint, vars(extractor), {"sampling_rate": SAMPLE_RATE})
    network = Network(model, getattr(torch, options.dtype))
    return Ctc(network, checkpoint.read_json("vocab.json"), normalises=extractor.do_normalize)


class Ctc:
    def __init__(self, network: Network, vocabulary: dict[str, int], *, normalises: bool) -> None:
        self.network, self.config, self.device = network, network.config, network.device
        self.vocabulary, self.normalises = vocabulary, normalises

    @torch.inference_mode()
    def score(self, requests: Sequence[Request]) -> list[list[TextScore | None]]:
        heard = [request for request in requests if self._n_frames(len(request.samples))]
        totals = iter(self._log_likelihoods(heard) if heard else ())

        def one(request: Request, text: str) -> TextScore | None:
            total = next(totals) if request in heard else -np.inf
            # No alignment exists for a text that is too long for its clip.
            return (
                None if total == -np.inf else TextScore(self._tokenize(text), (total,), is_ctc=True)
            )

        return [[one(request, text) for text in request.texts] for request in requests]

    def _log_likelihoods(self, requests: Sequence[Request]) -> list[float]:
        clips = [request.samples for request in requests]
        n_frames = [self._n_frames(len(clip)) for clip in clips]
        if self.normalises:
            clips = [(clip - clip.mean()) / np.sqrt(clip.var() + VARIANCE_FLOOR) for clip in clips]
        logits = self.network(clips, prefix_mask(n_frames, self.device))
        # The loss is a small recursion, and the CPU's is exact and repeatable.
        log_probs = logits.log_softmax(-1).cpu()

        rows = [row for row, request in enumerate(requests) for _ in request.texts]
        flat = [self._tokenize(text) for request in requests for text in request.texts]
        losses = functional.ctc_loss(
            log_probs[rows].transpose(0, 1),
            torch.tensor([token for tokens in flat for token in tokens]),
            input_lengths=torch.tensor([n_frames[row] for row in rows]),
            target_lengths=torch.tensor([len(tokens) for tokens in flat]),
            blank=self.config.pad_token_id,
            reduction="none",
        )
        return (-losses).tolist()

    def _n_frames(self, n_samples: int) -> int:
        for kernel, stride in zip(self.config.conv_kernel, self.config.conv_stride, strict=True):
            n_samples = max((n_samples - kernel) // stride + 1, 0)
        return n_samples

    def _tokenize(self, text: str) -> tuple[int, ...]:
        return tuple(self.vocabulary[symbol] for symbol in text.split(" "))
