import json

from tests.app.api.test_events import update_settings
from tests.app.api.test_unknowns import record_visits, wait_for_clusters


def test_unknowns_are_listed_enrolled_and_deleted(live_collection):
    api = live_collection
    update_settings(api, unknown_retention_days=1)
    record_visits(api, 8, 1, 1)
    visitor, stranger = wait_for_clusters(api, 2, 1)
    assert stranger["id"] in api.run_cli("unknowns").stdout
    options = "--event", visitor["event_ids"][0], "--json"
    result = json.loads(api.run_cli("unknowns", "enroll", visitor["id"], "Ada", *options).stdout)
    assert (result["person"]["name"], result["event_ids"]) == ("Ada", visitor["event_ids"][:1])
    assert api.run_cli("unknowns", "delete", stranger["id"], "--yes").returncode == 0
    assert wait_for_clusters(api, 1)[0]["id"] == visitor["id"]
