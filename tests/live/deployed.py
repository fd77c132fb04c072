"""The programs that the tests of targets and deployments trace, and a look at their code."""

from pathlib import Path

from harness import build

WORKER = build("deploy/worker.c")
OTHER_WORKER = build("deploy/worker.c", "-O1", name="other")
PLUGIN = build("deploy/plugin.c", "-shared", "-fPIC", name="libplugin.so")


def is_probed(pid, name):
    """Whether the process's code from the file called `name` differs from that file."""
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            addresses, mode, offset, _, _, *path = line.split()
            if "x" in mode and path and Path(path[0]).name == name:
                start, end = (int(address, 16) for address in addresses.split("-"))
                stored = Path(path[0]).read_bytes()[int(offset, 16) :][: end - start]
                memory.seek(start)
                if memory.read(len(stored)) != stored:
                    return True
    return False


def state(pid):
    """T if job control has stopped the process, t if it has stopped for its ptracer."""
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]


def only_child(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


def step(target):
    """Lets the target go on to the next place where it waits."""
    target.go()
    assert target.read_line() == "ready"
