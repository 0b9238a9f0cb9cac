import os

import pytest

from codex_worker.codex import run_sandboxed
from codex_worker.config import Role
from codex_worker.errors import SetupError
from codex_worker.gates.environment.checkout import MAX_INCLUDED_FILES
from codex_worker.repo.pool import WorktreePool

pytestmark = pytest.mark.anyio


async def test_only_listed_and_requested_variables_get_through(gated, monkeypatch):
    gated.commit()
    for name in ("DB_PASSWORD", "OPENAI_API_KEY", "CODEX_THREAD_ID", "GIT_DIR_X", "ASKED"):
        monkeypatch.setenv(name, "hunter2")
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:hunter2@index.invalid/simple")
    await gated.passes(
        "! env | grep hunter2",
        {"run": 'test "$(env | grep hunter2)" = ASKED=hunter2', "env": ["ASKED", "UNSET"]},
        {"run": 'test "$MODE" = "a b"', "env": {"MODE": "a b"}},
        setup="! env | grep hunter2",
    )


async def test_no_socks_proxy_is_named_that_a_client_may_lack_the_package_for(gated):
    gated.commit()
    check = 'test -z "$ALL_PROXY$all_proxy" && test -n "$HTTPS_PROXY"'
    await gated.passes({"run": check, "network": ["example.invalid"]})


async def test_a_closed_gate_keeps_the_projects_own_proxy_settings(gated):
    gated.commit()
    env = {"TRUST_PROXY": "1", "API_PROXY": "http://127.0.0.1:9"}
    await gated.passes({"run": 'test "$TRUST_PROXY $API_PROXY $FTP_PROXY" = "1 http://127.0.0.1:9 "', "env": env})


async def test_a_gate_reaches_its_own_server_at_the_address_that_it_listens_on(gated):
    script = """
import http.server, threading, urllib.request
server = http.server.HTTPServer(("0.0.0.0", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
urllib.request.urlopen(f"http://0.0.0.0:{server.server_port}/serve.py")
"""
    gated.commit({"serve.py": script})
    await gated.passes("python3 serve.py", {"run": "python3 serve.py", "network": ["example.invalid"]})


async def test_a_mirror_keeps_its_place_when_its_login_is_withheld(gated, monkeypatch):
    gated.commit()
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:p@ss@index.invalid/simple")
    await gated.passes("true", setup='test "$PIP_INDEX_URL" = https://index.invalid/simple')


async def test_home_is_private_and_knows_the_users_name_but_not_their_tokens(gated, home):
    gated.commit()
    gated.git("config", "--global", "http.extraHeader", "Authorization: hunter2")
    gated.git("config", "--global", "user.name", 'Zoë "Z" O\\Neil')
    check = "git config --global --list | tee ~/list; ! grep hunter2 ~/list && grep -F 'Zoë \"Z\" O\\Neil' ~/list"
    await gated.passes(check)
    assert not (home / "list").exists()


async def test_temporary_folders_are_in_no_repository(gated):
    gated.commit()
    await gated.passes('cd "$(mktemp -d)" && ! test -e ../.git -o -e ../../.git')


async def test_a_writable_that_is_no_folder_is_refused(gated):
    gated.commit({"a.txt": ""})
    for path in ("a.txt", "~/absent"):
        with pytest.raises(SetupError, match="no folder"):
            await gated.runner({"run": "true", "writable": [path]})


async def test_a_gate_writes_outside_its_worktree_only_where_it_asked(gated, home):
    gated.commit()
    (home / "data").mkdir()
    write = f"touch '{home}/data/made'"
    await gated.fails(write)
    await gated.passes({"run": write, "writable": ["~/data"]})
    await gated.passes({"run": f"touch '{home}/made'", "sandbox": False})


