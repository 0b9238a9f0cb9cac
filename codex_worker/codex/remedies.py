"""What to do where Codex's sandbox cannot start, for the system at hand."""

import os
import platform
import re
import sys
from pathlib import Path

from codex_worker.config import FILE_NAME

SYSTEM_ROOT = Path("/")

_NAMESPACE_REFUSED = re.compile(r"bwrap|bubblewrap|namespace|uid map|RTM_NEWADDR", re.IGNORECASE)
_CONTAINER_FILES = (".dockerenv", "run/.containerenv")
_CONTAINER_VARIABLES = ("container", "KUBERNETES_SERVICE_HOST", "CODESPACES", "REMOTE_CONTAINERS")
SYSTEM_VARIABLES = ("SANDBOX_RUNTIME", "CODEX_SANDBOX", *_CONTAINER_VARIABLES)
"""Those that a remedy is chosen by."""
_SWITCHES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}

_IN_CLAUDE = (
    'Codex cannot run inside Claude Code\'s Bash sandbox. Add "codex-worker *" to sandbox.excludedCommands in '
    ".claude/settings.json, or run this command in a terminal of your own."
)
_IN_CODEX = "Codex's sandbox cannot start inside another. Run this command in a terminal of your own."
_IN_A_CONTAINER = (
    "This container forbids the user namespaces that it needs. Start the container with `--security-opt "
    "seccomp=unconfined --security-opt apparmor=unconfined` (`runArgs` in devcontainer.json). Or, if the container "
    f'holds nothing that a worker may not read or change, put `sandbox = "container"` in {FILE_NAME}.'
)
_UNDER_APPARMOR = """\
AppArmor forbids the user namespaces that it needs. Allow them for bubblewrap alone:
  sudo apt install bubblewrap apparmor-profiles
  sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
  sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"""


def inside_another_sandbox() -> str | None:
    """The whole message, if this process runs in an agent's sandbox. That explains any failure of Codex to start."""
    if os.environ.get("SANDBOX_RUNTIME"):
        return _IN_CLAUDE
    return _IN_CODEX if os.environ.get("CODEX_SANDBOX") else None


def sandbox_remedy(cause: str) -> str:
    if sys.platform == "darwin" and "sandbox_apply" in cause:
        return _IN_CODEX
    if not _NAMESPACE_REFUSED.search(cause):
        return "Update Codex. If your company manages it, ask its administrator to allow the network proxy."
    if _in_a_container():
        return _IN_A_CONTAINER
    if _kernel_setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        return _UNDER_APPARMOR
    for name, value in _SWITCHES.items():
        if _kernel_setting(name) == "0":
            return f"The user namespaces that it needs are switched off. Run `sudo sysctl -w {name}={value}`."
    if platform.release().endswith("-Microsoft"):
        return "WSL 1 lacks the user namespaces that it needs. In Windows, run `wsl --set-version DISTRIBUTION 2`."
    return (
        "It needs user namespaces, and this system refuses them. Ask its administrator to allow them. If this is a "
        f'throwaway container or virtual machine, put `sandbox = "container"` in {FILE_NAME} instead.'
    )


def _in_a_container() -> bool:
    has_file = any((SYSTEM_ROOT / name).exists() for name in _CONTAINER_FILES)
    return has_file or any(os.environ.get(name) for name in _CONTAINER_VARIABLES)


def _kernel_setting(name: str) -> str | None:
    try:
        return (SYSTEM_ROOT / "proc/sys" / name.replace(".", "/")).read_text().strip()
    except OSError:
        return None
