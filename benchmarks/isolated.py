"""Runs in network namespaces that have no route out. Needs root, iproute2 and strace."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address
from pathlib import Path

from benchmarks import small_run
from benchmarks.own_services import REMOTE, OwnServices
from benchmarks.ray_nodes import RayNodes

HOSTS = {"driver": "10.77.0.1", "head": "10.77.0.2", "one": "10.77.0.3", "two": "10.77.0.4"}
_ADDRESS = re.compile(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"')


def _ip(*arguments: str) -> str:
    return subprocess.check_output(["ip", *arguments], text=True)


@contextmanager
def namespace(role: str) -> Iterator[str]:
    name = f"explaincheck-{os.getpid()}-{role}"
    _ip("netns", "add", name)
    try:
        _ip("-n", name, "link", "set", "lo", "up")
        yield name
    finally:
        _ip("netns", "delete", name)


def inside(name: str) -> list[str]:
    return ["ip", "netns", "exec", name]


def trace(folder: Path) -> None:
    """The default run, with every address that it connects or sends to."""
    log = folder / "trace"
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", "signal=none", "-o", str(log)]
    strace += ["-e", "trace=connect,sendto,sendmsg,sendmmsg"]
    with namespace("alone") as name:
        command = [*inside(name), *strace, *small_run.EXPLAINCHECK, "verify", "--workspace"]
        # None of the variables that turn a probe off is set for it.
        bare = {key: os.environ[key] for key in ("PATH", "HOME", "PYTHONPATH") if key in os.environ}
        subprocess.run([*command, folder / "workspace"], env=bare, check=True)
        left = _ip("netns", "pids", name).split()
    with log.open() as lines:
        seen = Counter(v4 or v6 for line in lines for v4, v6 in _ADDRESS.findall(line))
    print(f"Addresses: {dict(seen)}. Processes left: {len(left)}.")
    assert all(ip_address(a.removeprefix("::ffff:")).is_loopback for a in seen) and not left


def cluster(folder: Path) -> None:
    """A head and two workers that cannot see the driver's files, on PostgreSQL and S3."""
    arguments = small_run.prepare(folder)
    small_run.finish(small_run.start(arguments, folder / "local"))
    # Each node gets an empty folder where the driver has its data, plug-in and workspace.
    blind = ["sh", "-c", f'mount -t tmpfs tmpfs {folder} && exec "$@"', "sh"]
    with ExitStack() as stack:
        names = {role: stack.enter_context(namespace(role)) for role in HOSTS}
        _join(names)
        services = stack.enter_context(OwnServices(inside(names["driver"])))
        nodes = stack.enter_context(RayNodes(HOSTS["head"]))
        nodes.start_head([*inside(names["head"]), *blind])
        for role in ("one", "two"):
            nodes.start_worker(HOSTS[role], [*inside(names[role]), *blind])
        variables = services.variables | nodes.variables
        variables["RAY_ADDRESS"] = f"ray://{nodes.head}:{nodes.client_port}"
        arguments += ["--set", f"lineage.remote={REMOTE}"]
        for command in (arguments, ["audit", "--json"]):
            run = small_run.start(command, folder / "cluster", variables, inside(names["driver"]))
            small_run.finish(run)
    local, remote = (small_run.contents(folder / name) for name in ("local", "cluster"))
    assert local == remote, "the results differ"
    print(f"All {len(local)} artifacts are the same bytes as in a local run, and the audit passes.")


def _join(names: dict[str, str]) -> None:
    """A bridge in the driver's namespace, and a cable from it to each other."""
    hub = ("-n", names["driver"])
    _ip(*hub, "link", "add", "name", "net", "type", "bridge")
    for role, name in names.items():
        if role != "driver":
            _ip(
                *hub,
                "link",
                "add",
                "name",
                role,
                "type",
                "veth",
                "peer",
                "name",
                "net",
                "netns",
                name,
            )
            _ip(*hub, "link", "set", "dev", role, "master", "net", "up")
        _ip("-n", name, "address", "add", f"{HOSTS[role]}/24", "dev", "net")
        _ip("-n", name, "link", "set", "dev", "net", "up")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drill", choices=["trace", "cluster"])
    drill = {"trace": trace, "cluster": cluster}[parser.parse_args().drill]
    if os.geteuid():
        sys.exit("Making network namespaces needs root.")
    with tempfile.TemporaryDirectory() as folder:
        drill(Path(folder))


if __name__ == "__main__":
    main()
