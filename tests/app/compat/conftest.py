import pytest


@pytest.fixture
def issue_key():
    """Issues a key tied to a collection, which is how these clients pick their gallery."""

    def issue(api, role="admin"):
        expected = {"role": role, "collection": api.collection}
        return api("POST", "/v1/admin/keys", json=expected).json()["key"]

    return issue
