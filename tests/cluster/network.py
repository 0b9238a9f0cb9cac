"""A real Ray cluster on one machine. Ray probes for cloud metadata, so all of it runs where no route leads out."""

import ctypes
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from tests.support import until

HEAD = "10.77.0.1"
ADDRESS = f"{HEAD}:6379"
CLIENT_ADDRESS = f"ray://{HEAD}:10001"

_NEW_NETWORK = 0x40000000
_RAY_START = [str(Path(sys.executable).with_name("ray")), "start", "--block", "--disable-usage-stats"]
# In a process namespace, all that a machine runs dies with its first process, and that one dies with us.
_MACHINE = ["setpriv", "--pdeathsig=KILL", "unshare", "--pid", "--kill-child", "--mount-proc"]
_BOOT = """
read -r _
echo "$0" > /proc/sys/kernel/hostname
mount -t tmpfs none "$1"
mount -t tmpfs none "$2"
shift 2
"$@"
"""


def ip(commands, *, inside=None):
    enter = ["nsenter", f"--net=/proc/{inside}/ns/net"] if inside else []
    subprocess.run([*enter, "ip", "-batch", "-"], input=commands.replace("; ", "\n"), text=True, check=True)


@contextmanager
def own_network():
    """Move this thread, and all that it starts, to a new network namespace, which goes with its last process."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as before:
        assert libc.unshare(_NEW_NETWORK) == 0, f"A network namespace needs root: {os.strerror(ctypes.get_errno())}"
        try:
            ip(f"link set lo up; link add name hub type bridge; address add {HEAD}/24 dev hub; link set hub up")
            yield
        finally:
            assert libc.setns(before.fileno(), _NEW_NETWORK) == 0


class Machine:
    def __init__(self, name, home, argv, env):
        self.name, self.home = name, home
        home.mkdir()
        with (home / "ray.log").open("wb") as log:
            streams = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(argv, cwd=home, env=env | {"HOME": str(home)}, **streams)

    def wait_until_up(self):
        log = self.home / "ray.log"
        until(lambda: "Ray runtime started" in log.read_text() or self.process.poll() is not None, 120)
        assert self.process.poll() is None, log.read_text()

    def running(self, word):
        """Its processes with this word among their arguments."""
        found = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if any(word in argument for argument in process.cmdline()):
                    found.append(process)
        return found

    def bytes_received(self):
        """All that its cable has carried to it, Ray's own chatter included."""
        [link] = json.loads(subprocess.check_output(["ip", "-json", "-stats", "link", "show", self.name]))
        return link["stats64"]["tx"]["bytes"]

    def unplug(self):
        ip(f"link set {self.name} down")

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()


class Cluster(ExitStack):
    """A head with no CPUs in the caller's `own_network`, and nodes that cannot see the folder `hidden`."""

    def __init__(self, hidden):
        super().__init__()
        self.nodes = {}
        self.env = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(16), "RAY_USAGE_STATS_ENABLED": "0"}
        self._hidden = hidden

    def __enter__(self):
        assert socket.if_nametoindex("hub")
        assert not subprocess.check_output(["ip", "route", "show", "default"])
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))  # sockets need a short path
        (self.folder / "ray").mkdir()
        options = ["--head", "--include-dashboard=false", f"--temp-dir={self.folder}/ray"]
        env = {"GRPC_ENABLE_FORK_SUPPORT": "0"}  # as docs/cluster.md has it
        self.head = self._start("head", [*_MACHINE, *_RAY_START, *options], HEAD, 0, env)
        self.head.wait_until_up()
        return self

    @property
    def live(self):
        return [node for node in self.nodes.values() if node.process.poll() is None]

    def add(self, number=1, *, env=None):
        """Start nodes of one CPU, each with a network, a HOME and a Ray folder of its own."""
        names = [f"node{len(self.nodes) + n}" for n in range(number)]
        for name in names:
            address = f"10.77.0.{len(self.nodes) + 2}"
            boot = ["--net", "--uts", "sh", "-ec", _BOOT, name, str(self._hidden), f"{self.folder}/ray"]
            argv = [*_MACHINE, *boot, *_RAY_START, f"--address={ADDRESS}"]
            node = self.nodes[name] = self._start(name, argv, address, 1, env or {})
            pid = node.process.pid
            until(psutil.Process(pid).children)
            ip(f"link add name {name} type veth peer name eth0 netns {pid}; link set {name} master hub up")
            ip(f"link set lo up; address add {address}/24 dev eth0; link set eth0 up", inside=pid)
            node.process.stdin.write(b"\n")
            node.process.stdin.flush()
        for name in names:
            self.nodes[name].wait_until_up()
        return [self.nodes[name] for name in names]

    def _start(self, name, argv, address, cpus, env):
        options = [f"--node-ip-address={address}", f"--num-cpus={cpus}", "--object-store-memory=200000000"]
        inherited = {key: os.environ[key] for key in ("PATH", "PYTHONPATH") if key in os.environ}
        env = inherited | {"LANG": "C.UTF-8", "PYTHONUNBUFFERED": "1"} | self.env | env
        machine = Machine(name, self.folder / name, [*argv, *options], env)
        self.callback(machine.kill)
        return machine