async def test_a_version_managers_shim_finds_its_tools_under_the_private_home(gated, home, monkeypatch):
    gated.commit()
    shim, tool = home / ".asdf/shims/tool", home / ".asdf/installs/1.2/tool"
    for path, body in (
        (shim, 'exec "${ASDF_DATA_DIR:-$HOME/.asdf}/installs/$(cut -d" " -f2 "$HOME/.tool-versions")/tool"'),
        (tool, "true"),
    ):
        path.parent.mkdir(parents=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
    (home / ".tool-versions").write_text("tool 1.2\n")
    monkeypatch.setenv("PATH", f"{shim.parent}:{os.environ['PATH']}")
    await gated.passes("tool")


async def test_a_folder_of_the_checkout_on_path_stands_for_the_worktrees(gated, monkeypatch):
    gated.write({".gitignore": "tools\n", "bin/mine": "#!/bin/sh\n", "tools/fetched": "#!/bin/sh\n"})
    for name in ("bin/mine", "tools/fetched"):
        (gated.root / name).chmod(0o755)
    gated.commit()
    monkeypatch.setenv("PATH", f"{gated.root}/bin:{gated.root}/tools:{os.environ['PATH']}")
    await gated.passes("mine && fetched")
    await gated.fails("mine", commit=gated.propose({"bin/mine": None}))


@pytest.mark.parametrize(
    "leave",
    [
        *(
            "touch ~/left",
            'touch "$TMPDIR/left" ~/../tmp/left',
            "touch ignored",
            "touch deps/left",
            "mkdir deps/sub/left",
        ),
        "cp -p deps/sub/lib /dev/shm/t; echo bad. > deps/sub/lib; touch -r /dev/shm/t deps/sub/lib",
        *("rm deps/sub/lib", "rm -r deps/sub && ln -s ~ deps/sub", "echo x >> ~/from-setup", "echo x > .env"),
    ],
)
async def test_nothing_that_a_gate_leaves_reaches_the_next_run(gated, leave):
    gated.commit({".gitignore": "ignored\ndeps\n.env\n", ".worktreeinclude": ".env\n"})
    gated.write({".env": "mine\n"})
    setup = "mkdir -p deps/sub && echo good > deps/sub/lib && echo one > ~/from-setup"
    await gated.passes(leave, setup=setup)
    await gated.passes(
        'test "$(cat deps/sub/lib ~/from-setup .env | xargs)" = "good one mine"'
        ' && test "$(find deps | xargs)" = "deps deps/sub deps/sub/lib"'
        ' && ! test -e ~/left -o -e "$TMPDIR/left" -o -e ~/../tmp/left -o -e ignored',
        setup=setup,
    )


async def test_setup_runs_again_only_when_its_files_change(gated):
    gated.commit({"deps.lock": "1", "get.sh": "od -An -N8 -tx8 /dev/urandom > token", "a.txt": ""})

    async def token(files):
        gated.commit(files)
        return await gated.fails("cat token; touch token.log; false", setup="sh get.sh")

    first = await token({})
    assert await token({"a.txt": "edited"}) == first
    second = await token({"deps.lock": "2"})
    assert len({first, second, await token({"get.sh": gated.read("get.sh") + " # edited"})}) == 3


async def test_a_c_file_beside_a_go_module_changes_cgos_flags_and_sets_nothing_up_again(gated):
    gated.commit({"go.mod": "module shop", "include/n.h": "1"})

    async def token_and_flags(files):
        gated.commit(files)
        output = await gated.fails('cat token; echo "<$CGO_CPPFLAGS>"; false', setup="mktemp > token")
        return output.split("\n")[:2]

    (token, flags), (later_token, later_flags) = [await token_and_flags({"include/n.h": n}) for n in "23"]
    assert token == later_token and flags != later_flags


@pytest.mark.parametrize("output", ["dist/a", "lib/a", "bin/a", "src/a_pb2.py"])
async def test_what_setup_has_built_from_the_sources_serves_no_other_commit(gated, output):
    gated.commit({"src/a.txt": "good", ".gitignore": "lib\n"})
    setup = f"mkdir -p {output.partition('/')[0]} && cp src/*.txt {output}"
    await gated.passes(f"grep good {output}", setup=setup)
    await gated.fails(f"grep good {output}", setup=setup, commit=gated.propose({"src/a.txt": "bad"}))


async def test_a_failed_setup_is_the_result_and_is_tried_again(gated, home):
    gated.commit()
    setup = f"echo no-$((6*7)); test -e '{home}/mended'"
    report = await gated.check("true", setup=setup)
    assert [result.name for result in report.results] == ["setup"] and "no-42" in report.results[0].output
    (home / "mended").touch()
    await gated.passes("true", setup=setup)


async def test_what_setup_does_to_tracked_files_is_undone(gated):
    gated.commit({"a.txt": "bad"})
    await gated.fails("grep good a.txt", setup="echo good > a.txt")


async def test_included_files_and_dependencies_stay_out_of_a_workers_commit_and_its_edits_out_of_gates(gated):
    commit = gated.commit({".worktreeinclude": "\ufeff*.env\r\nkeys/ \r\n"})
    gated.write({"a.env": "secret", "keys/my key": "secret", "node_modules/x/b.env": "", "other": ""})
    setup = "cat a.env > copy && echo good > dep"
    repo, environment = await gated.environment(setup=setup)
    with WorktreePool(repo, "worker").lease() as worktree:
        assert await environment.prepare(worktree, commit) is None
        work = "grep secret 'keys/my key' && ! test -e other -o -e node_modules && echo bad | tee dep a.env"
        sandbox = environment.sandbox(worktree, Role(), "workspace-write")
        assert (await run_sandboxed(gated.codex, sandbox, work, timeout=60)).status == 0
        assert (await worktree.snapshot()).tree == await repo.tree_of(commit)
    await gated.passes("grep good dep && grep secret a.env", setup=setup)


async def test_a_commits_own_file_wins_over_an_included_one(gated):
    gated.commit({".worktreeinclude": ".env\n"})
    tracking = gated.propose({".env": "committed"})
    gated.write({".env": "mine"})
    for commit, word in (("HEAD", "mine"), (tracking, "committed"), ("HEAD", "mine")):
        await gated.passes(f"grep {word} .env", commit=commit)


async def test_a_commits_own_file_wins_over_the_folder_of_an_included_one(gated):
    gated.commit({".worktreeinclude": "config/local.json\n"})
    tracking = gated.propose({"config": "committed"})
    gated.write({"config/local.json": "mine"})
    for commit, gate in (("HEAD", "grep mine config/*"), (tracking, "grep committed config")) * 2:
        await gated.passes(gate, commit=commit)


async def test_cleaning_up_follows_no_link_out_of_the_worktree(gated, home):
    gated.commit({"app/a.txt": "", ".worktreeinclude": "app/.env\n"})
    gated.write({"app/.env": ""})
    (home / "mine/deps").mkdir(parents=True)
    for name in ("deps/precious", ".env"):
        (home / "mine" / name).write_text("kept")
    await gated.fails(f"rm -r app && ln -s '{home}/mine' app", setup="mkdir app/deps")
    await gated.passes("true", setup="mkdir app/deps")
    assert (home / "mine/deps/precious").read_text() == (home / "mine/.env").read_text() == "kept"


async def test_too_many_included_files_are_refused(gated):
    gated.commit({".worktreeinclude": "data/\n"})
    gated.write({f"data/{number}": "" for number in range(MAX_INCLUDED_FILES + 1)})
    with pytest.raises(SetupError, match="Narrow its patterns"):
        await gated.check("true")
