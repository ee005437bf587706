"""Settings, from `CHARTLENS_*` variables or from files of those names in CHARTLENS_SECRETS_DIR."""

import os
from base64 import b64decode
from ipaddress import ip_address
from pathlib import Path
from typing import Self

from pydantic import Field, HttpUrl, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from .errors import SetupError, explain

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CHARTLENS_", env_ignore_empty=True)

    home: Path = Path("~/.local/share/chartlens").expanduser()
    model: str = DEFAULT_MODEL
    dtype: str = "auto"
    policy_dir: Path | None = None

    database_url: SecretStr | None = None
    redis_url: SecretStr = SecretStr("redis://127.0.0.1:6379/0")
    keys_dir: Path | None = None
    checkpoint_dir: Path | None = None
    drop_dir: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    lease_seconds: float = Field(default=60, gt=0)
    tick_seconds: float = Field(default=5, gt=0)
    batch_expiry_hours: float = Field(default=24, gt=0)
    webhook_url: HttpUrl | None = None
    webhook_secret: SecretStr | None = None

    url: HttpUrl = HttpUrl("http://127.0.0.1:8470")
    token: SecretStr | None = None
    ca_file: Path | None = None

    @property
    def webhook_key(self) -> bytes:
        secret = self.webhook_secret.get_secret_value().strip() if self.webhook_secret else ""
        return b64decode(secret[6:]) if secret.startswith("whsec_") else secret.encode()

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if self.webhook_url and not is_private(self.webhook_url):
            raise ValueError("WEBHOOK_URL must be https, unless it is on this machine")
        if self.webhook_url and len(self.webhook_key) < 24:
            raise ValueError("WEBHOOK_URL needs a WEBHOOK_SECRET of 24 bytes or more")
        return self


def is_private(url: HttpUrl) -> bool:
    """Whether nobody on the network can read what is sent there."""
    return url.scheme == "https" or is_loopback(url.host or "")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def load_settings() -> Settings:
    try:
        return Settings(_secrets_dir=os.environ.get("CHARTLENS_SECRETS_DIR"))
    except ValidationError as error:
        raise SetupError(f"bad CHARTLENS_ setting: {explain(error.errors())}") from None
