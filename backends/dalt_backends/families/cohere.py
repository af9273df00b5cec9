"""The family of Cohere Transcribe."""

from typing import Any

from dalt_backends.contract import SAMPLE_RATE, Checkpoint, Family, Samples

LANGUAGES = "ar de el en es fr it ja ko nl pl pt vi zh"


class CohereFamily(Family):
    def inputs(self, checkpoint: Checkpoint, processor: Any, clip: Samples, language: str) -> Any:
        inputs = processor(clip, language=language, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        # The chunk index only serves to join the transcripts of clips over 35 s, so drop it.
        inputs.pop("audio_chunk_index", None)
        return inputs


FAMILY = CohereFamily("cohere", ("cohere_asr",), is_optimised=True, known_languages=LANGUAGES)
