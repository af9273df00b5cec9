"""The published method for Granite Speech, with its own processor and `generate()`."""

from typing import Any

from transformers import AutoModelForSpeechSeq2Seq, GraniteSpeechProcessor

from dalt_backends.contract import Checkpoint, Options, Samples
from dalt_backends.families.granite import REQUEST
from dalt_backends.loading import load_model, load_part
from dalt_backends.reference.beam_search import BeamSearch


class GraniteSearch(BeamSearch):
    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        self.model = load_model(AutoModelForSpeechSeq2Seq, checkpoint, options)
        self.processor = load_part(GraniteSpeechProcessor, checkpoint)
        super().__init__(self.processor.tokenizer)
        self.chat = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": REQUEST}], tokenize=False, add_generation_prompt=True
        )
        # Only some versions of transformers divide Granite's logits by `logits_scaling`. Setting
        # that factor to 1 and dividing the logits ourselves gives the same result with every
        # version.
        text_config = self.model.config.text_config
        divisor, text_config.logits_scaling = text_config.logits_scaling, 1.0
        if not options.as_published:
            self.model.lm_head.register_forward_hook(lambda _, __, logits: logits / divisor)

    def inputs(self, samples: Samples) -> dict[str, Any]:
        inputs = self.processor(self.chat, samples, return_tensors="pt")
        return dict(inputs.to(self.model.device))


load = GraniteSearch
