"""One spelling of a JSON value, for whatever is hashed, signed or compared."""

import hashlib
import json
from typing import Any


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def digest(text: str) -> str:
    """For policies and prompts. Patient data gets a keyed HMAC, never this."""
    return hashlib.sha256(text.encode()).hexdigest()
