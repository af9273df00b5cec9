"""The fast path: a weighted sample of the silence that pads each clip to 30 s.

Whisper works in those frames, so they cannot be cut. But most are alike. One exact pass over a
made-up word shows which: frames are clustered by their keys and values in every layer, and one
frame of each cluster stands for the rest, with the logarithm of their number added to its
attention logits. The few frames that draw much attention end up as clusters of their own.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from backends.contract import SAMPLE_RATE, Samples
from backends.hardware import send
from backends.models.whisper_network import Encoder, Stem

N_CLUSTERS = 192
FIRST_CLUSTERED_FRAME = 80  # about where a word's recording ends; the frames before it all stay
SURVEYED_QUERY_STEP = 10
IGNORED = -1e4  # the bias of a slot that only fills out a batch

type Floats = NDArray[np.float64]


class PaddingSample:
    def __init__(self, stem: Stem, encoder: Encoder) -> None:
        self.stem = stem
        self.distances, attention = _survey(stem, encoder)
        self.importance = attention**2
        self.clusters = _ward(self.distances, self.importance, N_CLUSTERS)
        self._frames = cache(self._choose_frames)

    def __call__(self, clips: Sequence[Samples]) -> tuple[Tensor, Tensor]:
        """The positions to keep and their attention bias, each (clips, frames)."""
        chosen = [self._frames(self.stem.frames_heard(len(clip))) for clip in clips]
        positions = np.zeros((len(clips), max(len(kept) for kept, _ in chosen)), np.int64)
        bias = np.full(positions.shape, IGNORED, np.float32)
        for row, (kept, counts) in enumerate(chosen):
            positions[row, : len(kept)], bias[row, : len(kept)] = kept, np.log(counts)
        device = self.stem.device
        return send(positions, device), send(bias, device)

    def _choose_frames(self, n_heard: int) -> tuple[list[int], list[int]]:
        """Every frame of the clip, and the most central of what is left of each cluster."""
        n_kept = max(n_heard, FIRST_CLUSTERED_FRAME)
        positions, counts = list(range(n_kept)), [1] * n_kept
        for cluster in self.clusters:
            if len(members := cluster[cluster + FIRST_CLUSTERED_FRAME >= n_kept]):
                spread = self.distances[np.ix_(members, members)] @ self.importance[members]
                positions.append(members[spread.argmin()] + FIRST_CLUSTERED_FRAME)
                counts.append(len(members))
        return positions, counts


@torch.inference_mode()
def _survey(stem: Stem, encoder: Encoder) -> tuple[Floats, Floats]:
    """The squared distances between the padding's frames, and the attention that each draws."""
    hidden, attention = stem([_made_up_word()]), []
    products = torch.zeros([stem.n_frames - FIRST_CLUSTERED_FRAME] * 2, device=stem.device)
    for block in encoder.blocks:
        queries, keys, values = (part[0] for part in block.encode(hidden))
        logits = queries[:, ::SURVEYED_QUERY_STEP] @ keys.mT
        attention.append(logits.float().softmax(-1).mean(dim=(0, 1)))
        for part in (keys, values):
            frames = part[:, FIRST_CLUSTERED_FRAME:].transpose(0, 1).flatten(1).float()
            frames = frames - frames.mean(dim=0)
            frames = (frames / frames.norm()).to(part.dtype)
            products += frames @ frames.T
    gram = products.cpu().double().numpy()
    distances = np.maximum(gram.diagonal()[:, None] + gram.diagonal() - 2 * gram, 0)
    drawn = torch.stack(attention).mean(dim=0)[FIRST_CLUSTERED_FRAME:]
    return distances, drawn.cpu().double().numpy() + 1e-12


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
