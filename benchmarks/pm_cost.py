"""What the PM spends on a plan of ten tasks, two of which it sends back. Needs the dependency group `claude`.

The real Claude Code runs /ultrawork on a scripted model that does what the skill says. Bytes are those of the skill,
of each call and of its result, less the diffs. Calls include the reading of each diff.
"""

import json
import os
import random

from benchmarks.scratch import scratch
from codex_worker.onboarding.skills import install_skills, skill_text
from codex_worker.testing import Turn
from tests.pm.claude import scripted_claude
from tests.pm.manager import ultrawork

NAMES = [f"T{number}" for number in range(1, 11)]
SENT_BACK = ("T3", "T8")
SAID = "I added the module and its tests, and the checks pass. " * 6
FEEDBACK = "part.py drops the last item of the list. Keep it, and add a test that would have caught this."


def measure(label: str, depends: dict[str, str]) -> None:
    pace = random.Random(0)
    with scratch() as project:
        turns = {name: Turn(f"echo good > {name}", SAID, think=pace.uniform(1, 8)) for name in NAMES}
        project.plan(turns, "true", depends=depends)
        for name in SENT_BACK:
            project.model.script[f"<{name}>"].insert(0, Turn(f"echo sloppy > {name}", SAID))
        install_skills(project.repo)
        os.environ.clear()
        os.environ.update(project.env)
        with scripted_claude(project.folder / "home") as (claude, variables):
            os.environ.update(variables)
            claude.script = lambda prompt: ultrawork(prompt, lambda file: FEEDBACK if "+sloppy" in file else None)
            result = claude.run(project.repo, "/ultrawork --codex --parallel 3")
    if result["permission_denials"] or "10 done" not in result["result"]:
        raise SystemExit(f"The plan was not finished: {result}")
    texts = (json.dumps(call.input) + call.result.partition("diff --git ")[0] for call in claude.calls)
    size, skill = sum(len(text.encode()) for text in texts), len(skill_text("ultrawork").encode())
    calls, reads = len(claude.calls), sum(call.tool == "Read" for call in claude.calls)
    print(
        f"{label:12} {calls} calls ({reads} read a diff), {size + skill:,} bytes ({skill:,} of the skill): "
        f"{calls / len(NAMES):.1f} calls and {(size + skill) / len(NAMES):,.0f} bytes a task"
    )


if __name__ == "__main__":
    measure("independent", {})
    measure("one chain", dict(zip(NAMES[1:], NAMES, strict=False)))
