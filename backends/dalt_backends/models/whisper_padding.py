"""The fast path: a summary of the silence that pads each clip to 30 s.

Whisper works in those frames, so they cannot be cut. But most are alike. One exact pass over a
made-up word shows which: frames are clustered by their keys and values in every layer, and each
cluster counts as one frame, with the logarithm of its size added to its attention logits. The few
frames that draw much attention end up as clusters of their own.

In a shallow encoder the padding hardly responds to the word, so the clusters are frozen at their
means in that pass. A deep one stores much of the word there, so one frame of each is computed.
"""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dalt_backends.contract import SAMPLE_RATE, Samples
from dalt_backends.hardware import send
from dalt_backends.layers.features import prefix_mask
from dalt_backends.layers.kernels import attend, attend_roughly
from dalt_backends.models.whisper_network import Encoder, Stem

MAX_FROZEN_LAYERS = 12  # whisper-small's
N_FROZEN_CLUSTERS, N_LIVE_CLUSTERS = 96, 192
FIRST_CLUSTERED_FRAME = 56  # just after the made-up word; the frames before it are all computed
SURVEYED_QUERIES = slice(0, 80, 4)  # where a word's recording lies
IGNORED = -1e4  # the bias of a slot that only fills out a batch

type Floats = NDArray[np.float64]


class Padding:
    @torch.inference_mode()
    def __init__(self, stem: Stem, encoder: Encoder) -> None:
        self.stem, self.encoder = stem, encoder
        is_frozen = len(encoder.blocks) <= MAX_FROZEN_LAYERS
        survey = _Survey()
        outputs = encoder(stem([_made_up_word()]), [survey.attend] * len(encoder.blocks))
        distances, importance = survey.distances(), survey.importance()
        clusters = _ward(distances, importance, N_FROZEN_CLUSTERS if is_frozen else N_LIVE_CLUSTERS)
        members = np.zeros((len(clusters), stem.n_frames), np.float32)
        for row, cluster in zip(members, clusters, strict=True):
            row[cluster + FIRST_CLUSTERED_FRAME] = 1
        self.members = send(members, stem.device)

        frozen, live = (self.members, []) if is_frozen else (self.members[:0], clusters)
        means = frozen / frozen.sum(dim=1, keepdim=True)
        self.layers = [(means @ layer.float()).to(layer.dtype) for layer in survey.layers]
        self.outputs = means @ outputs
        central = [c[(distances[np.ix_(c, c)] @ importance[c]).argmin()] for c in live]
        self.live = send(np.array(central, np.int64) + FIRST_CLUSTERED_FRAME, stem.device)

    def __call__(self, clips: Sequence[Samples]) -> tuple[Tensor, Tensor]:
        """The encoder's output for the clips' frames and the clusters, and their attention bias."""
        stem, frames = self.stem, self.stem.convolve(clips)
        lengths = [max(stem.frames_heard(len(clip)), FIRST_CLUSTERED_FRAME) for clip in clips]
        is_own = prefix_mask(lengths, stem.device, stem.n_frames).float()
        sizes = torch.cat([is_own[:, : max(lengths)], (1 - is_own) @ self.members.T], dim=1)
        bias = sizes.log().clamp(min=IGNORED)
        own = stem.place(frames, torch.arange(max(lengths), device=stem.device))
        hidden = torch.cat([own, stem.place(frames[:, -2:], self.live)], dim=1)
        attentions = [partial(_attend_with, *layer, bias) for layer in self.layers]
        return _joined(self.encoder(hidden, attentions), self.outputs), bias


def _attend_with(
    frozen_keys: Tensor, frozen_values: Tensor, bias: Tensor, *projected: Tensor
) -> Tensor:
    queries, keys, values = projected
    return attend_roughly(queries, _joined(keys, frozen_keys), _joined(values, frozen_values), bias)


def _joined(computed: Tensor, frozen: Tensor) -> Tensor:
    return torch.cat([computed, frozen.expand(*computed.shape[:-2], -1, -1)], dim=-2)


class _Survey:
    """Watches an exact pass over one clip."""

    def __init__(self) -> None:
        self.layers: list[Tensor] = []  # keys and values, as (2, heads, frames, width)
        self.drawn: list[Tensor] = []

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        self.layers.append(torch.cat([keys, values]))
        logits = queries[:, :, SURVEYED_QUERIES] @ keys.mT
        self.drawn.append(logits.float().softmax(-1).mean(dim=(0, 1, 2)))
        return attend(queries, keys, values)

    def importance(self) -> Floats:
        """Of the padding's frames, by the attention that each draws."""
        drawn = torch.stack(self.drawn).mean(dim=0)[FIRST_CLUSTERED_FRAME:]
        return (drawn.cpu().double().numpy() + 1e-12) ** 2

    def distances(self) -> Floats:
        """Squared, between the padding's frames. Every layer's keys and values count alike."""

        def products(part: Tensor) -> Tensor:
            frames = part[:, FIRST_CLUSTERED_FRAME:].transpose(0, 1).flatten(1).float()
            frames = frames - frames.mean(dim=0)
            frames = (frames / frames.norm()).to(part.dtype)
            return (frames @ frames.T).float()

        total = reduce(torch.add, (products(part) for layer in self.layers for part in layer))
        gram = total.cpu().double().numpy()
        return np.maximum(gram.diagonal()[:, None] + gram.diagonal() - 2 * gram, 0)


def _made_up_word() -> Samples:
    """A buzz of falling pitch at the level of speech, with 0.5 s of silence on each side."""
    time, harmonics = np.arange(0, 0.4, 1 / SAMPLE_RATE), np.arange(1, 30)[:, None]
    cycles = 140 * time - 30 * time**2
    buzz = (np.sin(2 * np.pi * harmonics * cycles) / harmonics).sum(axis=0) * np.hanning(len(time))
    return np.pad(0.04 * buzz / buzz.std(), SAMPLE_RATE // 2).astype(np.float32)


def _ward(distances: Floats, weights: Floats, n_clusters: int) -> list[NDArray[np.intp]]:
    """Ward's clustering of weighted points, which scipy's and scikit-learn's do not take."""
    mass, labels = weights.copy(), np.arange(len(weights))
    costs = distances * np.outer(mass, mass) / np.add.outer(mass, mass)
    np.fill_diagonal(costs, np.inf)
    nearest = costs.argmin(axis=1)
    for _ in range(len(mass) - n_clusters):
        a = costs[np.arange(len(mass)), nearest].argmin()
        b = nearest[a]
        merged = (mass + mass[a]) * costs[a] + (mass + mass[b]) * costs[b] - mass * costs[a, b]
        costs[a] = costs[:, a] = merged / (mass + mass[a] + mass[b])
        costs[b] = costs[:, b] = np.inf
        mass[a] += mass[b]
        labels[labels == b] = a
        nearest[b] = b
        stale = (nearest == a) | ((nearest == b) & (labels == np.arange(len(mass))))
        nearest[stale] = costs[stale].argmin(axis=1)
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]
