"""Writes, reads and restores the export archive, a ZIP file specified in docs/cli.md."""

import base64
import json
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import batched, groupby, islice
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from faceroll.archive_format import FORMAT_NAME, FORMAT_VERSION, write_gallery
from faceroll.client import errors
from faceroll.client.client import Client
from faceroll.client.results import ExportedSample, ImportResult, ModelStatus
from faceroll.transfer.outcomes import Outcome, format_skip_reason

MAX_RECORD_BYTES = 2**20  # limits a chip, a line or the manifest, against decompression bombs
SAMPLES_PER_IMPORT = 4  # the server embeds each import on one core, and commits it separately
INITIAL_IMPORTS_PER_BATCH, MAX_IMPORTS_PER_BATCH = 8, 64
# Sizes batches, so that a slow embedder stays within the client's timeout.
MAX_BATCH_DURATION_S = 20
VERSION_2_FIELDS = "external_id", "consent", "expires_at"
# Errors caused by one record, which is skipped. Any other error aborts the import.
RECORD_ERRORS = (
    errors.BadPhoto,
    errors.InvalidName,
    errors.AmbiguousName,
    errors.NameTaken,
    errors.ExternalIdTaken,
    errors.ConsentRequired,
    errors.PersonErased,
    errors.InvalidRequest,
)

Record = dict[str, Any]


class SampleGroup(NamedTuple):
    """Consecutive samples of one person."""

    person: Record
    samples: tuple[Record, ...]


class InvalidArchiveError(Exception):
    pass


class ArchiveReader:
    """Reads members by name into memory. Nothing is extracted, so path traversal is impossible."""

    def __init__(self, zip_file: zipfile.ZipFile) -> None:
        self._zip_file = zip_file
        with _translate_read_errors():
            self.manifest: Record = json.loads(self._read_member("manifest.json"))
            if self.manifest["format"] != FORMAT_NAME:
                raise ValueError
            if (version := self.manifest["version"]) > FORMAT_VERSION:
                raise InvalidArchiveError(
                    f"format version {version} requires a newer faceroll; "
                    f"this one reads up to version {FORMAT_VERSION}"
                )
            self.people = {person["id"]: person for person in self._iter_records("people.jsonl")}
            # The lookup validates every person reference before anything is imported.
            self.sample_count = sum(
                1 for sample in self.iter_samples() if self.people[sample["person"]]
            )

    def iter_samples(self) -> Iterator[Record]:
        return self._iter_records("samples.jsonl")

    def iter_sample_groups(self) -> Iterator[SampleGroup]:
        for person_id, samples in groupby(self.iter_samples(), lambda sample: sample["person"]):
            for group in batched(samples, SAMPLES_PER_IMPORT, strict=False):
                yield SampleGroup(self.people[person_id], group)

    def load_chips(self, samples: Iterable[Record]) -> list[Record]:
        """Return `samples` with each `chip`, a member name, replaced by its content in base64."""
        with _translate_read_errors():
            return [
                {**sample, "chip": base64.b64encode(self._read_member(sample["chip"])).decode()}
                for sample in samples
            ]

    def _read_member(self, member: str) -> bytes:
        with self._zip_file.open(member) as stream:
            if len(data := stream.read(MAX_RECORD_BYTES + 1)) > MAX_RECORD_BYTES:
                raise ValueError
        return data

    def _iter_records(self, member: str) -> Iterator[Record]:
        with self._zip_file.open(member) as stream:
            lines = iter(lambda: stream.readline(MAX_RECORD_BYTES), b"")
            for line_number, line in enumerate(lines, 1):
                try:
                    if line.strip():
                        yield json.loads(line)
                except ValueError:
                    raise InvalidArchiveError(
                        f"{member} is corrupt at line {line_number}"
                    ) from None


@contextmanager
def open_archive(path: Path) -> Iterator[ArchiveReader]:
    with _translate_read_errors():
        zip_file = zipfile.ZipFile(path)
    with zip_file:
        yield ArchiveReader(zip_file)


def write_archive(
    path: Path,
    model: ModelStatus,
    samples: Iterable[ExportedSample],
    people: Iterable[Mapping[str, Any]],
) -> Record:
    """Return the manifest."""
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as zip_file:
        return write_gallery(zip_file, model, samples, people)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary file of mode 0600, which becomes `path` if the block succeeds."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".faceroll-") as temporary_directory:
        temporary_path = Path(temporary_directory, "archive")
        temporary_path.touch(mode=0o600)
        yield temporary_path
        temporary_path.replace(path)


