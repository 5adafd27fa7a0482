"""Settings of a process, read from RAINCAST_* environment variables."""

import base64
import re
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AnyHttpUrl, BeforeValidator, Field, Secret, SecretStr, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

KEY = r"[A-Za-z0-9._~+/=-]{16,}"
# 24 to 64 bytes in base64, as Standard Webhooks asks
WEBHOOK_SECRET = r"whsec_([A-Za-z0-9+/]{4}){8,21}([A-Za-z0-9+/]{2}(==)?|[A-Za-z0-9+/]{3}=?)?"

Role = Literal["write", "operator", "read"]

T = TypeVar("T")
Words = Annotated[list[T], NoDecode, BeforeValidator(lambda text: text.replace(",", " ").split())]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="RAINCAST_", env_ignore_empty=True, hide_input_in_errors=True
    )

    redis_url: SecretStr | None = None
    data_dir: Path = Field(default_factory=lambda: Path.home() / ".local" / "share" / "raincast")
    model: str | None = None
    weights_dir: Path | None = None
    max_models: int = Field(4, ge=1)
    device: str | None = None
    archive_dir: Path | None = None
    archive_days: float = Field(365, gt=0)
    archive_forecast_days: float = Field(14, gt=0)
    archive_reserve_gb: float = Field(5, ge=0)
    write_keys: Words[SecretStr] = Field([], validate_default=False)
    operator_keys: Words[SecretStr] = Field([], validate_default=False)
    read_keys: Words[SecretStr] = Field([], validate_default=False)
    open_reads: bool = False
    max_regions: int = Field(1000, ge=1)
    max_uploads: int = Field(64, ge=1)
    max_streams: int = Field(10_000, ge=1)
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"
    lease_seconds: float = Field(12, ge=1)
    cors_origins: Words[str] = Field([], validate_default=False)
    basemap_url: str | None = Field(None, pattern=r"^(https?:/)?/.*\{z\}")
    basemap_attribution: str = ""
    webhook_url: Secret[AnyHttpUrl] | None = None  # such a URL often holds a token
    webhook_secret: Words[SecretStr] = Field([], validate_default=False)
    notify_file: Path | None = None
    heartbeat_url: Secret[AnyHttpUrl] | None = None
    public_url: AnyHttpUrl | None = None

    @model_validator(mode="after")
    def _links_can_be_made(self) -> Self:
        if self.notify_file and not self.public_url:
            raise ValueError(
                "RAINCAST_NOTIFY_FILE needs RAINCAST_PUBLIC_URL, the address at which people open the map"
            )
        if (url := self.public_url) and (url.username or url.password or url.query or url.fragment):
            raise ValueError("RAINCAST_PUBLIC_URL goes into every message, so it takes no password, ? or #")
        return self

    @model_validator(mode="after")
    def _keys_are_sound(self) -> Self:
        secrets = []
        for role, entries in self.keys.items():
            for number, entry in enumerate(entries, 1):
                if not re.fullmatch(KEY + r"(:[\w.-]+)*", entry.get_secret_value()):
                    raise ValueError(
                        f"key {number} of RAINCAST_{role.upper()}_KEYS must be 16 or more letters, digits or "
                        "._~+/=- (try `openssl rand -hex 24`), and may have :REGION after it"
                    )
                secrets.append(entry.get_secret_value().partition(":")[0])
        if len(set(secrets)) < len(secrets):
            raise ValueError("a key is listed twice; give a key all its regions, as KEY:north:south")
        return self

    @model_validator(mode="after")
    def _webhook_is_sound(self) -> Self:
        if bool(self.webhook_url) != bool(self.webhook_secret):
            raise ValueError("RAINCAST_WEBHOOK_URL and RAINCAST_WEBHOOK_SECRET go together: set both")
        if not all(re.fullmatch(WEBHOOK_SECRET, one.get_secret_value()) for one in self.webhook_secret):
            raise ValueError(
                "RAINCAST_WEBHOOK_SECRET must be whsec_ and then 24 to 64 bytes in base64 (try "
                "`echo whsec_$(openssl rand -base64 32)`)"
            )
        return self

    @property
    def keys(self) -> dict[Role, list[SecretStr]]:
        return {"write": self.write_keys, "operator": self.operator_keys, "read": self.read_keys}

    @property
    def public_base(self) -> str:
        """What a path is added to, to make a link. It is empty if no public URL is set."""
        return str(self.public_url or "").rstrip("/")

    @property
    def webhook_keys(self) -> list[bytes]:
        encoded = (one.get_secret_value().removeprefix("whsec_") for one in self.webhook_secret)
        return [base64.b64decode(text + "==") for text in encoded]

    @property
    def weights_folder(self) -> Path:
        """Where the models that regions name are."""
        return self.weights_dir or self.data_dir / "weights"

    @property
    def redis_socket(self) -> Path:
        """Where the Redis that `raincast serve` starts listens."""
        return self.data_dir.absolute() / "redis" / "socket"
