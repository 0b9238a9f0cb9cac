"""A scripted PM that does what the skills say, going only by what the commands print."""

import re
from shlex import quote

from tests.pm.claude import bash, read


def held(news):
    """The file of each task that `wait` names."""
    return dict(re.findall(r"^(\S+): .*\nFile \(.*?\): (.*)$", news, re.MULTILINE))


def manage(arguments, objection=lambda dossier: None):
    """Start a run and review until it ends. Returns what `wait` said last."""
    news = yield bash(f"codex-worker run {arguments} --review pm --detach && codex-worker wait")
    while (word := re.search(r"^([A-Z]+): ", news, re.MULTILINE)[1]) in ("REVIEW", "RUNNING"):
        assert word == "RUNNING" or held(news), news
        objections = {}
        for name, path in held(news).items():
            objections[name] = objection((yield read(path)))
        good = [name for name, text in objections.items() if not text]
        orders = [f"approve {' '.join(good)} --detach"] if good else []
        orders += [f"retry {name} --feedback {quote(text)} --detach" for name, text in objections.items() if text]
        news = yield bash(" && ".join(f"codex-worker {order}" for order in (*orders, "wait")))
    return news


def ultrawork(prompt, objection=lambda dossier: None):
    arguments = re.search(r"^The request: (.*)", prompt, re.MULTILINE)[1]
    yield bash(f"codex-worker run {arguments} --dry-run")
    return (yield from manage(arguments, objection))
