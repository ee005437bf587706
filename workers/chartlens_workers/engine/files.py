"""A model's files: the digest that names them, and the manifest that travels with them."""

import hashlib
from pathlib import Path

from .errors import ModelError

# The files that decide an answer. Sampling settings do not: nothing is sampled.
MODEL_FILES = (
    "*.safetensors",
    "model.safetensors.index.json",
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
)
MANIFEST = "chartlens.sha256"


def listing(folder: Path) -> str:
    """What `sha256sum` prints for the model's files, in name order."""
    lines = []
    for path in sorted({path for pattern in MODEL_FILES for path in folder.glob(pattern)}):
        with path.open("rb") as file:
            lines.append(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}\n")
    return "".join(lines)


def folder_digest(folder: Path) -> str:
    """Of the listing, which must be the manifest's if the folder has one."""
    found = listing(folder)
    manifest = folder / MANIFEST
    if manifest.exists():
        listed = manifest.read_text(errors="replace").strip().splitlines()
        if differing := set(found.splitlines()) ^ set(listed):
            name = min(line.partition("  ")[2] for line in differing)
            raise ModelError(f"{folder / name} does not match {MANIFEST}; fetch or copy it again")
    return hashlib.sha256(found.encode()).hexdigest()
