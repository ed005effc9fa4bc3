"""The client methods, exceptions, commands and settings that the release documented."""

import inspect

import pytest
from typer.main import get_command

from faceroll import Client
from faceroll.cli.main import app
from faceroll.client import errors
from faceroll.settings import Settings

# Positional parameters in order, then keyword-only ones after the bar.
CLIENT_METHODS = {
    "__init__": "url key | collection timeout",
    "close": "|",
    "enroll": "name photos | face metadata new",
    "identify": "photo | top_k face false_match_rate",
    "verify": "photo | person reference face",
    "people": "search |",
    "person": "person_id |",
    "update_person": "person_id |",
    "merge": "person_id | into",
    "delete_person": "person_id |",
    "chip": "sample_id |",
    "move_sample": "sample_id | to",
    "delete_sample": "sample_id |",
    "review": "|",
    "dismiss": "finding_id |",
    "model": "|",
    "retrain": "method |",
    "job": "job_id |",
    "create_collection": "name |",
    "update_collection": "name | false_match_rate",
    "delete_collection": "name |",
    "keys": "|",
    "create_key": "role | label",
    "revoke_key": "key_id |",
}
EXCEPTIONS_BY_BASE = {
    "FacerollError": "ApiError Unreachable",
    "ApiError": "BadPhoto NotFound AccessDenied Unavailable BadRequest MethodNotAllowed NameTaken "
    "DefaultCollection UnsupportedMediaType InvalidRequest InvalidName InternalError StorageFull",
    "BadPhoto": "AlreadyEnrolled TooLarge UnreadableImage NoFace SeveralFaces",
    "NotFound": "CollectionNotFound PersonNotFound SampleNotFound FindingNotFound JobNotFound "
    "KeyNotFound",
    "AccessDenied": "Unauthorized Forbidden",
    "Unavailable": "Overloaded ModelsMissing Upgrading Starting DatabaseUnavailable",
}
COMMAND_OPTIONS = {
    "serve": "host port data-dir database-url profile models-dir",
    "enroll": "face collection url json strict",
    "identify": "annotate face jobs collection url json strict",
    "verify": "person face collection url json strict",
    "import": "from-compreface compreface-key face jobs collection url json strict",
    "export": "collection url json",
    "retrain": "method collection url json",
    "admin-key": "reset data-dir database-url",
    "evaluate": "method features train repeats seed open-set profile models-dir "
    "false-match-rate json plot",
    "people": "search collection url json",
    "people list": "search collection url json",
    "people rename": "collection url",
    "people merge": "collection url",
    "people delete": "yes collection url",
    "keys": "url json",
    "keys list": "url json",
    "keys create": "label collection url json",
    "keys revoke": "url",
    "models fetch": "to data-dir",
}
SETTINGS = {
    "HOST": "0.0.0.0",
    "PORT": "81",
    "DATA_DIR": "/somewhere",
    "DATABASE_URL": "sqlite:///other.db",
    "ADMIN_KEY": "secret",
    "PROFILE": "classic",
    "MODELS_DIR": "/models",
    "CORS_ORIGINS": "https://a.example,https://b.example",
    "LOG_LEVEL": "debug",
    "WORKERS": "37",
    "MAX_QUEUE": "7",
    "MAX_PHOTO_MEGABYTES": "7",
    "MAX_MEGAPIXELS": "7",
    "MAX_PHOTOS": "7",
    "MAX_REQUEST_MEGABYTES": "7",
    "MAX_FACES": "7",
    "MAX_METADATA_KILOBYTES": "7",
}


@pytest.mark.parametrize("name", CLIENT_METHODS)
def test_client_method_keeps_its_parameters(name):
    positional, keyword_only = (part.split() for part in CLIENT_METHODS[name].split("|"))
    parameters = list(inspect.signature(getattr(Client, name)).parameters)[1:]
    assert parameters[: len(positional)] == positional
    assert set(keyword_only) <= set(parameters)


@pytest.mark.parametrize("base", EXCEPTIONS_BY_BASE)
def test_exceptions_keep_their_base_class(base):
    for name in EXCEPTIONS_BY_BASE[base].split():
        assert issubclass(getattr(errors, name), getattr(errors, base))


@pytest.mark.parametrize("name", COMMAND_OPTIONS)
def test_command_keeps_its_options(name):
    command = get_command(app)
    for word in name.split():
        command = command.commands[word]
    options = {option for parameter in command.params for option in parameter.opts}
    assert {f"--{option}" for option in COMMAND_OPTIONS[name].split()} <= options


@pytest.mark.parametrize("name", SETTINGS)
def test_environment_variable_changes_the_settings(name, monkeypatch):
    monkeypatch.delenv(f"FACEROLL_{name}", raising=False)
    defaults = Settings()
    monkeypatch.setenv(f"FACEROLL_{name}", SETTINGS[name])
    assert Settings() != defaults
