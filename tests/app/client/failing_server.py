"""An HTTP server that fails requests, for the tests of both clients' retries."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

SUCCESS_BODY = {"succeeded": True}


@contextmanager
def run_failing_server(failure, failure_count=1, retry_after=None):
    """Fail the first `failure_count` requests. Yield the URL and the request bodies.

    `failure` is an error code, or "dropped" to close the connection without a response.
    """
    request_bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request_bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            if len(request_bodies) > failure_count:
                self.send_json(200, "application/json", SUCCESS_BODY)
            elif failure != "dropped":
                problem = {"status": 503, "code": failure, "detail": ""}
                self.send_json(503, "application/problem+json", problem)

        def send_json(self, status, content_type, body):
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            if retry_after is not None:
                self.send_header("Retry-After", retry_after)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}", request_bodies
        finally:
            server.shutdown()
