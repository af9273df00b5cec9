"""A CTC model through its stock extractor and `torch.nn.CTCLoss`."""

import torch
from transformers import Wav2Vec2FeatureExtractor, Wav2Vec2ForCTC

from backends.contract import SAMPLE_RATE, Checkpoint, Options, Samples
from backends.loading import load_model, load_part
from backends.reference import Choice


class CtcLoss:
    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        self.model = load_model(Wav2Vec2ForCTC, checkpoint, options)
        self.extractor = load_part(Wav2Vec2FeatureExtractor, checkpoint)
        self.vocabulary = checkpoint.read_json("vocab.json")
        self.loss = torch.nn.CTCLoss(blank=self.model.config.pad_token_id)

    @torch.inference_mode()
    def choose(self, samples: Samples, first: str, second: str) -> Choice:
        inputs = self.extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        log_probs = self.model(**inputs.to(self.model.device)).logits[0].log_softmax(-1)
        losses = []
        for text in (first, second):
            target = torch.tensor([self.vocabulary[symbol] for symbol in text.split(" ")])
            target = target.to(log_probs.device)
            losses.append(self.loss(log_probs, target, [len(log_probs)], [len(target)]))
        return Choice(bool(losses[0] < losses[1]), (losses[0] - losses[1]).abs().sigmoid().item())


load = CtcLoss
