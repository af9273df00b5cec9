"""Whisper's fast path (`--fast`): a short summary of the silence that pads each clip to 30 s.

Whisper uses the padding's frames as working space, so cutting them off changes its answers. But
most of them are alike. We run the encoder once on a synthetic word, and cluster the padding's
frames by their keys and values in every layer. From then on each cluster counts as one frame, with
the logarithm of its size added to its attention logits. The few frames that draw much attention
end up as clusters of their own.

In a shallow encoder the padding hardly depends on the word, so the clusters are "frozen": they keep
their mean values from the synthetic word. A deep encoder stores much of the word in the padding, so
its clusters are "live": the most central frame of each is computed for every clip.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dalt_backends.contract import SAMPLE_RATE, Samples
from dalt_backends.hardware import send
from dalt_backends.layers.features import prefix_mask
from dalt_backends.layers.kernels import attend, attend_roughly
from dalt_backends.models.whisper_network import Encoder, Stem

# With `--fast`, a Whisper encoder of up to 12 layers (whisper-small) reuses fixed values for the
# silence that pads each clip, instead of computing them.
MAX_FROZEN_LAYERS = 12
N_FROZEN_CLUSTERS, N_LIVE_CLUSTERS = 96, 192
# Whisper's approximation is assumed to move the gap between two words' log-probabilities by at most
# this much, and a trial with a smaller gap is scored again exactly. With frozen clusters that
# second pass costs 15 times the first, so the margin is narrower. docs/performance.md says how many
# answers still change.
FROZEN_ERROR, LIVE_ERROR = 0.2, 0.3
# With `--fast`, Whisper's padding is clustered from frame 56 on, just after the synthetic word that
# the clusters are made with. Earlier frames are always computed.
FIRST_CLUSTERED_FRAME = 56
# A frame of Whisper's padding is weighted by the attention that it gets from the early frames,
# where a word lies.
WORD_FRAMES = slice(0, 80, 4)
# A very low attention bias hides a frame that only pads the batch.
IGNORED = -1e4

type Floats = NDArray[np.float64]


class FastEncoder:
    """Whisper's encoder for `--fast`: a few clustered frames replace the padding to 30 s."""

    @torch.inference_mode()
    def __init__(self, stem: Stem, encoder: Encoder) -> None:
        self.stem, self.encoder = stem, encoder
        is_frozen = len(encoder.blocks) <= MAX_FROZEN_LAYERS
        self.error = FROZEN_ERROR if is_frozen else LIVE_ERROR
        recorder = _AttentionRecorder()
        outputs = encoder(stem([_synthetic_word()]), [recorder.attend] * len(encoder.blocks))
        distances, importance = recorder.distances(), recorder.importance()
        clusters = _ward(distances, importance, N_FROZEN_CLUSTERS if is_frozen else N_LIVE_CLUSTERS)

        # The membership matrix has a row for each cluster of padding frames, with a 1 at each frame
        # in the cluster.
        members = np.zeros((len(clusters), stem.n_frames), np.float32)
        for row, cluster in zip(members, clusters, strict=True):
            row[cluster + FIRST_CLUSTERED_FRAME] = 1
        self.members = send(members, stem.device)

        # The clusters of padding frames either all keep fixed values ("frozen") or are all computed
        # for each clip ("live"), so one of the two groups is empty.
        frozen_members = self.members if is_frozen else self.members[:0]
        live_clusters = [] if is_frozen else clusters
        averaging = frozen_members / frozen_members.sum(dim=1, keepdim=True)
        self.frozen_layers = [
            (averaging @ layer.float()).to(layer.dtype) for layer in recorder.keys_and_values
        ]
        self.frozen_outputs = averaging @ outputs
        central = [_most_central(cluster, distances, importance) for cluster in live_clusters]
        self.live_positions = send(np.array(central, np.int64) + FIRST_CLUSTERED_FRAME, stem.device)

    def __call__(self, clips: Sequence[Samples]) -> tuple[Tensor, Tensor]:
        """Encode the clips' own frames and the clusters of padding frames.

        Also returns an attention bias for each, which reflects how many frames it stands for.
        """
        stem, frames = self.stem, self.stem.convolve(clips)
        lengths = [max(stem.frames_heard(len(clip)), FIRST_CLUSTERED_FRAME) for clip in clips]
        longest = max(lengths)
        # Count the frames that each encoder input stands for: one for a clip's own frame, and for a
        # cluster of padding, all its frames that lie after the clip's end.
        is_own = prefix_mask(lengths, stem.device, stem.n_frames).float()
        sizes = torch.cat([is_own[:, :longest], (1 - is_own) @ self.members.T], dim=1)
        bias = sizes.log().clamp(min=IGNORED)

        own_frames = stem.place(frames, torch.arange(longest, device=stem.device))
        live_frames = stem.place(frames[:, -2:], self.live_positions)
        attentions = [
            partial(_attend_with_frozen, frozen_keys=keys, frozen_values=values, bias=bias)
            for keys, values in self.frozen_layers
        ]
        outputs = self.encoder(torch.cat([own_frames, live_frames], dim=1), attentions)
        return _append_frozen(outputs, self.frozen_outputs), bias


