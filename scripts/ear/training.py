"""Train `ear` from whisper-tiny.en's encoder, on one processor core."""

import copy
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from dalt_backends.contract import Options
from dalt_backends.english import CONSONANTS, Phones
from dalt_backends.models.ear import Ear
from dalt_backends.models.ear_network import N_LAYERS, N_MELS, UNITS, WIDTH, EarNetwork
from scripts.ear.batches import Batch, Batches
from scripts.ear.damage import Damage
from scripts.ear.speech import Speech, SpeechSource

WHISPER = "openai/whisper-tiny.en"
WHISPER_REVISION = "87c7102498dcde7456f24cfd30239ca606ed9063"
# The result is the mean of the teacher's weights at these steps. On the talker F1, it heard better
# in noise than the weights at the end of the schedule, which had begun to memorize the corpora.
KEPT_STEPS = (7_000, 9_000)
SCHEDULE_STEPS = 13_500
WARM_UP_STEPS = 60
# The learning rate falls towards zero over this last share of the schedule.
DECAY_SHARE = 0.6
# The weights that come from Whisper learn at the first rate, and the new heads at the second.
LEARNING_RATES = (2.5e-4, 1.5e-3)
STEPS_A_CHECKPOINT = 500
# The loss on minimal pairs sets each word against this many wrong consonants.
N_RIVALS = 5
PAIR_WEIGHT = 4.0
SPECTRUM_WEIGHT = 25.0
TEACHER_WEIGHT = 1.0
# A temperature softens the teacher's probabilities, to show which phones sound alike.
TEMPERATURE = 2.0
FIRST_TAUGHT_STEP = 400
STEPS_A_TEACHER = 25
# The teacher is a running average of the network's weights, which moves this far at each update.
AVERAGING = 0.15
# The losses are divided by a typical number of clips, so every clip weighs the same in any batch.
TYPICAL_BATCH = 40
# A word's edges are its first and its last phone.
EDGES = (0, -1)


