"""--remote-cache against the habits of real S3 services, each played by a small mock."""

import contextlib
import http.server
import threading
import time

import pytest
from small_library import SmallLibrary

KEYS = {"AWS_ACCESS_KEY_ID": "made-up-id", "AWS_SECRET_ACCESS_KEY": "made-up-secret"}


@contextlib.contextmanager
def service(refusal):
    """Yields its variables and its objects. refusal(request) gives a status, a code and headers."""
    objects = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def serve(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, code, headers = refusal(self) or (200, "", {})
            if status == 200 and self.command == "PUT":
                objects[self.path] = body
            elif status == 200 and self.path not in objects:
                status, code = 404, "NoSuchKey"
            reply = f"<Error><Code>{code}</Code></Error>".encode() if code else objects[self.path]
            self.send_response(status)
            for name, value in {"Content-Length": len(reply), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else reply)

        do_GET = do_HEAD = do_PUT = serve

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        env = {"AWS_ENDPOINT_URL_S3": endpoint, "AWS_REGION": "us-east-1", **KEYS}
        try:
            yield {**env, "TORCHKILN_REMOTE_CACHE": "s3://bucket/kiln"}, objects
        finally:
            server.shutdown()


@pytest.fixture
def library(tmp_path):
    return SmallLibrary(tmp_path / "library", sources=1)


def test_ceph_gets_a_signed_content_type(kiln, library):
    def refusal(request):
        sent = request.headers.get_all("Content-Type", [])
        if len(sent) != request.headers["Authorization"].count("content-type"):
            return 403, "AccessDenied", {}

    with service(refusal) as (env, objects):
        library.build(kiln, env=env)
    assert objects and "warning" not in library.said


def test_a_bucket_in_another_region_is_followed_and_named(kiln, library):
    def refusal(request):
        if "/eu-west-1/" not in request.headers["Authorization"]:
            return 301, "PermanentRedirect", {"x-amz-bucket-region": "eu-west-1"}

    with service(refusal) as (env, objects):
        library.build(kiln, env=env)
    assert objects and library.said.count("AWS_REGION=eu-west-1") == 1


@pytest.mark.parametrize(
    ("keys", "code", "cure"),
    [
        (dict.fromkeys(KEYS, ""), "AccessDenied", "profiles and roles are not read"),
        ({}, "AccessDenied", "s3:GetObject"),
        ({}, "SignatureDoesNotMatch", "credentials: AWS_SECRET_ACCESS_KEY"),
    ],
)
def test_a_denial_is_explained_once(kiln, library, keys, code, cure):
    with service(lambda request: (403, code, {})) as (env, _):
        library.build(kiln, "--remote-read-only", env={**env, **keys})
    assert library.said.count("warning:") == 1 and cure in library.said


def test_a_busy_service_is_waited_for(kiln, library):
    refused = []

    def refusal(request):
        if not refused or time.monotonic() - refused[0] < 1.5:
            refused.append(time.monotonic())
            return 503, "SlowDown", {"Retry-After": 1}

    with service(refusal) as (env, objects):
        library.build(kiln, env=env)
    assert objects and "warning" not in library.said
    assert len(refused) <= 2 * 24, "each of the transfers pauses as it was asked to"
