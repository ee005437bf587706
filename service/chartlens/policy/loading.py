"""Policies from YAML files, by name or by path."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from chartlens.errors import InputError
from chartlens.intake.text import decode
from chartlens.messages import validated
from chartlens.resources import shipped

from .schema import Policy

DEFAULT_POLICY = "comorbidities"


class TextLoader(yaml.BaseLoader):
    """Every scalar stays text (plain YAML reads `no` as false), and no key may come twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        _unique([(key.value, None) for key, _ in node.value])
        return mapping


def named_files(site_folder: Path | None, subfolder: str = "") -> dict[str, Path]:
    """A site's file takes the place of a shipped one of its name."""
    folders = [shipped("policies"), *([site_folder] if site_folder else [])]
    return {path.stem: path for own in folders for path in sorted((own / subfolder).glob("*.y*ml"))}


def named_policy(name: str, site_folder: Path | None = None) -> Policy:
    """A site's policy or a shipped one. `name` is never taken as a path."""
    if name not in (files := named_files(site_folder)):
        raise InputError(f"unknown policy; the known ones are: {', '.join(sorted(files))}")
    return policy_file(files[name])


def is_file_name(name: str) -> bool:
    return Path(name).suffix.lower() in {".yaml", ".yml"} or Path(name).is_file()


def load_policy(name_or_file: str, site_folder: Path | None = None) -> Policy:
    if is_file_name(name_or_file):
        return policy_file(Path(name_or_file))
    try:
        return named_policy(name_or_file, site_folder)
    except InputError as error:
        raise InputError(f"{name_or_file}: {error}") from None


def policy_file(path: Path) -> Policy:
    fields = mapping_in(path)
    if isinstance(fields.get("validations"), list):
        fields["validations"] = [_validation(entry, path) for entry in fields["validations"]]
    return validated(Policy, fields, path.name)


def with_questions(policy: Policy, phrases: Mapping[str, Any]) -> Policy:
    return validated(Policy, policy.model_dump() | {"questions": phrases}, "the questions given")


def _validation(entry: Any, policy_path: Path) -> Any:
    if not isinstance(entry, str):
        return entry
    # A copy of a shipped policy still finds the shipped validations.
    beside = policy_path.parent / entry
    packaged = shipped("policies") / entry
    return mapping_in(packaged if packaged.is_file() and not beside.is_file() else beside)


def mapping_in(path: Path) -> dict[str, Any]:
    try:
        text = decode(path.read_bytes())
        if path.suffix.lower() == ".json":
            fields = json.loads(text, object_pairs_hook=_unique)
        else:
            fields = yaml.load(text, TextLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"{path.name}: {error}") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path.name}: expected a mapping of names to values")
    return fields


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"{key!r} is given twice")
        mapping[key] = value
    return mapping
