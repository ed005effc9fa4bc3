"""A loopback HTTP server that verifies webhook messages with the `standardwebhooks` library."""

import threading
import time
from collections import namedtuple
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from tests.service import wait_until

Attempt = namedtuple("Attempt", "id body path headers time")


class RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        content_length, arrival_time = int(self.headers["Content-Length"]), time.monotonic()
        if len(content := self.rfile.read(content_length)) < content_length:
            return  # the sender was killed
        body = Webhook(self.server.secret).verify(content, dict(self.headers))
        attempt = Attempt(self.headers["webhook-id"], body, self.path, self.headers, arrival_time)
        self.server.attempts.append(attempt)
        status, headers = self.server.respond(attempt)
        if status < 300:
            self.server.accepted.append(attempt)
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """`respond(attempt)` returns a status and headers. Only verified attempts are recorded."""

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.respond, self.attempts, self.accepted = respond, [], []
        self.url = f"http://127.0.0.1:{self.server_port}/hook"

    def register(self, api, **fields):
        response = api("POST", "/v1/admin/webhooks", json={"url": self.url, **fields})
        webhook = response.raise_for_status().json()
        self.secret, self.webhook_id = webhook["secret"], webhook["id"]
        self.webhook_path = f"/v1/admin/webhooks/{self.webhook_id}"

    def get_status(self, api):
        webhooks = api.get("/v1/admin/webhooks")["items"]
        return next(webhook for webhook in webhooks if webhook["id"] == self.webhook_id)

    def wait_for_source(self, source):
        """Return the accepted messages' sources, once they include `source`."""

        def list_sources():
            return [attempt.body["data"].get("source") for attempt in self.accepted]

        wait_until(lambda: source in list_sources())
        return list_sources()


@contextmanager
def run_receiver(respond=lambda attempt: (204, {})):
    with Receiver(respond) as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()
