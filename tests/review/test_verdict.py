import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.review import Clearance, Remark, Review
from codex_worker.review.answers import Reply, answer_schema
from codex_worker.review.verdict import MAX_REMARKS, weigh
from codex_worker.values import Finding
from tests.review.support import FAULTY, GOOD, REPLAY

LAYERS = ("protected", "structural", "secret", "replay")


@given(
    st.lists(st.sampled_from(["critical", "major", "minor"]), max_size=4),
    st.lists(st.tuples(st.sampled_from(LAYERS), st.booleans(), st.booleans()), max_size=4),
)
def test_a_change_lands_only_with_nothing_grave_and_nothing_left_of_the_screen(severities, screen):
    screened = [
        Finding(layer=layer, rule=str(n), message="m", clearable=may) for n, (layer, may, _) in enumerate(screen)
    ]
    cleared = [Clearance(finding=n, reason="asked for") for n, (_, _, clears) in enumerate(screen) if clears]
    review = Review(findings=[Remark(severity=severity, message="m") for severity in severities], cleared=cleared)

    verdict = weigh(Reply(review), screened)

    left = [finding for finding, (_, may, clears) in zip(screened, screen, strict=True) if not (may and clears)]
    assert verdict.action == ("send_back" if set(severities) - {"minor"} else "hold" if left else "land")
    assert [finding for finding in verdict.findings if finding.layer != "review"] == left


@pytest.mark.parametrize(
    "answer",
    [
        *(None, True, "", "LGTM", {}, {"findings": None}, {"findings": ""}, ["fine"]),
        {"findings": [], "approved": False},
        [{"severity": "high", "message": "m"}],
        [{"severity": "major", "message": " "}],
        *({"findings": [], "cleared": [{"finding": number, "reason": "r"}]} for number in (1, -1, False)),
        {"findings": [], "cleared": [{"finding": 0, "reason": ""}]},
    ],
    ids=repr,
)
def test_an_answer_out_of_shape_holds_the_change(answer):
    verdict = weigh(Reply(answer), [REPLAY])
    assert (verdict.action, verdict.findings) == ("hold", (REPLAY,))
    assert verdict.text.startswith("Not reviewed: ")


def test_a_failure_outweighs_a_good_answer():
    assert weigh(Reply(GOOD, failure="it crashed"), []).action == "hold"


def test_the_worker_is_told_where_and_what():
    assert weigh(Reply(FAULTY), []).text == "- a.py:1: It rounds down. [major]"


def test_a_flood_of_minor_remarks_cannot_bury_a_grave_one():
    remarks = [Remark(severity="minor", message="m")] * 1000 + [Remark(severity="critical", message="grave")]
    verdict = weigh(Reply(remarks), [])
    assert (verdict.action, len(verdict.findings), verdict.findings[0].message) == ("send_back", MAX_REMARKS, "grave")


def test_a_waiver_stays_on_record():
    verdict = weigh(Reply({"findings": [], "cleared": [{"finding": 0, "reason": "Round half up."}]}), [REPLAY])
    assert (verdict.action, list(map(str, verdict.findings))) == ("land", ["test_a.py:3: Round half up. [cleared]"])


def test_the_schema_is_strict_and_fits_the_answers():
    schema = answer_schema()
    for part in (schema, *schema["$defs"].values()):
        assert part["additionalProperties"] is False and part["required"] == list(part["properties"])
        assert not any("default" in field for field in part["properties"].values())
    jsonschema.validate(FAULTY, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"findings": []}, schema)
