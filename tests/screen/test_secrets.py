import random
import string

import pytest


def noise(length, alphabet=string.ascii_letters + string.digits * 3):
    """Made at run time, so that this file holds nothing that looks like a key."""
    return "".join(random.Random(length).choices(alphabet, k=length))


GITHUB = f"ghp_{noise(36)}"
SECRETS = [
    ("aws-key", "AKIA" + noise(16, string.ascii_uppercase), "key = '{}'"),
    ("github-token", GITHUB, "token: {}"),
    ("model-key", f"sk-ant-api03-{noise(80)}", "KEY={}"),
    ("stripe-key", f"sk_live_{noise(24)}", "charge('{}')"),
    ("private-key", noise(64), "-----BEGIN RSA PRIVATE KEY-----\r\n{}"),
    ("url-password", noise(14), "postgres://app:{}@db.internal/shop"),
    ("assigned-secret", noise(20), 'DB_PASSWORD: str = "{}"'),
    ("assigned-secret", noise(40), "AWS_SECRET_ACCESS_KEY={}"),
]


@pytest.mark.parametrize(("rule", "value", "text"), SECRETS, ids=[rule for rule, _, _ in SECRETS])
def test_a_new_secret_is_a_finding_without_its_value(change, rule, value, text):
    made = change({}, {"settings.txt": f"first\n{text.format(value)}\n"})
    assert made.places == [(rule, "settings.txt", 2 + text.count("\n"))]
    assert value not in made.seen.model_dump_json()


def test_placeholders_names_hashes_and_moved_secrets_are_clean(change):
    harmless = f"""
key = "AKIA{"IOSFODNN7"}EXAMPLE"
token = os.environ["GITHUB_TOKEN"]
password = "correct-horse-battery"
url = "postgres://app:${{PASSWORD}}@db/shop"
sha256 = "{noise(64)}"
header = "-----BEGIN PRIVATE KEY-----"
"""
    after = {"a.py": harmless, "old.txt": None, "new.txt": GITHUB, "test_a.py": f"password = '{noise(20)}'"}
    assert change({"old.txt": GITHUB}, after).places == []


def test_no_other_finding_quotes_a_secret(change):
    before = {"test_a.py": "assert login('a')\n"}
    made = change(before, {"a.py": f"login('{GITHUB}')  # noqa\n", "test_a.py": f"assert login('{GITHUB}')\n"})
    findings = [*made.seen.findings, *made.replay_findings(test=f"E   AssertionError: {GITHUB}")]
    assert {finding.layer for finding in findings} == {"secret", "structural", "replay"}
    assert not any(GITHUB[4:20] in finding.model_dump_json() for finding in findings)
