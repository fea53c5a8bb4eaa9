"""Machines for tests: Linux namespaces on a bridge, with no route to anything else.

Each has its own processes, /tmp, home, /run and /dev/shm. `ray stop` kills by process name, so it
is safe inside one of them and nowhere else.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from tests.compiling import QUICK_XLA
from tests.paths import ROOT
from tests.waiting import exit_status

HOME = "/tmp/home"

_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_NAMESPACES = ["--net", "--pid", "--mount", "--uts", "--ipc"]

# Ray finds its address by asking for a route to a public resolver, unless it is held to loopback.
# `ray start` makes no cluster when so held, so it is told its address and only its children are.
_RAY = """#!{python}
import os, sys
switch = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
if sys.argv[1:2] == ["start"]:
    sys.argv.append("--node-ip-address={address}")
    os.environ[switch] = "1"
from ray._private import services
from ray.scripts.scripts import main
services.node_ip_address_from_perspective = lambda address=None: "{address}"
os.environ[switch] = "0"
sys.exit(main())
"""


def require(*tools):
    """Skips the test without root, or without one of the tools."""
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("needs root on Linux, for namespaces")
    missing = [tool for tool in ("unshare", "nsenter", *tools) if not shutil.which(tool)]
    if missing:
        pytest.skip(f"needs {', '.join(missing)}")
    if subprocess.run(["unshare", *_NAMESPACES, "--fork", "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make namespaces")


class Namespaces:
    """A set of new namespaces, which the shell `script` sets up.

    They last while a pipe from this process is open, so they end however the tests end.
    """

    def __init__(self, script):
        command = ["unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc", "bash", "-ec"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._keeper = subprocess.Popen([*command, f"{script}\necho up\ncat\nexit"], **pipes)
        assert self._keeper.stdout.readline() == "up\n"
        [first] = psutil.Process(self._keeper.pid).children()
        self.pid = first.pid

    def ip(self, words):
        """Runs `ip` in their network."""
        subprocess.run(
            ["nsenter", f"--target={self.pid}", "--net", "ip", *words.split()], check=True
        )

    def kill(self):
        """Sends SIGKILL to every process in them."""
        if self._keeper.poll() is None:
            self._keeper.communicate(timeout=60)


class Machine(Namespaces):
    """A machine that offers Ray one core. `home` is its home folder as seen from outside."""

    def __init__(self, name, addresses, folder, switch):
        self.name = name
        self.address = addresses[name]
        self._switch = switch
        self._tmp = folder / "tmp"
        self.home = self._tmp / "home"
        self.variables = {
            **{name: os.environ[name] for name in QUICK_XLA if name in os.environ},
            "PATH": f"{HOME}/bin:{Path(sys.executable).parent}:{_SYSTEM_PATH}",
            "LANG": "C.UTF-8",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": 1}),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_worker_niceness": "0",  # at Ray's 15, any other test would starve the workers
        }
        self.write("bin/ray", _RAY.format(python=sys.executable, address=self.address), 0o755)
        self.write(".bashrc", "")
        self.write("ray_bootstrap_config.yaml", "{}")  # without it a head asks cloud metadata
        self._tmp.chmod(0o1777)
        commands = [["hostname", name], *self._etc_mounts(folder, addresses), *self._own_mounts()]
        super().__init__("\n".join(shlex.join(map(str, command)) for command in commands))
        switch.ip(f"link add {name} type veth peer name eth0 netns {self.pid}")
        switch.ip(f"link set {name} master lan up")
        self.ip(f"address add {self.address}/24 dev eth0")
        self.ip("link set eth0 up")
        self.ip("link set lo up")

    def _etc_mounts(self, folder, addresses):
        """Writes this machine's files of /etc, and yields the commands that mount them."""
        names = "".join(f"{address} {name}\n" for name, address in addresses.items())
        files = {
            "passwd": f"root:x:0:0::{HOME}:/bin/bash\nsshd:x:99:99::/run/sshd:/bin/false\n",
            "hosts": f"127.0.0.1 localhost\n{names}",
            "resolv.conf": "nameserver 127.0.0.1\n",
            "profile": "",
        }
        for file, text in files.items():
            (folder / file).write_text(text)
            yield ["mount", "--bind", folder / file, f"/etc/{file}"]

    def _own_mounts(self):
        """Yields the commands that give this machine its own /run, /dev/shm and /tmp."""
        for needed in sorted({ROOT, Path(sys.prefix), Path(sys.base_prefix)}):
            if needed.is_relative_to("/tmp"):  # the machine's own /tmp would hide it
                inside = self._tmp / needed.relative_to("/tmp")
                inside.mkdir(parents=True, exist_ok=True)
                yield ["mount", "--bind", "--read-only", needed, inside]
        for place in ("/run", "/dev/shm"):
            yield ["mount", "-t", "tmpfs", "tmpfs", place]
        yield ["mount", "--rbind", self._tmp, "/tmp"]

    def write(self, name, text, mode=0o600):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)

    def start(self, command, log, **variables):
        """Runs a shell line, or a list of words, in the background. Its output goes to `log`."""
        line = command if isinstance(command, str) else f"exec {shlex.join(command)}"
        enter = [shutil.which("nsenter"), f"--target={self.pid}", *_NAMESPACES]
        with (self.home / log).open("w") as file:
            return subprocess.Popen(
                [*enter, "sh", "-c", f"cd; {line}"],
                env=self.variables | {"HOME": HOME} | variables,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Linux shares the cores out by session
            )

    def run(self, command, expected=0, **variables):
        status = exit_status(self.start(command, "last.log", **variables))
        output = self.read("last.log")
        assert status == expected, output
        return output

    def read(self, name):
        path = self.home / name
        return path.read_text() if path.exists() else ""

    def serve_ssh(self, public_key):
        self.write(".ssh/authorized_keys", public_key)
        variables = " ".join(f"'{name}={value}'" for name, value in self.variables.items())
        self.write("sshd.conf", f"HostKey {HOME}/host_key\nStrictModes no\nSetEnv {variables}\n")
        self.run("mkdir /run/sshd && ssh-keygen -q -t ed25519 -N '' -f host_key")
        self.run([shutil.which("sshd"), "-f", f"{HOME}/sshd.conf"])

    def cut_off(self):
        """Drops its packets. Its link stays up, so nobody is told."""
        self._switch.ip(f"link set {self.name} nomaster")

    def reconnect(self):
        self._switch.ip(f"link set {self.name} master lan")

    def roles(self):
        """The kinds of Headrace's processes that run here."""
        return set(re.findall(r"ray::headrace-([a-z]+)", self.run("ps -e -ww -o args=")))

    def _network_file(self, name):
        return [
            line.split() for line in Path(f"/proc/{self.pid}/net/{name}").read_text().splitlines()
        ]

    def bytes_sent(self):
        return next(int(words[9]) for words in self._network_file("dev") if words[0] == "eth0:")

    def attempts_to_leave(self):
        """The kernel's count of connections and packets to addresses that it has no route to."""
        names, counts = (words for words in self._network_file("snmp") if words[0] == "Ip:")
        return int(counts[names.index("OutNoRoutes")])


@contextmanager
def network(folder, *names):
    """Yields a machine for each name, all on one bridge."""
    require("ip", "ss", "ps")
    addresses = {name: f"10.77.0.{number}" for number, name in enumerate(names, 10)}
    with ExitStack() as stack:
        switch = Namespaces("ip link add lan up type bridge")
        stack.callback(switch.kill)
        machines = []
        for name in names:
            machine = Machine(name, addresses, folder / name, switch)
            stack.callback(machine.kill)
            machines.append(machine)
        yield machines
