import os
import shutil
import subprocess
import tempfile
import threading

import pytest

from tests.publish.github import HOST, TOKEN, URL, GitHub

OFFLINE = ["unshare", "--map-root-user", "--net"]


@pytest.fixture
def github(checkout, home, tmp_path, monkeypatch):
    """The mock, as the `origin` of `checkout`. The real `gh` runs in a network namespace with no route at all."""
    gh = shutil.which("gh")
    if not gh or not shutil.which("unshare") or subprocess.run([*OFFLINE, "true"], capture_output=True).returncode:
        pytest.skip("needs gh, and network namespaces")
    wrapper = tmp_path / "offline/gh"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {" ".join(OFFLINE)} "{gh}" "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")

    bare = tmp_path / "bare"
    for owner in ("team", "me"):
        checkout.git("init", "-q", "--bare", str(bare / owner / "shop.git"))
    checkout.git("remote", "add", "origin", f"{URL}.git")
    checkout.git("config", f"url.{bare.as_uri()}/.pushInsteadOf", f"https://{HOST}/")
    checkout.commit({"README.md": "shop\n"})
    checkout.git("push", "-q", "origin", "main")

    # A socket's path must be short, and pytest's folders are not.
    with tempfile.TemporaryDirectory() as folder, GitHub(f"{folder}/api", bare) as server:
        config = home / ".config/gh"
        config.mkdir(parents=True)
        (config / "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {folder}/api\n')
        (config / "hosts.yml").write_text(f"{HOST}:\n  user: me\n  oauth_token: {TOKEN}\n")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
