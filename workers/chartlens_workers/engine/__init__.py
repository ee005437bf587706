"""Token ids in, every layer's answer logits out. Needs only torch, transformers and numpy."""
