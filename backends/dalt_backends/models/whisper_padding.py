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

MAX_FROZEN_LAYERS = 12  # encoders up to whisper-small's depth get frozen clusters
N_FROZEN_CLUSTERS, N_LIVE_CLUSTERS = 96, 192
# The padding is clustered from this frame on, just after the synthetic word. Earlier frames are
# always computed.
FIRST_CLUSTERED_FRAME = 56
# A padding frame's importance is the attention that it gets from these frames, where a word lies.
WORD_FRAMES = slice(0, 80, 4)
IGNORED = -1e4  # an attention bias low enough to hide a frame that only pads the batch

type Floats = NDArray[np.float64]


class FastEncoder:
    """Whisper's encoder, run on each clip's own frames and the clusters of the padding."""

    @torch.inference_mode()
    def __init__(self, stem: Stem, encoder: Encoder) -> None:
        self.stem, self.encoder = stem, encoder
        is_frozen = len(encoder.blocks) <= MAX_FROZEN_LAYERS
        recorder = _AttentionRecorder()
        outputs = encoder(stem([_synthetic_word()]), [recorder.attend] * len(encoder.blocks))
        distances, importance = recorder.distances(), recorder.importance()
        clusters = _ward(distances, importance, N_FROZEN_CLUSTERS if is_frozen else N_LIVE_CLUSTERS)

        # A row for each cluster, with a 1 at each of its frames.
        members = np.zeros((len(clusters), stem.n_frames), np.float32)
        for row, cluster in zip(members, clusters, strict=True):
            row[cluster + FIRST_CLUSTERED_FRAME] = 1
        self.members = send(members, stem.device)

        # The clusters are all frozen or all live, so one of these two sets is empty.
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
        """The output for the clips' frames and the clusters, and the attention bias of each."""
        stem, frames = self.stem, self.stem.convolve(clips)
        lengths = [max(stem.frames_heard(len(clip)), FIRST_CLUSTERED_FRAME) for clip in clips]
        longest = max(lengths)
        # A clip's own frame stands for itself. A cluster stands for its frames after the clip.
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
    """Put the frozen clusters, which all clips share, after each clip's computed frames."""
    return torch.cat([computed, frozen.expand(*computed.shape[:-2], -1, -1)], dim=-2)


class _AttentionRecorder:
    """Records each layer's keys, values and attention while the encoder runs on one clip."""

    def __init__(self) -> None:
        self.keys_and_values: list[Tensor] = []  # for each layer, shape (2, heads, frames, width)
        self.attention_received: list[Tensor] = []  # for each layer, one mean weight a frame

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
        # Merge the cheapest pair, b into a, and update the costs by Lance and Williams's formula.
        a = costs[np.arange(len(mass)), nearest].argmin()
        b = nearest[a]
        merged = (mass + mass[a]) * costs[a] + (mass + mass[b]) * costs[b] - mass * costs[a, b]
        costs[a] = costs[:, a] = merged / (mass + mass[a] + mass[b])
        costs[b] = costs[:, b] = np.inf
        mass[a] += mass[b]
        labels[labels == b] = a
        nearest[b] = b
        # A cluster whose nearest neighbour was a or b must look for its nearest one again.
        stale = (nearest == a) | ((nearest == b) & (labels == np.arange(len(mass))))
        nearest[stale] = costs[stale].argmin(axis=1)
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]
