import re

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from codex_worker.publish import Summary, TaskSummary
from codex_worker.publish.summary import END, describe

PIECES = ["@team", "@org/team", "`", "``", "\n", "\n# ", " ", "<img src=x>", "[a](b)", "![a](b)", "*", "\\", "&#64;me"]
HOSTILE = st.lists(st.sampled_from([*PIECES, "Closes #12", END, "x"]), max_size=8).map("".join)


def body(text, existing=""):
    done = TaskSummary("T1", f"a {text}", "done", "a" * 40, checks=(f"a {text}",), cleared=(f"a {text}",))
    held = TaskSummary("T2", "Pay", "review", detail=f"a {text}")
    return describe(Summary((done, held), known_failures=(f"a {text}",)), "b" * 40, None, existing)


def structure(markdown):
    tokens = MarkdownIt().parse(markdown)
    inline = [child for token in tokens for child in token.children or []]
    return [token.type for token in tokens + inline if token.type != "text"]


@given(HOSTILE)
@example(f"\n{END}\n")
def test_a_workers_text_stays_text_and_mentions_nobody(text):
    markdown = body(text)
    assert structure(markdown) == structure(body("plain"))
    assert not re.search(r"(?<![\w`])@\w|Closes #12", markdown)
    assert body("plain", existing=markdown) == body("plain")


def test_every_part_of_a_summary_is_shown():
    done = TaskSummary("T1", "Add the cart", "done", "a" * 40, checks=("make test",), cleared=("a test changed",))
    held = TaskSummary("T2", "Pay", "review", detail="a protected path")
    markdown = describe(Summary((done, held), known_failures=("test_old",)), "b" * 40, None)
    for part in ("Add the cart: aaaa", "`make test`", "`a test changed`", "Pay: **held", "protected path", "test_old"):
        assert part in markdown
