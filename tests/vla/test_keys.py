"""Where keys go. Requests are made only to servers that these tests start on loopback."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import panda
from vla.agent.language_model import chat_endpoint, rewriter_for
from vla.serve.client import RemotePolicy
from vla.serve.endpoint import Endpoint, parse_url
from vla_safety.errors import InputError

COMPLETION = json.dumps({"choices": [{"message": {"content": "sort by colour\nAnything else?"}}]}).encode()


@pytest.fixture(autouse=True)
def _keys(monkeypatch):
    for variable in ("OPENAI_API_KEY", "VLA_LLM_KEY", "VLA_API_KEY"):
        monkeypatch.setenv(variable, f"secret-{variable}")


@contextmanager
def server(status=200, parts=(COMPLETION,), location="", pause=0.0):
    """Yields its URL, and the `Authorization` of each request that it gets."""
    keys = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            keys.append(self.headers["Authorization"])
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            self.send_response(status)
            self.send_header("Location", location)
            self.end_headers()
            with suppress(OSError):
                for part in parts:
                    self.wfile.write(part)
                    time.sleep(pause)

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{running.server_port}", keys
        finally:
            running.shutdown()


@pytest.mark.parametrize(
    ("api", "variable"),
    [
        ("https://api.openai.com/v1", "OPENAI_API_KEY"),
        ("HTTPS://EU.API.OpenAI.com:443/v1/", "OPENAI_API_KEY"),
        ("https://api.openai.com.models.invalid/v1", "VLA_LLM_KEY"),
        ("https://models.invalid/api.openai.com", "VLA_LLM_KEY"),
        ("https://models.invalid#.api.openai.com", "VLA_LLM_KEY"),
        ("http://localhost:11434/v1", "VLA_LLM_KEY"),
    ],
)
def test_each_host_is_given_only_its_own_key(api, variable):
    """Making an endpoint opens no connection."""
    assert chat_endpoint(api).headers == {"Authorization": f"Bearer secret-{variable}"}


def test_openais_key_never_stands_in_for_another(monkeypatch):
    monkeypatch.delenv("VLA_LLM_KEY")
    assert chat_endpoint("http://api.openai.com/v1").headers == {}
    with server() as (url, keys):
        assert rewriter_for(url, "tiny")("tidy") == "sort by colour"
    assert keys == [None]


def test_no_key_would_cross_a_network_unencrypted():
    """Nothing here is asked, so no connection is opened."""
    with pytest.raises(InputError, match="unencrypted; use https://"):
        chat_endpoint("http://models.invalid/v1")
    for scheme in ("http", "ws"):
        RemotePolicy(f"{scheme}s://workstation.invalid:8000", panda())
        with pytest.raises(InputError, match=f"unencrypted; use {scheme}s://"):
            RemotePolicy(f"{scheme}://workstation.invalid:8000", panda())


@pytest.mark.parametrize("status", [302, 307])
def test_neither_a_redirect_nor_a_proxy_gets_a_key(monkeypatch, status):
    with server() as (elsewhere, leaked), server(status, location=elsewhere) as (url, keys):
        for variable in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setenv("http_proxy", elsewhere)
        with pytest.raises(InputError, match=f"status {status}.*VLA_LLM_KEY"):
            rewriter_for(url, "tiny")("tidy")
        for address in (url, url.replace("http", "ws")):
            with pytest.raises(InputError, match="cannot use"):
                RemotePolicy(address, panda()).prepare("go")
    assert keys == ["Bearer secret-VLA_LLM_KEY", *["Api-Key secret-VLA_API_KEY"] * 2] and not leaked


def test_a_key_that_the_server_repeats_is_not_shown():
    with server(401, [b"wrong key secret-VLA_API_KEY"]) as (url, _), pytest.raises(InputError) as refusal:
        RemotePolicy(url, panda()).prepare("go")
    assert "401 wrong key ***" in str(refusal.value)


@pytest.mark.parametrize(
    "url", ["http://me:secret@localhost", "http://:secret@localhost", "ftp://me:secret@localhost"]
)
def test_a_url_with_a_password_is_refused_and_not_repeated(url):
    for use in (lambda: RemotePolicy(url, panda()), lambda: rewriter_for(url, "tiny")):
        with pytest.raises(InputError, match="put any key in") as refusal:
            use()
        assert "secret" not in str(refusal.value)


def test_a_reply_that_trickles_times_out():
    with server(parts=[b" "] * 40, pause=0.05) as (url, _), pytest.raises(OSError, match="timed out"):
        Endpoint(parse_url(url, ["http"]), 0.5).post(b"{}", 100)
