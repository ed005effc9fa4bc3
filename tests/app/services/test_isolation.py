"""A failure in one collection affects no other."""

import numpy as np
import pytest
import sqlalchemy as sa

from faceroll.runtime.gallery_cache import GalleryReplica
from tests.photos import read_orl_image
from tests.service import ApiClient, run_app_in_process, wait_until


def create_two_collections(server):
    server("POST", "/v1/collections", json={"name": "staff"}).raise_for_status()
    server.enroll_many(range(1, 6))
    return ApiClient(server.http, "staff").enroll_many(range(6, 9))


def assert_staff_learns_and_erases(server, enrollments):
    staff = ApiClient(server.http, "staff")
    wait_until(lambda: server.http.get("/readyz").is_success)
    staff.enroll(9)
    staff("DELETE", f"/v1/people/{enrollments[6]['person']['id']}").raise_for_status()
    assert staff.wait_until_idle()["people"] == 3
    assert staff.identify_name(read_orl_image(9, 1)) == "p9"


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: data[:101], lambda data: np.full(len(data) // 4, np.nan, "<f4").tobytes()],
    ids=["truncated", "NaN"],
)
def test_a_corrupt_embedding_stops_no_collection(storage_options, corrupt):
    with run_app_in_process(**storage_options) as server:
        enrollments = create_two_collections(server)
        with server.container.storage.database.write() as connection:
            data = connection.scalar(sa.text("SELECT data FROM vectors WHERE sample_key = 1"))
            update = sa.text("UPDATE vectors SET data = :data WHERE sample_key = 1")
            connection.execute(update, {"data": corrupt(data)})
    with run_app_in_process(**storage_options) as server:
        assert_staff_learns_and_erases(server, enrollments)
        server("DELETE", f"/v1/people/{server.enroll(10)['person']['id']}").raise_for_status()
        assert server.wait_until_idle()["people"] == 5
        assert server.identify_name(read_orl_image(1, 2)) == "p1"
        with server.container.storage.database.read() as connection:
            repaired = connection.scalar(sa.text("SELECT data FROM vectors WHERE sample_key = 1"))
        np.testing.assert_allclose(
            np.frombuffer(repaired, "<f4"), np.frombuffer(data, "<f4"), atol=1e-4
        )


def test_a_gallery_that_cannot_load_stops_no_other(tmp_path, monkeypatch):
    with run_app_in_process(tmp_path) as server:
        enrollments = create_two_collections(server)
    apply_changes = GalleryReplica._apply_changes

    def fail_for_default_collection(replica, session, sequence):
        if replica._snapshot.collection_pk == 1:
            raise RuntimeError
        return apply_changes(replica, session, sequence)

    monkeypatch.setattr(GalleryReplica, "_apply_changes", fail_for_default_collection)
    with run_app_in_process(tmp_path) as server:
        assert_staff_learns_and_erases(server, enrollments)
        assert server.post_images("/v1/identify", read_orl_image(1, 1)).status_code == 500


def test_a_snapshot_is_unchanged_by_a_later_merge_and_deletion(tmp_path):
    with run_app_in_process(tmp_path) as api:
        ids = [item["person"]["id"] for item in api.enroll_many(range(1, 4)).values()]
        with api.container.storage.read() as session:
            collection = session.collections.find_by_name("default")
            gallery = api.container.galleries.get_snapshot(session, collection).gallery
        expected = gallery.get_samples(gallery.get_live_rows())
        api("POST", f"/v1/people/{ids[0]}/merge", json={"into": ids[1]}).raise_for_status()
        api("DELETE", f"/v1/people/{ids[2]}").raise_for_status()
        api.wait_until_idle()
    actual = gallery.get_samples(gallery.get_live_rows())
    np.testing.assert_array_equal(actual.embeddings, expected.embeddings)
    np.testing.assert_array_equal(actual.labels, expected.labels)


def test_a_damaged_chip_is_reported_and_stops_nothing(storage_options):
    with run_app_in_process(**storage_options) as api:
        enrollments = api.enroll_many(range(1, 6))
        with api.container.storage.database.write() as connection:
            connection.execute(
                sa.text("UPDATE chips SET jpeg = :x WHERE sample_key = 1"), {"x": b"x"}
            )
            # As after an upgrade, every template must be computed again.
            for table in ("vectors", "collections"):
                connection.execute(sa.text(f"UPDATE {table} SET fingerprint = 'older'"))
    with run_app_in_process(**storage_options) as api:
        sample_id = enrollments[1]["samples"][0]["id"]
        wait_until(lambda: api.get("/v1/model")["damaged_samples"] == [sample_id])
        assert "damaged" in api.get("/v1/model")["notice"]
        assert api.retrain(method="f2dlda")["state"] == "done"
        assert api.identify_name(read_orl_image(1, 2)) == "p1"
        api("DELETE", f"/v1/samples/{sample_id}").raise_for_status()
        assert api.wait_until_idle()["damaged_samples"] == []
