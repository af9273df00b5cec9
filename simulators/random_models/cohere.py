"""A random Cohere Transcribe. Like the real one, it names remote code, which must not be run."""

from typing import Any

import transformers as hf

from simulators.random_models.kit import TINY, Kit, Size, decoder_settings, stock
from simulators.random_models.vocabulary import piece_tokenizer

CONTROLS = (
    "endoftext startoftranscript pnc nopnc startofcontext itn noitn timestamp notimestamp "
    "diarize nodiarize emo:undefined de en es fr zh"
)


def cohere(encoder: Size = TINY, decoder: Size = TINY, n_tokens: int = 0) -> Kit:
    specials = ["<unk>", "<|nospeech|>", "<pad>", *(f"<|{name}|>" for name in CONTROLS.split())]
    roles = {"pad_token": specials[2], "eos_token": specials[3], "bos_token": specials[4]}
    tokenizer = piece_tokenizer(specials, **roles)
    marks = {f"{role}_id": specials.index(token) for role, token in roles.items()}
    config = hf.CohereAsrConfig(
        encoder_config={
            "model_type": "parakeet_encoder",
            "num_mel_bins": 128,
            "scale_input": False,
            "subsampling_conv_channels": 4 if encoder == TINY else 256,
        }
        | decoder_settings(encoder, encoder.heads),
        vocab_size=n_tokens or len(tokenizer),
        **decoder_settings(decoder, decoder.heads),
        **marks,
    )
    start = tokenizer.convert_tokens_to_ids("▁")
    files: dict[str, dict[str, Any]] = {
        "generation_config.json": marks | {"decoder_start_token_id": start},
        "preprocessor_config.json": {
            "feature_extractor_type": "CohereAsrFeatureExtractor",
            "feature_size": 128,
            "dither": 1e-5,
            "sampling_rate": 16_000,
        },
        "tokenizer_config.json": roles
        | {
            "tokenizer_class": "CohereAsrTokenizer",
            "auto_map": {"AutoTokenizer": ["tokenization_cohere_asr.CohereAsrTokenizer", None]},
        },
    }
    return Kit(stock(hf.CohereAsrForConditionalGeneration, config), [tokenizer], files)
