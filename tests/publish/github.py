"""A mock of the few GitHub API calls that we make, for the real `gh`, which reaches it through a Unix socket."""

import json
import re
import subprocess
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer
from urllib.parse import parse_qs, unquote, urlsplit

HOST, NAME, TOKEN = "github.invalid", "team/shop", "made-up-token"
URL = f"https://{HOST}/{NAME}"


class GitHub(ThreadingUnixStreamServer):
    """`bare` holds the branches of each owner's repository."""

    def __init__(self, socket, bare):
        super().__init__(socket, Handler)
        self.bare = bare
        self.pulls = []
        self.failing = {}
        """The status and the answer for each method that is to fail."""

    def branches(self, owner="team"):
        listing = ["git", "for-each-ref", "--format=%(refname) %(objectname)"]
        lines = subprocess.check_output(listing, cwd=self.bare / owner / "shop.git", text=True).splitlines()
        return dict(line.split() for line in lines)

    def answer(self, method, url, fields):
        if url.path == "/api/graphql":
            repository = {"url": URL, "nameWithOwner": NAME, "defaultBranchRef": {"name": "main"}}
            return 200, {"data": {"repository": repository}}
        if method in self.failing:
            return self.failing[method]
        path = unquote(url.path).removeprefix(f"/api/v3/repos/{NAME}/")
        if method == "GET" and path.startswith("git/matching-refs/"):
            prefix = path.replace("git/matching-refs", "refs")
            return 200, [{"ref": ref} for ref in self.branches() if ref.startswith(prefix)]
        if (method, path) == ("GET", "pulls"):
            wanted = {key: values[0] for key, values in parse_qs(url.query).items()}
            return 200, [pull for pull in self.pulls if wanted.items() <= pull.items()]
        if (method, path) == ("POST", "pulls"):
            return self.create(fields)
        if method == "PATCH" and (number := re.fullmatch(r"pulls/(\d+)", path)):
            self.pulls[int(number[1]) - 1].update(fields)
            return 200, self.pulls[int(number[1]) - 1]
        return 404, {"message": "Not Found"}

    def create(self, fields):
        owner, _, branch = fields["head"].partition(":")
        if f"refs/heads/{branch}" not in self.branches(owner):
            return invalid("The head is invalid")
        if any((pull["head"], pull["state"]) == (fields["head"], "open") for pull in self.pulls):
            return invalid("A pull request already exists")
        if len(fields["body"]) > 65_536:
            return invalid("body is too long")
        number = len(self.pulls) + 1
        self.pulls.append({**fields, "number": number, "state": "open", "html_url": f"{URL}/pull/{number}"})
        return 201, self.pulls[-1]


def invalid(message):
    error = {"resource": "PullRequest", "code": "custom", "message": message}
    return 422, {"message": "Validation Failed", "errors": [error]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fields = json.loads(self.read_body() or b"{}")
        status, answer = 401, {"message": "Bad credentials"}
        if self.headers["Authorization"] == f"token {TOKEN}":
            status, answer = self.server.answer(self.command, urlsplit(self.path), fields)
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json; charset=utf-8")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PATCH = do_GET

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def log_message(self, *_):
        pass
