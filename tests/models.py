"""A small real model, and tiny random ones of each architecture."""

import torch
import transformers

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ARCHITECTURES = {
    "llama": {},
    "mistral": {"sliding_window": 12},
    "qwen3": {"head_dim": 8},
    "smollm3": {"no_rope_layer_interval": 2},
}


def tiny_model(kind, layers=6, vocabulary=200, **settings):
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=vocabulary,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=layers,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=8192,
        initializer_range=0.2,  # large enough for the prompt to move the answer
        pad_token_id=0,
        bos_token_id=1,
        eos_token_id=2,
        **ARCHITECTURES.get(kind, {}) | settings,
    )
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def save_tiny_model(folder, tokenizer_folder):
    """A random Llama with a real tokenizer."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_folder)
    tokenizer.save_pretrained(folder)
    tiny_model("llama", layers=12, vocabulary=len(tokenizer)).save_pretrained(folder)
    return folder


@torch.inference_mode()
def plain_logits(model, prompt, answer_ids):
    """Every layer's logits by transformers alone. Its last hidden state is normed already."""
    output = model(torch.tensor([prompt]), output_hidden_states=True)
    inner = [model.lm_head(model.model.norm(h[0, -1])) for h in output.hidden_states[1:-1]]
    return torch.stack([*inner, output.logits[0, -1]])[:, answer_ids].numpy()
