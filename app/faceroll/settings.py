"""Operator settings. Each field name is public, as the variable FACEROLL_<NAME>."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    Field,
    FilePath,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    StringConstraints,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from faceroll import data_directory
from faceroll.cpu_limits import count_usable_cpus
from faceroll.mqtt_url import MqttUrl
from faceroll_core.execution_providers import CPU, EXECUTION_PROVIDERS
from faceroll_core.model_registry import DEFAULT_EMBEDDER, EMBEDDER_FILES, MANIFEST_SUFFIX, PROFILES

MEGABYTE = 2**20
AUTO_PROFILE = "auto"

NonBlankText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="FACEROLL_", env_ignore_empty=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Field(default_factory=data_directory.get_default_directory)
    database_url: SecretStr | None = None
    admin_key: NonBlankText | None = Field(None, repr=False)
    profile: str = AUTO_PROFILE
    embedder: str = DEFAULT_EMBEDDER
    models_dir: Path | None = None
    execution_provider: str = CPU.name
    cors_origins: list[str] | str = []  # the union lets a value that is not JSON through
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    workers: PositiveInt = Field(default_factory=count_usable_cpus)
    max_queue: NonNegativeInt = 64

    mqtt_url: SecretStr | None = None
    mqtt_ca_file: FilePath | None = None
    mqtt_max_age_seconds: int = Field(30, ge=1, le=366 * 86400)

    max_photo_megabytes: PositiveInt = 50
    max_megapixels: PositiveInt = 200
    max_decode_megabytes: PositiveInt = 1024
    max_photos: PositiveInt = 50
    max_request_megabytes: PositiveInt = 300
    max_faces: PositiveInt = 200
    max_metadata_kilobytes: PositiveInt = 16

    @field_validator("profile")
    @classmethod
    def _check_profile(cls, name: str) -> str:
        if name != AUTO_PROFILE and name not in PROFILES:
            raise ValueError(f"must be one of {', '.join([AUTO_PROFILE, *PROFILES])}")
        return name

    @field_validator("execution_provider")
    @classmethod
    def _check_execution_provider(cls, name: str) -> str:
        if name not in EXECUTION_PROVIDERS:
            raise ValueError(f"must be one of {', '.join(EXECUTION_PROVIDERS)}")
        return name

    @field_validator("embedder")
    @classmethod
    def _check_embedder(cls, value: str) -> str:
        if value.lower() in EMBEDDER_FILES:
            return value.lower()
        if not value.lower().endswith(MANIFEST_SUFFIX):
            names = ", ".join(EMBEDDER_FILES)
            raise ValueError(f"must be one of {names}, or the path of a {MANIFEST_SUFFIX} manifest")
        return value

    @field_validator("cors_origins")
    @classmethod
    def _normalize_origins(cls, value: list[str] | str) -> list[str]:
        origins = value.replace(",", " ").split() if isinstance(value, str) else value
        return [origin.rstrip("/").lower() for origin in origins]

    @field_validator("mqtt_url")
    @classmethod
    def _check_mqtt_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url:
            MqttUrl.parse(url.get_secret_value())
        return url

    def get_mqtt_url(self) -> MqttUrl | None:
        return MqttUrl.parse(self.mqtt_url.get_secret_value()) if self.mqtt_url else None

    def get_database_url(self) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        path = str(self.data_dir / data_directory.DATABASE_FILE_NAME)
        return f"sqlite:///{path.replace('%', '%25').replace('?', '%3F')}"

    def prepare_data_directory(self) -> None:
        """Create `data_dir`, and raise DataDirectoryError if the service cannot use it."""
        data_directory.create_directory(self.data_dir)
        if not (self.database_url and self.admin_key):  # with both, nothing must be written there
            data_directory.require_writable(self.data_dir)
        if not self.database_url:
            data_directory.reject_misplaced_database(self.data_dir)

    def get_models_directory(self) -> Path:
        return self.models_dir or self.data_dir / "models"
