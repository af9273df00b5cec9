"""The backend of `ear`: the CTC likelihood of a text's phones, anywhere in a clip."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch.nn.utils.rnn import pad_sequence

from dalt_backends.contract import Checkpoint, Options, Request, Samples, TextScore
from dalt_backends.english import VOWELS
from dalt_backends.families.ear import BETWEEN_PRONUNCIATIONS, BETWEEN_WORDS
from dalt_backends.layers.kernels import pack_linears
from dalt_backends.models.ear_network import BLANK, UNITS, EarNetwork, Spectrogram, output_lengths

# Vowels differ between accents, so any vowel counts towards the expected vowel with this weight.
OTHER_VOWEL_SHARE = 0.1
# Speech before or after the text, such as an undeclared carrier, costs this factor a frame.
OTHER_SPEECH_SHARE = 0.2

type LogProbs = NDArray[np.float64]


def load(checkpoint: Checkpoint, options: Options) -> "Ear":
    # Building a network draws random weights, which must not disturb the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        network = EarNetwork()
    network.load_state_dict(load_file(checkpoint.weight_files[0]))
    return Ear(network, options)


class Ear:
    def __init__(self, network: EarNetwork, options: Options) -> None:
        self.device = options.device
        self.spectrogram = Spectrogram()
        self.network = network.requires_grad_(False).to(self.device, torch.float32)
        # Only the large linear layers gain from bfloat16, so the other layers stay in float32.
        for layer in self.network.modules():
            if isinstance(layer, torch.nn.Linear) and layer is not self.network.head:
                layer.to(getattr(torch, options.dtype))
        pack_linears(self.network)

    def score(self, requests: Sequence[Request]) -> list[list[TextScore | None]]:
        heard = self.hear([request.samples for request in requests])
        scores = []
        for request, log_probs in zip(requests, heard, strict=True):
            lenient = with_any_vowel(log_probs)
            scores.append([_text_score(log_likelihood(lenient, text)) for text in request.texts])
        return scores

    @torch.inference_mode()
    def hear(self, clips: Sequence[Samples]) -> list[LogProbs]:
        """For each clip, the log-probability of each unit in each frame, as (frames, units)."""
        if not clips:
            return []
        mels = [self.spectrogram(torch.tensor(clip)) for clip in clips]
        lengths = torch.tensor([len(one) for one in mels])
        padded = pad_sequence(mels, batch_first=True).to(self.device)
        log_probs = self.network(padded, lengths.to(self.device)).cpu().double().numpy()
        return [own[:n] for own, n in zip(log_probs, output_lengths(lengths).tolist(), strict=True)]


def with_any_vowel(log_probs: LogProbs) -> LogProbs:
    columns = [UNITS.index(vowel) for vowel in VOWELS]
    vowels = log_probs[:, columns]
    any_vowel = np.logaddexp.reduce(vowels, axis=1, keepdims=True)
    lenient = log_probs.copy()
    lenient[:, columns] = np.logaddexp(vowels, any_vowel + np.log(OTHER_VOWEL_SHARE))
    return lenient


def log_likelihood(
    log_probs: LogProbs, text: str, other_speech_share: float = OTHER_SPEECH_SHARE
) -> float:
    """CTC's forward algorithm over a spelt text. Each word takes its likeliest pronunciation.

    Entry t of each array here is the log-probability of the first t frames, over the paths that
    have given the phones so far, and end in the last of them (`in_phone`) or in a blank.
    """
    blank = log_probs[:, BLANK]
    outside = np.log(np.exp(blank) + other_speech_share * (1 - np.exp(blank)))
    in_blank = np.concatenate([[0], np.cumsum(outside)])
    before_text = in_blank
    in_phone = np.full_like(in_blank, -np.inf)
    last_phones: set[str] = set()
    for word in text.split(BETWEEN_WORDS):
        pronunciations = [phones.split() for phones in word.split(BETWEEN_PRONUNCIATIONS)]
        endings = [
            _through_word(log_probs, phones, in_phone, in_blank, last_phones)
            for phones in pronunciations
        ]
        in_phone, in_blank = np.max(endings, axis=0)
        last_phones = {phones[-1] for phones in pronunciations}
    after_text = before_text[-1] - before_text
    return float(np.logaddexp.reduce(in_phone + after_text))


def _through_word(
    log_probs: LogProbs,
    phones: Sequence[str],
    in_phone: LogProbs,
    in_blank: LogProbs,
    last_phones: set[str],
) -> tuple[LogProbs, LogProbs]:
    """Extend the paths of `log_likelihood` by one pronunciation of a word."""
    for phone in phones:
        # CTC can repeat a phone only after a blank.
        ready = in_blank if phone in last_phones else np.logaddexp(in_phone, in_blank)
        in_phone = _stay(ready, log_probs[:, UNITS.index(phone)])
        in_blank = _stay(in_phone, log_probs[:, BLANK])
        last_phones = {phone}
    return in_phone, in_blank


def _stay(ready: LogProbs, unit: LogProbs) -> LogProbs:
    """Extend CTC paths by one or more frames of one phone, or of the blank."""
    so_far = np.concatenate([[0], np.cumsum(unit)])
    entered = np.logaddexp.accumulate(ready - so_far)
    return so_far + np.concatenate([[-np.inf], entered[:-1]])


def _text_score(total: float) -> TextScore | None:
    """Give a whole text as one token, so that all rules agree. None if the clip is too short."""
    if total == -np.inf:
        return None
    return TextScore(tokens=(0,), log_probs=(total,), is_ctc=True)
