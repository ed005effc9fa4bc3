"""Two processes on one database."""

from tests.photos import read_orl_image
from tests.service import ApiClient


def alternate_replicas(first, second, cycles, on_midpoint=lambda: None):
    """Each write goes to one replica, and the very next request to the other. Four a cycle."""
    for cycle in range(cycles):
        if cycle == cycles // 2:
            on_midpoint()
        one, other = (first, second) if cycle % 2 else (second, first)
        photo, name = read_orl_image(cycle % 30 + 11, 1), f"visitor {cycle}"
        person = (
            one.post_images("/v1/enroll", photo, person=name).raise_for_status().json()["person"]
        )
        assert other.identify_name(photo) == name
        issued = other("POST", "/v1/admin/keys", json={"role": "identify"}).json()
        assert ApiClient(one.http, key=issued["key"]).identify_name(photo) == name
        one("DELETE", f"/v1/admin/keys/{issued['id']}").raise_for_status()
        assert ApiClient(other.http, key=issued["key"])("GET", "/v1/key").status_code == 401
        other("DELETE", f"/v1/people/{person['id']}").raise_for_status()
        assert name not in [c["person"]["name"] for c in one.identify_faces(photo)[0]["candidates"]]
