import re
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa

from faceroll.domain import PersonAttributes
from faceroll.storage.tables import schema
from faceroll_core.matching.gallery import GalleryView
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from tests.photos import read_orl_image
from tests.service import ApiClient, run_app_in_process, wait_until

NAME = "Zebedee Quillfeather"


def list_embedding_encodings(data):
    """Return a fragment of each form in which a checkpoint could hold this embedding."""
    embedding, label = np.frombuffer(data, "<f4"), np.zeros(1, np.int64)
    gallery = GalleryView.from_embeddings(LabeledEmbeddings(label, label, embedding[None]))
    dequantized = gallery.get_embeddings(label)[0]
    encodings = {
        "float32": embedding,
        "float64": embedding.astype(np.float64),
        "int8": gallery.codes[0],
        "dequantized": dequantized,
        "dequantized float64": dequantized.astype(np.float64),
    }
    return {name: values[10:26].tobytes() for name, values in encodings.items()}


def collect_traces(api, enrollment):
    """Return byte strings that only this person's data contains, by description."""
    traces = {"name": NAME.encode(), "folded": NAME.lower().encode(), "metadata": b"badge-4711"}
    traces |= {"external id": b"E-000815", "consent": b"form-2342", "file name": b"zq-portrait"}
    query = sa.text("SELECT data FROM vectors JOIN samples ON key = sample_key WHERE id = :id")
    for index, sample in enumerate(enrollment["samples"]):
        with api.container.storage.database.read() as connection:
            data = connection.execute(query, {"id": sample["id"]}).scalar_one()
        for encoding, fragment in list_embedding_encodings(data).items():
            traces[f"{encoding} {index}"] = fragment
        traces[f"chip {index}"] = api("GET", f"/v1/samples/{sample['id']}/image").content[-60:-30]
        traces[f"sample {index}"] = sample["id"].encode()
    return traces


def read_stored_bytes(container):
    """Return every cell, and on SQLite every file too, whose pages may split a fragment."""
    database = container.storage.database
    with database.read() as connection:
        rows = [row for table in schema.sorted_tables for row in connection.execute(table.select())]
    chunks = [c if isinstance(c, bytes) else str(c).encode() for row in rows for c in row]
    if database.file:
        paths = container.settings.data_dir.rglob("*")
        chunks += [path.read_bytes() for path in paths if path.is_file()]
    return b"".join(chunks)


def find_remaining(container, traces):
    stored_bytes = read_stored_bytes(container)
    return {description for description, trace in traces.items() if trace in stored_bytes}


@pytest.mark.parametrize(
    "target", ["person", "person during a retrain", "collection", "sample", "expiry"]
)
def test_nothing_remains_once_pending_is_zero(storage_options, target):
    with run_app_in_process(**storage_options) as server:
        server("POST", "/v1/collections", json={"name": "staff"})
        api = ApiClient(server.http, "staff")
        api.container = container = server.container
        enrollment = api(
            "POST",
            "/v1/enroll",
            data={
                "person": NAME,
                "external_id": "E-000815",
                "metadata": '"badge-4711"',
                "consent": '{"given_at": "2026-01-05", "reference": "form-2342"}',
            },
            files=[("image", ("zq-portrait.png", read_orl_image(5, shot))) for shot in (1, 2, 3)],
        ).json()
        api.enroll_many(range(6, 14))
        # The GILTSA re-ranker stores quantized templates, and IKNDA its landmarks.
        method = "giltsa" if target == "sample" or "retrain" in target else "iknda"
        api.retrain(method=method)
        traces = collect_traces(api, enrollment)
        present = find_remaining(container, traces)
        assert {
            "name",
            "folded",
            "metadata",
            "external id",
            "consent",
            "file name",
            "chip 0",
            "sample 0",
        } <= present
        assert "float32 0" in present
        assert "dequantized 0" in present or method == "iknda", "the search must see every copy"

        job = api("POST", "/v1/admin/retrain").json() if "retrain" in target else None
        if target == "sample":
            traces = {name: trace for name, trace in traces.items() if name.endswith(" 0")}
            api("DELETE", f"/v1/samples/{enrollment['samples'][0]['id']}").raise_for_status()
        elif target == "expiry":
            path = f"/v1/people/{enrollment['person']['id']}"
            api(
                "PATCH", path, json={"expires_at": datetime.now(UTC).isoformat()}
            ).raise_for_status()
            wait_until(lambda: api("GET", path).status_code == 404)
        elif target == "collection":
            api("DELETE", "/v1/collections/staff").raise_for_status()
            api = server
        else:
            api("DELETE", f"/v1/people/{enrollment['person']['id']}").raise_for_status()
        api.wait_until_idle()
        assert find_remaining(container, traces) == set()
        if job:
            assert api.wait_for_job(job)["state"] == "done"
            assert find_remaining(container, traces) == set()


def test_no_checkpoint_or_log_row_refers_to_a_deleted_sample(storage_options):
    with run_app_in_process(**storage_options) as api:
        enrollments = api.enroll_many(range(1, 9))
        before = api.get(f"/v1/people/{enrollments[2]['person']['id']}")["samples"]
        api("DELETE", f"/v1/people/{enrollments[1]['person']['id']}")
        api.wait_until_idle()
        after = api.get(f"/v1/people/{enrollments[2]['person']['id']}")["samples"]
        with api.container.storage.read() as session:
            collection = session.collections.find_by_name("default")
            sample_pks = sorted(session.samples.get_labels(collection.pk))
            for part in ("scatter", "manifold"):
                state = session.checkpoints.load(collection.pk, collection.fingerprint, part)
                np.testing.assert_array_equal(np.sort(state["ids"]), sample_pks)
        with api.container.storage.database.read() as connection:
            assert not connection.execute(sa.text("SELECT * FROM changes")).all()
    assert [sample["manifold"] for sample in after] != [sample["manifold"] for sample in before]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/PID/io")
def test_a_deletion_does_not_rewrite_the_database(tmp_path):
    def count_written_bytes():
        return int(re.search(r"wchar: (\d+)", Path("/proc/self/io").read_text())[1])

    with run_app_in_process(tmp_path) as api:
        with api.container.storage.write() as session:
            for index in range(2500):
                session.people.add(
                    1, PersonAttributes(name=f"filler {index}", metadata="x" * 16_000)
                )
        with api.container.storage.database.read() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
        person_id = api.enroll_many(range(1, 6))[1]["person"]["id"]
        start_byte_count = count_written_bytes()
        api("DELETE", f"/v1/people/{person_id}").raise_for_status()
        api.wait_until_idle()
        assert count_written_bytes() - start_byte_count < 4e6
    assert (tmp_path / "faceroll.db").stat().st_size > 39e6