def list_unsupported_fields(client: Client, archive: ArchiveReader) -> list[str]:
    """Return the archive's person fields that the server would silently discard."""
    if "execution_provider" in client.model():  # absent in the release that has none of them
        return []
    people = archive.people.values()
    return [name for name in VERSION_2_FIELDS if any(person.get(name) for person in people)]


def restore_settings(client: Client, archive: ArchiveReader) -> bool:
    """Apply the archive's `false_match_rate` and `method` if the collection is empty.

    Return False if the API key lacks the permission.
    """
    model = client.model()
    if model["people"]:
        return True
    target_fpir, method = archive.manifest.get("false_match_rate"), archive.manifest.get("method")
    try:
        if target_fpir and target_fpir != model["false_match_rate"]:
            collection = (
                client.collection or client.connection.send_request("GET", "/v1/key")["collection"]
            )
            client.update_collection(collection or "default", false_match_rate=target_fpir)
        if method and method != model["method"]:
            client.retrain(method)
    except errors.Forbidden:
        return False
    return True


def restore_gallery(
    client: Client, archive: ArchiveReader, restore_erased: bool
) -> Iterator[Outcome]:
    """Import the samples in their enrollment order, then the people who have no sample."""
    people_without_samples = dict(archive.people)
    groups = archive.iter_sample_groups()
    pending: list[SampleGroup] = []
    batch_size = INITIAL_IMPORTS_PER_BATCH
    while pending := pending + list(islice(groups, MAX_IMPORTS_PER_BATCH - len(pending))):
        batch = pending[:batch_size]
        start_time = monotonic()
        receipts = _import_batch(client, archive, batch, restore_erased)
        duration_s = max(monotonic() - start_time, 1e-3)
        for group, receipt in zip(batch, receipts, strict=False):
            yield from _build_outcomes(group, receipt)
        if len(receipts) == len(batch):
            growth = min(2, MAX_BATCH_DURATION_S / duration_s)
            batch_size = min(max(1, int(growth * batch_size)), MAX_IMPORTS_PER_BATCH)
        else:
            yield from _import_group(client, archive, batch[len(receipts)], restore_erased)
            # The rest of a batch is uploaded again, so batches are small where failures are dense.
            batch_size = 1
        done_count = min(len(receipts) + 1, len(batch))
        for group in pending[:done_count]:
            people_without_samples.pop(group.person["id"], None)
        del pending[:done_count]
    for person in people_without_samples.values():
        try:
            client.import_person(person, [], restore_erased=restore_erased)
        except RECORD_ERRORS as error:
            yield Outcome.from_skip(f"person {person['id']}", format_skip_reason(error))


def _import_batch(
    client: Client, archive: ArchiveReader, batch: list[SampleGroup], restore_erased: bool
) -> list[ImportResult]:
    """Return the receipts of the leading groups that were stored, which may be none."""
    try:
        imports = [(group.person, archive.load_chips(group.samples)) for group in batch]
        return client.import_batch(imports, restore_erased=restore_erased)["receipts"]
    except (*RECORD_ERRORS, InvalidArchiveError, errors.NotFound):  # older servers lack the route
        return []


def _import_group(
    client: Client, archive: ArchiveReader, group: SampleGroup, restore_erased: bool
) -> Iterator[Outcome]:
    person, samples = group
    try:
        receipt = client.import_person(
            person, archive.load_chips(samples), restore_erased=restore_erased
        )
    except (*RECORD_ERRORS, InvalidArchiveError) as error:
        if len(samples) > 1:  # retry individually, so that only the invalid samples are skipped
            for sample in samples:
                yield from _import_group(
                    client, archive, SampleGroup(person, (sample,)), restore_erased
                )
        elif isinstance(error, errors.ApiError):
            yield Outcome.from_skip(samples[0].get("chip"), format_skip_reason(error))
        else:
            yield Outcome.from_skip(samples[0].get("chip"), "the chip is missing or corrupt")
        return
    yield from _build_outcomes(group, receipt)


def _build_outcomes(group: SampleGroup, receipt: ImportResult) -> Iterator[Outcome]:
    for sample, is_duplicate in zip(group.samples, receipt["duplicates"], strict=True):
        yield Outcome(
            sample["chip"],
            "duplicate" if is_duplicate else "added",
            receipt["person"]["name"],
            person_id=receipt["person"]["id"],
        )


@contextmanager
def _translate_read_errors() -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        ValueError,
        TypeError,
        RuntimeError,
    ):
        raise InvalidArchiveError(
            "the file is corrupt, or was not written by `faceroll export`"
        ) from None
