"""The control line that ends a worker's final message."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.briefing.report import Report, read_report

STATUSES = ["done", "partial", "already-done", "needs-install", "expected-red"]
FORMS = [
    "STATUS: {}",
    "**STATUS:** {}",
    "**STATUS: {}**",
    "**STATUS**: `{}`",
    "`STATUS: {}`",
    "- STATUS: {}.",
    "> STATUS: {}",
    "## Status: {}",
    "3. STATUS: {}",
    "STATUS：{}",
    "  STATUS: {} \r",
]

statuses = st.sampled_from(STATUSES)
control_lines = st.builds(lambda form, status: (form.format(status), status), st.sampled_from(FORMS), statuses)
prose = st.lists(st.text(st.characters(exclude_characters="`~:：\n")), max_size=4).map("\n".join)
fences = st.builds(str.__mul__, st.sampled_from("`~"), st.integers(3, 5))


@given(prose, control_lines, prose)
def test_a_control_line_is_read_however_it_is_decorated_and_is_no_part_of_the_text(before, control, behind):
    line, status = control
    assert read_report(f"{before}\n{line}\n{behind}") == Report(status, "", f"{before}\n{behind}".strip())


@given(st.lists(control_lines | st.just(("GAVE_UP: no such API", "gave-up")), min_size=1), prose)
def test_the_last_control_line_decides(controls, between):
    report = read_report(f"\n{between}\n".join(line for line, _ in controls))
    assert report.status == controls[-1][1]
    assert read_report(report.text).status is None


@given(st.none() | statuses, fences, st.sampled_from(["", "text", " sh"]), control_lines, prose)
def test_a_line_in_a_code_block_decides_nothing_and_is_kept(status, fence, language, control, text):
    block = f"{fence}{language}\n{text}\n{control[0]}\nGAVE_UP: quoted\n{fence}"
    report = read_report(f"STATUS: {status}\n{block}" if status else block)
    assert (report.status, report.text) == (status, block)


@given(fences, control_lines)
def test_a_block_ends_only_at_a_fence_of_its_own_kind_and_length(fence, control):
    other = "~~~~~~" if "`" in fence else "``````"
    line, status = control
    for inner in (other, fence[:-1], f"{fence}sh"):
        assert read_report(f"{fence}\n{inner}\n{line}").status is None
        assert read_report(f"{fence}\n{inner}\n{fence}\n{line}").status == status


@given(st.text())
def test_no_text_is_done_unless_it_says_so(text):
    assert read_report(text).status != "done" or "done" in text.lower()


@pytest.mark.parametrize(
    ("line", "status", "note"),
    [
        ("STATUS: partial: the docs are left", "partial", "the docs are left"),
        ("STATUS: already_done - see cart.py", "already-done", "see cart.py"),
        ("STATUS: Needs install", "needs-install", ""),
        ("STATUS: done, except for the tests", "partial", "except for the tests"),
        ("STATUS: done (b is NOT implemented yet)", "partial", "(b is NOT implemented yet)"),
        ("**GAVE_UP:** there is no such API", "gave-up", "there is no such API"),
        ("GAVE\\_UP: no access", "gave-up", "no access"),
    ],
)
def test_the_rest_of_the_line_is_its_note(line, status, note):
    report = read_report(f"I looked.\n{line}")
    assert (report.status, report.note, report.text) == (status, note, "I looked.")


@pytest.mark.parametrize(
    "line",
    [
        "STATUS: not done",
        "STATUS: doneness",
        "STATUS: undone",
        "STATUS:",
        "I will end with STATUS: done once it works.",
        "I nearly wrote GAVE_UP: but then it worked",
        "HTTP_STATUS: done",
    ],
)
def test_a_mention_is_no_control_line(line):
    assert read_report(line) == Report(None, "", line)


def test_the_proof_is_no_part_of_the_text():
    assert read_report("AGENTS_SUMMARY: be kind | HASH:3a48bd1b\nBuilt it.\nSTATUS: done").text == "Built it."
