"""A scripted PM that does what the skills say, going only by what the commands print."""

import re
from shlex import quote

from tests.pm.claude import bash, read


def held(news):
    """The file of each change that `wait` names, by its `ID@COMMIT`."""
    return dict(re.findall(r"^(\S+@[0-9a-f]+): .*\nFile \(.*?\): (.*)$", news, re.MULTILINE))


def manage(arguments, objection=lambda file: None):
    """Start a run and review until it ends. Returns what `wait` said last."""
    news = yield bash(f"codex-worker run {arguments} --review pm --detach && codex-worker wait")
    while (word := re.search(r"^([A-Z]+): ", news, re.MULTILINE)[1]) in ("REVIEW", "RUNNING"):
        assert word == "RUNNING" or held(news), news
        objections = {}
        for ref, path in held(news).items():
            objections[ref] = objection((yield read(path)))
        good = [ref for ref, text in objections.items() if not text]
        orders = [f"approve {' '.join(good)} --detach"] if good else []
        for ref, text in objections.items():
            if text:
                orders.append(f"retry {ref.rpartition('@')[0]} --feedback {quote(text)} --detach")
        news = yield bash(" && ".join(f"codex-worker {order}" for order in (*orders, "wait")))
    return news


def ultrawork(prompt, objection=lambda file: None):
    arguments = re.search(r"^The request: (.*)", prompt, re.MULTILINE)[1]
    yield bash(f"codex-worker run {arguments} --dry-run")
    return (yield from manage(arguments, objection))
