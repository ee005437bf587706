"""A real one-head model, wired by hand so that a test knows its answers.

Asked about diabetes, it says Yes to a note with " diabetes", is in doubt about " Diabetes", and
otherwise says No.
"""

import torch
import transformers
import yaml

WORDS = ("diabetes", "asthma", "cancer", "stroke")
POLICY = {
    "name": "wired",
    "version": "1",
    "prompt": {
        "system": "Read this note from the hospital, and then say whether it has the word.",
        "user": "{note}",
        "reply": "{phrase}",
    },
    "options": [
        {"label": "yes", "spellings": [" Yes"], "side": "positive"},
        {"label": "no", "spellings": [" No"], "side": "negative"},
    ],
    "sex_probe": {},
    "questions": {word: word for word in WORDS},
}
PURPOSE = {"protocol": "IRB-7", "purpose": "A trial", "expires": "2099-01-01"}
COHORT = {
    "name": "study",
    "policy": "wired",
    "include": {"all": [{"question": "diabetes"}, {"not": {"question": "asthma"}}]},
    **PURPOSE,
}
CONSTANT, STRENGTH, FOUND, ASKED, SEEN = 0, 1, 2, 4, 8  # places in the hidden state


@torch.no_grad()
def save_wired_model(folder, tokenizer):
    config = transformers.SmolLM3Config(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=4,
        num_hidden_layers=4,
        num_attention_heads=1,
        num_key_value_heads=1,
        no_rope_layer_interval=1,
        tie_word_embeddings=False,
        pad_token_id=0,
        bos_token_id=1,
        eos_token_id=2,
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, weights in model.named_parameters():
        weights.fill_("norm" in name)

    def token(text):
        return tokenizer.encode(text)[-1]

    embedding, attention = model.model.embed_tokens.weight, model.model.layers[0].self_attn
    embedding[:, CONSTANT] = 100  # so that each norm only divides by 25
    for at, word in enumerate(WORDS):
        embedding[token(word), ASKED + at] = 1
        for spelling, strength in ((word, 1), (word.title(), 0.5)):
            embedding[token(f" {spelling}"), [SEEN + at, STRENGTH]] = torch.tensor([1.0, strength])
        attention.q_proj.weight[at, ASKED + at] = attention.k_proj.weight[at, SEEN + at] = 250
    attention.v_proj.weight[0, STRENGTH], attention.o_proj.weight[FOUND, 0] = 25, 1
    model.lm_head.weight[token(" Yes"), FOUND] = 25 * 8
    model.lm_head.weight[token(" No"), CONSTANT] = 1
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def write_site(folder, **changes):
    """The policy and the cohort, as a site keeps them."""
    (folder / "cohorts").mkdir(parents=True, exist_ok=True)
    (folder / "wired.yaml").write_text(yaml.safe_dump(POLICY))
    (folder / "cohorts/study.yaml").write_text(yaml.safe_dump(COHORT | changes))
    return folder
