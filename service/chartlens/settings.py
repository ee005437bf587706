"""Settings, from `CHARTLENS_*` variables or from files of those names in CHARTLENS_SECRETS_DIR."""

import os
from base64 import b64decode
from ipaddress import ip_address
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, HttpUrl, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from .actors import Role
from .errors import SetupError, explain

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"


class Grant(BaseModel, extra="forbid"):
    """What the members of one of the identity provider's groups may do."""

    roles: set[Role]
    cohorts: set[str] = set()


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
    tls_client_ca: Path | None = None
    lease_seconds: float = Field(default=60, gt=0)
    tick_seconds: float = Field(default=5, gt=0)
    batch_expiry_hours: float = Field(default=24, gt=0)
    max_queued: int = Field(default=1_000_000, gt=0)

    text_days: float = Field(default=90, gt=0, le=40_000)
    run_days: float = Field(default=400, gt=0, le=40_000)
    audit_days: float = Field(default=2192, gt=0, le=40_000)

    idle_minutes: float = Field(default=15, gt=0, le=480)
    oidc_issuer: HttpUrl | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: str = "openid profile"
    oidc_name_claim: str = "preferred_username"
    oidc_groups_claim: str = "groups"
    oidc_groups: dict[str, Grant] = {}
    webhook_url: HttpUrl | None = None
    webhook_secret: SecretStr | None = None

    url: HttpUrl = HttpUrl("http://127.0.0.1:8470")
    token: SecretStr | None = None
    ca_file: Path | None = None
    client_cert: Path | None = None

    @property
    def webhook_key(self) -> bytes:
        secret = self.webhook_secret.get_secret_value().strip() if self.webhook_secret else ""
        return b64decode(secret[6:]) if secret.startswith("whsec_") else secret.encode()

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        for name in ("webhook_url", "oidc_issuer"):
            if (url := getattr(self, name)) and not is_private(url):
                raise ValueError(f"{name.upper()} must be https, unless it is on this machine")
        if self.oidc_issuer and not (
            self.oidc_client_id and self.oidc_groups and is_private(self.url)
        ):
            raise ValueError("OIDC_ISSUER needs OIDC_CLIENT_ID, OIDC_GROUPS, and an https URL")
        if self.tls_client_ca and not self.tls_cert:
            raise ValueError("TLS_CLIENT_CA needs TLS_CERT")
        if max(self.text_days, self.run_days) > self.audit_days:
            raise ValueError("AUDIT_DAYS may not be shorter than TEXT_DAYS or RUN_DAYS")
        if self.drop_dir and any(own.stat().st_mode & 0o002 for own in self.drop_dir.glob("*/")):
            raise ValueError("every user can write to a folder in DROP_DIR; run chmod o-w on it")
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
    except SettingsError as error:
        raise SetupError(f"bad CHARTLENS_ setting: {error}; it takes JSON") from None