def _most_central(cluster: NDArray[np.intp], distances: Floats, importance: Floats) -> int:
    """The frame of a cluster that is nearest to the others, weighting each by its importance."""
    weighted_distances = distances[np.ix_(cluster, cluster)] @ importance[cluster]
    return int(cluster[weighted_distances.argmin()])


def _attend_with_frozen(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    *,
    frozen_keys: Tensor,
    frozen_values: Tensor,
    bias: Tensor,
) -> Tensor:
    keys, values = _append_frozen(keys, frozen_keys), _append_frozen(values, frozen_values)
    return attend_roughly(queries, keys, values, bias)


def _append_frozen(computed: Tensor, frozen: Tensor) -> Tensor:
    """Append the precomputed padding frames, which all clips share, to each clip's frames."""
    return torch.cat([computed, frozen.expand(*computed.shape[:-2], -1, -1)], dim=-2)


class _AttentionRecorder:
    """Records each layer's keys, values and attention while the encoder runs on one clip."""

    def __init__(self) -> None:
        # Each layer's keys and values are stacked in a tensor of shape (2, heads, frames, width).
        self.keys_and_values: list[Tensor] = []
        # Each layer has a vector with the mean attention weight that each frame receives.
        self.attention_received: list[Tensor] = []

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        self.keys_and_values.append(torch.cat([keys, values]))
        logits = queries[:, :, WORD_FRAMES] @ keys.mT
        self.attention_received.append(logits.float().softmax(-1).mean(dim=(0, 1, 2)))
        return attend(queries, keys, values)

    def importance(self) -> Floats:
        """Each padding frame's weight in the clustering: the square of the attention it gets."""
        received = torch.stack(self.attention_received).mean(dim=0)[FIRST_CLUSTERED_FRAME:]
        return (received.cpu().double().numpy() + 1e-12) ** 2

    def distances(self) -> Floats:
        """The squared distances between padding frames, over all layers' keys and values.

        Each layer's keys and each layer's values are normalised, so that they count equally.
        """
        products = torch.zeros(())
        for keys_and_values in self.keys_and_values:
            for part in keys_and_values:
                frames = part[:, FIRST_CLUSTERED_FRAME:].transpose(0, 1).flatten(1).float()
                frames = frames - frames.mean(dim=0)
                frames = (frames / frames.norm()).to(part.dtype)
                products = products + (frames @ frames.T).float()
        gram = products.cpu().double().numpy()
        return np.maximum(gram.diagonal()[:, None] + gram.diagonal() - 2 * gram, 0)


def _synthetic_word() -> Samples:
    """A buzz of falling pitch at the level of speech, with 0.5 s of silence on each side."""
    time, harmonics = np.arange(0, 0.4, 1 / SAMPLE_RATE), np.arange(1, 30)[:, None]
    cycles = 140 * time - 30 * time**2
    buzz = (np.sin(2 * np.pi * harmonics * cycles) / harmonics).sum(axis=0) * np.hanning(len(time))
    return np.pad(0.04 * buzz / buzz.std(), SAMPLE_RATE // 2).astype(np.float32)


def _ward(distances: Floats, weights: Floats, n_clusters: int) -> list[NDArray[np.intp]]:
    """Ward's clustering of weighted points. scipy's and scikit-learn's take no weights."""
    mass, labels = weights.copy(), np.arange(len(weights))
    costs = distances * np.outer(mass, mass) / np.add.outer(mass, mass)
    np.fill_diagonal(costs, np.inf)
    nearest = costs.argmin(axis=1)
    for _ in range(len(mass) - n_clusters):
        # Merge the two clusters that cost least to merge, and update the other costs by Lance and
        # Williams's formula.
        a = costs[np.arange(len(mass)), nearest].argmin()
        b = nearest[a]
        merged = (mass + mass[a]) * costs[a] + (mass + mass[b]) * costs[b] - mass * costs[a, b]
        costs[a] = costs[:, a] = merged / (mass + mass[a] + mass[b])
        costs[b] = costs[:, b] = np.inf
        mass[a] += mass[b]
        labels[labels == b] = a
        nearest[b] = b
        # A cluster whose nearest neighbour has just been merged must look for its nearest one
        # again.
        stale = (nearest == a) | ((nearest == b) & (labels == np.arange(len(mass))))
        nearest[stale] = costs[stale].argmin(axis=1)
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]
