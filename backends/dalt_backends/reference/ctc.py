"""The published method for CTC models: their own tokenizer and extractor, and torch's CTC loss."""

import torch
from transformers import AutoFeatureExtractor, AutoTokenizer

from dalt_backends import phones
from dalt_backends.contract import SAMPLE_RATE, Checkpoint, Options, Samples
from dalt_backends.families import any_ctc
from dalt_backends.loading import load_part
from dalt_backends.models.general import count_frames, load_ctc
from dalt_backends.reference import Choice


class CtcLoss:
    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        self.model = load_ctc(checkpoint, options)
        self.extractor = load_part(AutoFeatureExtractor, checkpoint)
        self.lacks_espeak = any_ctc.uses_phones(checkpoint) and not phones.start_espeak()
        settings: dict[str, object] = {"do_phonemize": False} if self.lacks_espeak else {}
        if any_ctc.has_adapters(checkpoint):
            settings["target_lang"] = any_ctc.adapter_of(options.language)
        self.tokenizer = load_part(AutoTokenizer, checkpoint, **settings)
        self.loss = torch.nn.CTCLoss(blank=self.model.config.pad_token_id)

    def encode(self, text: str) -> list[int]:
        # Without espeak, give the tokenizer the stored phones that espeak would have made.
        if self.lacks_espeak:
            text = f"{phones.stored()[text]} {self.tokenizer.word_delimiter_token or ''}"
        elif "e" not in self.tokenizer.get_vocab():
            text = text.upper()
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    @torch.inference_mode()
    def choose(self, samples: Samples, first: str, second: str) -> Choice:
        inputs = self.extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        logits = self.model(**inputs.to(self.model.device)).logits[0]
        log_probs = logits[: count_frames(self.model, inputs)].log_softmax(-1)
        losses = []
        for text in (first, second):
            target = torch.tensor(self.encode(text), device=log_probs.device)
            losses.append(self.loss(log_probs, target, [len(log_probs)], [len(target)]))
        return Choice(bool(losses[0] < losses[1]), (losses[0] - losses[1]).abs().sigmoid().item())


load = CtcLoss
