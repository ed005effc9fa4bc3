"""Loads a profile for the commands that run without a server."""

from collections.abc import Iterator
from contextlib import contextmanager

from faceroll.cli.failure import exit_with_error
from faceroll.cli.output import print_to_stderr
from faceroll.runtime import model_store
from faceroll.runtime.embedder_files import load_configured_embedder
from faceroll.settings import Settings
from faceroll_core.embedder import Embedder
from faceroll_core.embedder_spec import EmbedderError
from faceroll_core.execution_providers import ExecutionProviderError
from faceroll_core.inference import select_execution_provider
from faceroll_core.model_registry import (
    DEFAULT_EMBEDDER,
    DEFAULT_PROFILE,
    FALLBACK_PROFILE,
    PROFILES,
    Profile,
)

FETCH_ADVICE = "Run `faceroll models fetch`, or pass --models-dir."


def load_local_profile(settings: Settings, action: str) -> Profile:
    """Load the profile that a server with `settings` would run, without downloading models.

    `action` is the verb that starts the fallback notice.
    """
    with _report_load_errors(settings):
        return _load_profile(settings, action)


def load_uncalibrated_profile(settings: Settings) -> tuple[Profile, Embedder]:
    """Load FACEROLL_EMBEDDER, which must not be the default, without its calibration."""
    with _report_load_errors(settings):
        embedder = load_configured_embedder(settings, use_calibration=False)
        paths = model_store.find_models(
            settings.get_models_directory(), DEFAULT_PROFILE.model_files
        )
        return embedder.build_profile(DEFAULT_PROFILE.load(*paths)), embedder


@contextmanager
def _report_load_errors(settings: Settings) -> Iterator[None]:
    try:
        select_execution_provider(settings.execution_provider)
        yield
    except model_store.ModelsMissingError as error:
        exit_with_error(f"{error}. {FETCH_ADVICE}")
    except (EmbedderError, ExecutionProviderError) as error:
        exit_with_error(f"{error}.")


def _load_profile(settings: Settings, action: str) -> Profile:
    spec = PROFILES.get(settings.profile, DEFAULT_PROFILE)
    try:
        model_paths = model_store.find_models(settings.get_models_directory(), spec.model_files)
    except model_store.ModelsMissingError as error:
        message = f"{error}. {FETCH_ADVICE}"
        if settings.profile in PROFILES:  # only `auto` falls back
            exit_with_error(message)
        print_to_stderr(f"{action} the {FALLBACK_PROFILE.name} profile, because {message}")
        return FALLBACK_PROFILE.load()
    profile = spec.load(*model_paths)
    if spec is not DEFAULT_PROFILE or settings.embedder == DEFAULT_EMBEDDER:
        return profile
    embedder = load_configured_embedder(settings)
    if embedder.notice:
        print_to_stderr(f"warning: {embedder.notice}")
    return embedder.build_profile(profile)
