import csv
import io
from datetime import datetime, timedelta

import pytest

from faceroll.domain import Event
from tests.photos import read_orl_image
from tests.service import parse_problem, wait_until


def store_visits(server, api, *times, minutes=0):
    """Store one visit by p1 at each UTC time. The times are in the future, so none has expired."""
    with server.container.storage.write() as session:
        collection_pk = session.collections.find_by_name(api.collection).pk
        person = session.people.find_by_name(collection_pk, "p1")
        for time in (datetime.fromisoformat(f"{text}Z") for text in times):
            end_time = time + timedelta(minutes=minutes)
            session.events.add(
                Event(
                    pk=0,
                    id="",
                    collection_pk=collection_pk,
                    time=time,
                    end_time=end_time,
                    source="door",
                    decision="match",
                    person=person,
                    candidate_pk=None,
                    score=0.7,
                )
            )


def list_presence(api, **query):
    items = api.get("/v1/attendance", **query)["items"]
    return [(item["first_time"], item["last_time"], item["event_count"]) for item in items]


def test_a_day_has_25_hours_when_daylight_saving_ends(server, api):
    api.enroll(1, [1]), api.enroll(2, [1])
    times = "2099-10-24T21:59", "2099-10-24T22:00", "2099-10-25T22:59", "2099-10-25T23:00"
    store_visits(server, api, *times)
    assert list_presence(api, date="2099-10-25", timezone="Europe/Paris") == [
        ("2099-10-24T22:00:00Z", "2099-10-25T22:59:00Z", 2),
        (None, None, 0),
    ]
    assert list_presence(api, date="2099-10-25", source="yard") == [(None, None, 0)] * 2


def test_a_visit_across_midnight_counts_on_both_days(server, api):
    api.enroll(1, [1])
    store_visits(server, api, "2099-01-05T23:50", minutes=20)
    assert list_presence(api, since="2099-01-05", until="2099-01-07") == [
        ("2099-01-05T23:50:00Z", "2099-01-05T23:59:59.999999Z", 1),
        ("2099-01-06T00:00:00Z", "2099-01-06T00:10:00Z", 1),
        (None, None, 0),
    ]


def test_pages_cover_every_person_and_day_once(api):
    api.enroll(1, [1]), api.enroll(2, [1])
    query = {"since": "2099-01-05", "until": "2099-01-07"}
    page = api.get("/v1/attendance", limit=3, **query)
    items = page["items"] + api.get("/v1/attendance", cursor=page["next"], **query)["items"]
    assert (items, page["total"]) == (api.get("/v1/attendance", **query)["items"], 6)


def test_the_csv_has_local_times_and_keeps_text_as_text(server, api):
    api.enroll(1, [1]), api.enroll(2, [1], name='=Núñez, "J"')
    store_visits(server, api, "2099-07-01T07:30")
    query = {"date": "2099-07-01", "timezone": "Europe/Paris", "format": "csv"}
    text = api("GET", "/v1/attendance", query).content.decode()
    assert text.startswith("\ufeff")
    absent, present = csv.DictReader(io.StringIO(text[1:]))
    assert (absent["name"], absent["first_time"]) == ('\'=Núñez, "J"', "")
    assert present["first_time"] == "2099-07-01 09:30:00"


@pytest.mark.parametrize(
    "query",
    [
        {"timezone": "Europe"},
        {"timezone": "../x"},
        {"date": "0001-01-01"},
        {"date": "01/02/2027"},
        {"since": "1999-01-01"},
    ],
)
def test_an_invalid_query_is_refused(api, query):
    assert parse_problem(api("GET", "/v1/attendance", query)) == (422, "invalid_request")


def test_the_command_lists_today(live_collection, tmp_path):
    live_collection.enroll(1, [1]), live_collection.enroll(2, [1])
    (tmp_path / "door.png").write_bytes(read_orl_image(1, 1))
    live_collection.run_cli("identify", tmp_path / "door.png", "--source", "door")
    [event] = wait_until(lambda: live_collection.get("/v1/events")["items"])
    day_options = "--date", event["time"][:10], "--timezone", "UTC"
    _, present, absent = live_collection.run_cli("attendance", *day_options).stdout.splitlines()
    assert event["time"][11:16] in present
    assert "absent" in absent
    live_collection.run_cli("attendance", "--csv", tmp_path / "today.csv")
    assert len((tmp_path / "today.csv").read_text().splitlines()) == 3