def train(data: Path, work: Path, weights: Path) -> None:
    """Write the weights. A run that was stopped goes on from its last checkpoint in `work`."""
    torch.manual_seed(0)
    generator = np.random.default_rng(0)
    source = SpeechSource(work, generator)
    batches = Batches(source, Damage(data / "noise", source, generator), generator)
    learner = Learner(source, generator)
    encoder = [one for name, one in learner.network.named_parameters() if "head" not in name]
    heads = [*learner.network.head.parameters(), *learner.spectrum_head.parameters()]
    groups = [{"params": encoder}, {"params": heads}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.05, fused=True)

    checkpoint, done = work / "checkpoint.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        learner.load_state_dict(saved["learner"])
        optimizer.load_state_dict(saved["optimizer"])
        generator.bit_generator.state = saved["generator"]
        done = saved["done"]

    losses = []
    for step in range(done + 1, max(KEPT_STEPS) + 1):
        decay = (SCHEDULE_STEPS + 1 - step) / (DECAY_SHARE * SCHEDULE_STEPS)
        share = min(step / WARM_UP_STEPS, 1, decay)
        for group, rate in zip(optimizer.param_groups, LEARNING_RATES, strict=True):
            group["lr"] = share * rate
        if step % STEPS_A_TEACHER == 1:
            teacher = learner.new_teacher()
        parts = learner(batches.draw(), teacher if step > FIRST_TAUGHT_STEP else None)
        parts.sum().backward()
        nn.utils.clip_grad_norm_(encoder + heads, 5.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(parts.detach().numpy())
        if step in KEPT_STEPS:
            halves = {name: one.half() for name, one in learner.average.state_dict().items()}
            save_file(halves, work / f"step-{step}.safetensors")
        if step % STEPS_A_CHECKPOINT == 0:
            saved = {
                "learner": learner.state_dict(),
                "optimizer": optimizer.state_dict(),
                "generator": generator.bit_generator.state,
                "done": step,
            }
            draft = checkpoint.with_suffix(".draft")
            torch.save(saved, draft)
            draft.replace(checkpoint)
            print(time.strftime("%X"), f"step {step}, losses", np.mean(losses, axis=0), flush=True)
            losses.clear()
    kept = [load_file(work / f"step-{step}.safetensors") for step in KEPT_STEPS]
    means = {name: torch.stack([one[name] for one in kept]).float().mean(0) for name in kept[0]}
    save_file({name: mean.half() for name, mean in means.items()}, weights)


class Learner(nn.Module):
    """The network with its losses, and with the parts that only training uses."""

    def __init__(self, source: SpeechSource, generator: np.random.Generator) -> None:
        super().__init__()
        self.network = from_whisper()
        # An output frame covers two frames of the spectrogram.
        self.spectrum_head = nn.Linear(WIDTH, 2 * N_MELS)
        self.average = copy.deepcopy(self.network).requires_grad_(False)
        self.generator = generator
        self.frequencies = {edge: _consonant_weights(source, edge) for edge in EDGES}

    @torch.no_grad()
    def new_teacher(self) -> EarNetwork:
        """Update the running average of the network's weights, and give a fast copy of it."""
        for average, now in zip(self.average.parameters(), self.network.parameters(), strict=True):
            average.lerp_(now, AVERAGING)
        return Ear(copy.deepcopy(self.average), Options(dtype="bfloat16")).network

    def forward(self, batch: Batch, teacher: EarNetwork | None) -> Tensor:
        """The losses on the phones, on minimal pairs, on the clean spectrogram, and on the teacher.

        The teacher hears each clip before it was damaged, and the network learns to answer alike.
        """
        n_clips, n_frames, _ = batch.mels.shape
        # Some clips pretend to start late, so that the network can hear a word anywhere in 30 s.
        latest = np.where(self.generator.random((n_clips, 1)) < 0.3, 1500, 40)
        first_position = torch.from_numpy(self.generator.integers(latest))
        with torch.autocast("cpu", torch.bfloat16):
            lengths = torch.full((n_clips,), n_frames)
            frames = self.network.encode(batch.mels, lengths, first_position)
            logits = self.network.head(frames)
            guessed_mels = self.spectrum_head(frames).view(n_clips, -1, N_MELS)[:, :n_frames]
        log_probs = logits.float().log_softmax(-1)

        phone_loss = _ctc_losses(log_probs, [speech.phones for speech in batch.speech]).sum()
        pair_loss = self._pair_loss(log_probs, batch.speech)
        # The network need not predict what lies over 58 dB below the loudest frame.
        audible_mels = batch.clean_mels.clamp_min(-0.2)
        spectrum_loss = functional.smooth_l1_loss(guessed_mels.float(), audible_mels, beta=0.1)
        teacher_loss = torch.zeros(())
        if teacher:
            taught = teacher(batch.clean_mels, lengths, first_position)
            own, wanted = ((one / TEMPERATURE).log_softmax(-1) for one in (log_probs, taught))
            teacher_loss = functional.kl_div(own, wanted, reduction="sum", log_target=True)
        weighted = [
            phone_loss,
            PAIR_WEIGHT * pair_loss,
            SPECTRUM_WEIGHT * n_clips * spectrum_loss,
            TEACHER_WEIGHT * teacher_loss,
        ]
        return torch.stack(weighted) / TYPICAL_BATCH

    def _pair_loss(self, log_probs: Tensor, spoken: Sequence[Speech]) -> Tensor:
        """The loss on choices between each word and copies with another first or last consonant.

        A consonant is a rival as often as it is spoken, so guessing common ones gains nothing.
        """
        rows, texts = [], []
        for row, speech in enumerate(spoken):
            edges = [edge for edge in EDGES if speech.phones[edge] in CONSONANTS]
            if not speech.is_one_word or not edges:
                continue
            edge = edges[self.generator.integers(len(edges))]
            chances = self.frequencies[edge] * (np.array(CONSONANTS) != speech.phones[edge])
            chances /= chances.sum()
            texts.append(speech.phones)
            for rival in self.generator.choice(CONSONANTS, N_RIVALS, replace=False, p=chances):
                phones = list(speech.phones)
                phones[edge] = rival
                texts.append(tuple(phones))
            rows += [row] * (1 + N_RIVALS)
        if not rows:
            return torch.zeros(())
        losses = _ctc_losses(log_probs[rows], texts).view(-1, 1 + N_RIVALS)
        return functional.softplus(losses[:, :1] - losses[:, 1:]).mean(dim=1).sum()


def from_whisper() -> EarNetwork:
    """The network with the weights of Whisper's encoder, and a random head."""
    stored = load_file(hf_hub_download(WHISPER, "model.safetensors", revision=WHISPER_REVISION))
    whisper = {name.removeprefix("model.encoder."): one for name, one in stored.items()}
    for name in ("conv1.weight", "conv2.weight"):
        whisper[name] = whisper[name].transpose(1, 2).flatten(1)
    sources = {"first": "conv1", "second": "conv2", "norm": "layer_norm"}
    for number in range(N_LAYERS):
        layer = f"layers.{number}"
        whisper[f"{layer}.self_attn.k_proj.bias"] = torch.zeros(WIDTH)
        for part in ("weight", "bias"):
            projections = [whisper[f"{layer}.self_attn.{one}_proj.{part}"] for one in "qkv"]
            whisper[f"{layer}.joined.{part}"] = torch.cat(projections)
        sources |= {
            f"{layer}.attention_norm": f"{layer}.self_attn_layer_norm",
            f"{layer}.query_key_value": f"{layer}.joined",
            f"{layer}.attention_out": f"{layer}.self_attn.out_proj",
            f"{layer}.feed_forward_norm": f"{layer}.final_layer_norm",
            f"{layer}.widen": f"{layer}.fc1",
            f"{layer}.narrow": f"{layer}.fc2",
        }
    network = EarNetwork()
    for ours, theirs in sources.items():
        own_weights = {part: whisper[f"{theirs}.{part}"] for part in ("weight", "bias")}
        network.get_submodule(ours).load_state_dict(own_weights)
    # Most frames are blank, so a head that starts by saying so saves many steps.
    with torch.no_grad():
        network.head.weight *= 0.3
        network.head.bias[UNITS.index("<blank>")] = 5.0
    return network


def _ctc_losses(log_probs: Tensor, texts: Sequence[Phones]) -> Tensor:
    """Minus the log-likelihood of each clip's text, or 0 where the text does not fit."""
    return functional.ctc_loss(
        log_probs.transpose(0, 1),
        torch.tensor([UNITS.index(phone) for text in texts for phone in text]),
        input_lengths=torch.full((len(texts),), log_probs.shape[1]),
        target_lengths=torch.tensor([len(text) for text in texts]),
        reduction="none",
        zero_infinity=True,
    )


def _consonant_weights(source: SpeechSource, edge: int) -> np.ndarray:
    """How often each of CONSONANTS is drawn at that edge of a word, up to a factor."""
    phones = [word.phones[edge] for word in source.words]
    totals = pd.Series(source.weights).groupby(phones).sum()
    return totals.reindex(CONSONANTS, fill_value=0).to_numpy()
