"""A stand-in for the ChatGPT backend and its login, in front of a scripted model. Its tokens are made up."""

import base64
import json
import threading
import time
import urllib.error
import urllib.request
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_CONFIG = """\
model_provider = "mock"
chatgpt_base_url = "{url}/backend-api"
check_for_update_on_startup = false
analytics.enabled = false
features.enable_request_compression = false

# Codex's own provider would first spend seconds on trying a WebSocket.
[model_providers.mock]
name = "OpenAI"
base_url = "{url}/v1"
requires_openai_auth = true
request_max_retries = 0
stream_max_retries = 1
"""
_ACCOUNT = "made-up-account"


class ChatGpt:
    """Takes only the newest access token, and each refresh token once."""

    def __init__(self, model):
        self.model = model
        self.used_percent = 42
        self.resets_at = int(time.time()) + 3600
        self.refusal = None
        """The error and the headers of a 429, which then answers each request to the model."""
        self.during_refresh = lambda: None
        """Called once the old refresh token is spent, before the new one is sent."""
        self.refreshes = 0
        self.model_requests = 0
        self._racers = None
        self._generation = 0
        self._access_is_good = self._refresh_is_good = True
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.backend = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def install(self, codex_home):
        """Log a scratch Codex in. Returns the variable that sends its refreshes here."""
        url = f"http://127.0.0.1:{self._server.server_port}"
        self._auth_file = codex_home / "auth.json"
        tokens = self._tokens() | {"account_id": _ACCOUNT}
        login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": datetime.now(UTC).isoformat()}
        self._auth_file.write_text(json.dumps(login))
        (codex_home / "config.toml").write_text(_CONFIG.format(url=url))
        return {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"{url}/oauth/token"}

    def expire_access_token(self):
        self._access_is_good = False

    def race_for_the_token(self, count):
        """Hold the next refreshes back until `count` of them have come, all with the same token."""
        self._racers = threading.Barrier(count, timeout=60)

    def revoke_login(self):
        self._access_is_good = self._refresh_is_good = False

    def spend_window(self, resets_at=None):
        self.used_percent, self.resets_at = 100, resets_at
        self.refusal = {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": resets_at}, {}

    def spend_credit(self):
        headers = {"x-codex-rate-limit-reached-type": "workspace_owner_credits_depleted"}
        self.refusal = {"type": "usage_limit_reached", "plan_type": "business"}, headers

    @property
    def login_is_saved(self):
        return json.loads(self._auth_file.read_text())["tokens"]["refresh_token"] == self._tokens()["refresh_token"]

    def answer(self, path, authorization, body):
        """A status, headers and a body."""
        if path == "/oauth/token":
            return self._refresh(body)
        if not (self._access_is_good and authorization == f"Bearer {self._tokens()['access_token']}"):
            return 401, {}, {"error": {"code": "token_expired", "message": "The token is expired."}}
        if path.endswith("/responses"):
            return self._respond(body)
        if path.endswith("/wham/usage"):
            return 200, {}, self._usage()
        if path.endswith("/wham/accounts/check"):
            routing = {"workspace_backend_origin": "https://127.0.0.1", "account_routing_override": "NO_CONSTRAINT"}
            return 200, {}, {"accounts": [{"id": _ACCOUNT, **routing}]}
        return 404, {}, {}

    def _tokens(self):
        account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": _ACCOUNT, "chatgpt_user_id": "made-up-user"}
        claims = {"exp": 4102444800, "jti": self._generation, "https://api.openai.com/auth": account}
        parts = (json.dumps({"alg": "none"}), json.dumps(claims), "unsigned")
        token = ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)
        return {"id_token": token, "access_token": token, "refresh_token": f"refresh-{self._generation}-"}

    def _refresh(self, body):
        if racers := self._racers:
            racers.wait()
            self._racers = None
        with self._lock:
            if not (self._refresh_is_good and self._tokens()["refresh_token"].encode() in body):
                return 401, {}, {"error": {"code": "refresh_token_reused", "message": "It was used already."}}
            self._generation += 1
            self.refreshes += 1
            self._access_is_good = True
        self.during_refresh()
        return 200, {}, self._tokens()

    def _respond(self, body):
        self.model_requests += 1
        headers = {"x-codex-primary-used-percent": self.used_percent, "x-codex-primary-window-minutes": 300}
        if self.resets_at:
            headers["x-codex-primary-reset-at"] = self.resets_at
        if refusal := self.refusal:
            return 429, headers | refusal[1], {"error": refusal[0]}
        try:
            with urllib.request.urlopen(f"{self.model.url}/responses", body) as response:
                return 200, headers | {"content-type": "text/event-stream"}, response.read()
        except urllib.error.HTTPError as error:
            return error.code, headers, error.read()

    def _usage(self):
        window = {"used_percent": self.used_percent, "limit_window_seconds": 18000, "reset_after_seconds": 3600}
        limit = {"allowed": not self.refusal, "limit_reached": bool(self.refusal)}
        return {"plan_type": "plus", "rate_limit": limit | {"primary_window": window | {"reset_at": self.resets_at}}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        path = self.path.partition("?")[0]
        status, headers, content = self.server.backend.answer(path, self.headers["authorization"], body)
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in ({"content-type": "application/json"} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass
