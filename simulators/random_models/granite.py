"""A random Granite Speech or Speech Plus, with the real models' multipliers and chat formats."""

import transformers as hf

from simulators.random_models.kit import TINY, Kit, Size, decoder_settings, stock
from simulators.random_models.vocabulary import byte_tokenizer

SPECIALS = ["<|pad|>", "<|end_of_text|>", "<|start_of_role|>", "<|end_of_role|>", "<|audio|>"]
TEMPLATE = "USER: {{ messages[0].content + '\\n ASSISTANT:' }}"
PLUS_TEMPLATE = (
    "{% for message in messages %}<|start_of_role|>{{ message.role }}<|end_of_role|>"
    "{{ message.content + '<|end_of_text|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|start_of_role|>assistant<|end_of_role|>{% endif %}"
)
# With four layers, the layer whose output Speech Plus adds is not also the encoder's middle one.
TINY_ENCODER = Size(4, 16, 2, 64)


def granite(
    encoder: Size = TINY_ENCODER, decoder: Size = TINY, n_tokens: int = 0, *, plus: bool
) -> Kit:
    pad, end = SPECIALS[:2]
    tokenizer = byte_tokenizer(SPECIALS, pad_token=pad, bos_token=end, eos_token=end)
    tokenizer.chat_template = PLUS_TEMPLATE if plus else TEMPLATE
    text_config = hf.GraniteConfig(
        vocab_size=n_tokens or len(tokenizer),
        embedding_multiplier=12.0,
        residual_multiplier=0.22,
        attention_multiplier=decoder.heads / decoder.width,
        logits_scaling=8.0,
        tie_word_embeddings=plus,
        pad_token_id=tokenizer.pad_token_id,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        **decoder_settings(decoder, max(decoder.heads // 4, 1)),
    )
    encoder_config = {
        "num_layers": encoder.layers,
        "hidden_dim": encoder.width,
        "num_heads": encoder.heads,
        "feedforward_mult": encoder.inner // encoder.width,
        "output_dim": 348,
    }
    projector_config = hf.Blip2QFormerConfig(
        num_hidden_layers=2,
        hidden_size=encoder.width,
        num_attention_heads=2 * encoder.heads,
        intermediate_size=encoder.inner,
        encoder_hidden_size=encoder.width * (2 if plus else 1),
        cross_attention_frequency=1,
    )
    if plus:
        model_class = hf.GraniteSpeechPlusForConditionalGeneration
        encoder_config["cat_hidden_layers"] = [3]
    else:
        model_class = hf.GraniteSpeechForConditionalGeneration
    config = model_class.config_class(
        text_config=text_config,
        encoder_config=encoder_config,
        projector_config=projector_config,
        audio_token_index=tokenizer.convert_tokens_to_ids(SPECIALS[-1]),
        has_lora_adapter=False,
        tie_word_embeddings=plus,
    )
    processor = hf.GraniteSpeechProcessor(hf.GraniteSpeechFeatureExtractor(), tokenizer)
    gains = {"o_proj.weight": 10.0, "crossattention.output.dense.weight": 4.0}
    return Kit(stock(model_class, config), [processor], gains=gains)
