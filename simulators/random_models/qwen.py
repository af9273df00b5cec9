"""A random Qwen3-ASR, and the Qwen3 decoder that Canary-Qwen has too."""

from typing import Any

import transformers as hf

from simulators.random_models.kit import TINY, Kit, Size, decoder_settings, stock
from simulators.random_models.vocabulary import byte_tokenizer

CHAT_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
AUDIO_TOKENS = {
    "audio_bos_token": "<|audio_start|>",
    "audio_eos_token": "<|audio_end|>",
    "audio_token": "<|audio_pad|>",
}
TEMPLATE = (
    "{{ '<|im_start|>system\\n<|im_end|>\\n' }}{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' }}{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<|audio_start|><|audio_pad|><|audio_end|>' }}"
    "{% endfor %}{{ '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


def qwen3(size: Size, n_tokens: int, specials: list[str], **roles: Any) -> tuple[Any, Any]:
    """The config and the tokenizer of a Qwen3 language model."""
    tokenizer = byte_tokenizer(
        CHAT_TOKENS + specials, pad_token=CHAT_TOKENS[0], eos_token=CHAT_TOKENS[2], **roles
    )
    if n_tokens:  # for timing at the real size, the prompt must have its real number of tokens
        tokenizer.add_tokens(["system", "user", "assistant", "language"])
    config = hf.Qwen3Config(
        vocab_size=n_tokens or len(tokenizer) + 8,  # Qwen3 has more rows than tokens
        head_dim=8 if size == TINY else 128,
        tie_word_embeddings=True,
        rope_parameters={"rope_type": "default", "rope_theta": 1e6},
        **decoder_settings(size, size.heads // 2),
    )
    return config, tokenizer


def qwen(encoder: Size = TINY, decoder: Size = TINY, n_tokens: int = 0) -> Kit:
    specials = [*AUDIO_TOKENS.values(), "<asr_text>"]
    text_config, tokenizer = qwen3(decoder, n_tokens, specials, extra_special_tokens=AUDIO_TOKENS)
    marks = {
        "eos_token_id": [tokenizer.pad_token_id, tokenizer.eos_token_id],
        "pad_token_id": tokenizer.eos_token_id,
    }
    audio_config = hf.Qwen3ASREncoderConfig(
        encoder_layers=encoder.layers,
        d_model=encoder.width,
        encoder_attention_heads=encoder.heads,
        encoder_ffn_dim=encoder.inner,
        downsample_hidden_size=4 if encoder == TINY else 480,
        output_dim=decoder.width,
    )
    config = hf.Qwen3ASRConfig(
        audio_config=audio_config,
        text_config=text_config,
        audio_token_id=tokenizer.audio_token_id,
        **marks,
    )
    processor = hf.Qwen3ASRProcessor(hf.Qwen3ASRFeatureExtractor(), tokenizer, TEMPLATE)
    build = stock(hf.Qwen3ASRForConditionalGeneration, config)
    return Kit(build, [processor], {"generation_config.json": marks})
