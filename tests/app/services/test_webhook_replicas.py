from tests.webhook_crashes import run_webhook_crash_test


def test_replicas_on_postgresql_deliver_every_event_despite_leader_kills(tmp_path, postgres):
    counts = run_webhook_crash_test(2, tmp_path, postgres.create_database(), profile="classic")
    assert counts["events"] > 5
