"""Where models come from. `fetch` is the only code in Chartlens that reaches another network."""

import os
from pathlib import Path

from chartlens.errors import SetupError

from .engine.files import MANIFEST, listing


def fetch(name: str, folder: Path | None = None) -> Path:
    """Download weights and tokenizer, never code, into Hugging Face's cache or into `folder`."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import snapshot_download

    try:
        found = snapshot_download(
            name,
            local_dir=folder,
            allow_patterns=["*.safetensors", "*.json", "*.jinja"],
            ignore_patterns=["*/*", "consolidated*"],
        )
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot fetch {name}: {str(error).splitlines()[0]}") from None
    if folder:
        (folder / MANIFEST).write_text(listing(folder))
    return Path(found)


def locate(name_or_folder: str) -> Path:
    """The model's folder on this machine. From here on, the process's hub client stays offline."""
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", USE_HUB_KERNELS="NO")
    if (folder := Path(name_or_folder).expanduser()).is_dir():
        return folder
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name_or_folder, "config.json")
    if not isinstance(config, str):
        raise SetupError(
            f"the model {name_or_folder} is not on this machine; "
            f"run `chartlens models fetch {name_or_folder}`, or name a model folder"
        )
    return Path(config).parent
