"""Settings of a process, read from RAINCAST_* environment variables."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

Words = Annotated[list[str], NoDecode, BeforeValidator(lambda text: text.replace(",", " ").split())]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RAINCAST_", env_ignore_empty=True)

    redis_url: SecretStr | None = None
    data_dir: Path = Field(default_factory=lambda: Path.home() / ".local" / "share" / "raincast")
    model: str | None = None
    device: str | None = None
    max_regions: int = Field(1000, ge=1)
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"
    lease_seconds: float = Field(12, ge=1)
    cors_origins: Words = Field([], validate_default=False)
    basemap_url: str | None = Field(None, pattern=r"^(https?:/)?/.*\{z\}")
    basemap_attribution: str = ""

    @property
    def redis_socket(self) -> Path:
        """Where the Redis that `raincast serve` starts listens."""
        return self.data_dir.absolute() / "redis" / "socket"
