"""wav2vec2 with a CTC head, and without adapters."""

from typing import Any

from backends.families.any_ctc import AnyCtc


class Wav2Vec2(AnyCtc):
    def recognises(self, config: dict[str, Any]) -> bool:
        has_adapter = config.get("add_adapter") or config.get("adapter_attn_dim")
        return config.get("model_type") in self.model_types and not has_adapter


FAMILY = Wav2Vec2("ctc", ("wav2vec2",), is_tuned=True, is_ctc=True, needs_float32=True)
