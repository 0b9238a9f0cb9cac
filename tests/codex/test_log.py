"""Following a token refresh in Codex's log. The lines are those that the real Codex writes."""

import pytest

from codex_worker.codex.log import CodexLog

BEGINS = "Refreshing token"
UNCHANGED = "Reloaded auth, changed: false auth_changed_for_refresh=false"
SAVED = "Reloaded auth, changed: false auth_changed_for_refresh=true"
REJECTED = "Failed to refresh token: 401 Unauthorized"


@pytest.mark.parametrize(
    ("lines", "refreshing"),
    [
        pytest.param([BEGINS], True, id="begun"),
        pytest.param([BEGINS, UNCHANGED], True, id="another request reloads the login meanwhile"),
        pytest.param([BEGINS, UNCHANGED, SAVED], False, id="saved"),
        pytest.param([BEGINS, REJECTED, UNCHANGED, BEGINS], False, id="a rejected token is not sent again"),
        pytest.param([BEGINS, REJECTED, SAVED, BEGINS], True, id="a newer token is"),
    ],
)
def test_a_refresh_lasts_until_the_new_token_is_saved(lines, refreshing):
    log = CodexLog()
    for line in lines:
        log.write(f"2027-01-04T18:13:28.144627Z  INFO codex_login::auth::manager: {line}\n".encode())
    assert log.refreshing is refreshing
