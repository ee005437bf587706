"""Folders that a wheel carries inside the package and a checkout keeps at its top level."""

from pathlib import Path


def shipped(name: str) -> Path:
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name
