"""The family of plain wav2vec2 with a CTC head. Variants with adapters go to `any_ctc`."""

from typing import Any

from dalt_backends.contract import Backend, Checkpoint, Options
from dalt_backends.families import any_ctc


class Wav2Vec2Family(any_ctc.AnyCtcFamily):
    def recognises(self, config: dict[str, Any]) -> bool:
        has_adapter = config.get("add_adapter") or config.get("adapter_attn_dim")
        is_usual = not has_adapter and config.get("feat_extract_activation", "gelu") == "gelu"
        return config.get("model_type") in self.model_types and is_usual

    def load(self, checkpoint: Checkpoint, options: Options) -> Backend:
        # The optimised wav2vec2 backend handles vocabularies of letters and phones. A model over
        # word pieces needs the general CTC backend.
        if any_ctc.vocabulary(checkpoint, options.language):
            return super().load(checkpoint, options)
        return any_ctc.FAMILY.load(checkpoint, options)


FAMILY = Wav2Vec2Family("ctc", ("wav2vec2",), is_optimised=True, is_ctc=True)
