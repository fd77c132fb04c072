"""Attaching and leaving, also by SIGKILL, while the targets are inside the traced functions."""

import random
import time
from pathlib import Path

from harness import Target, Tracer, build, wait_until

ROUNDS = 100


def code_of(pid):
    """The program's own instructions, as they are in memory now."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    bounds = next(line for line in lines if " r-xp " in line).split()[0]
    start, end = (int(bound, 16) for bound in bounds.split("-"))
    with open(f"/proc/{pid}/mem", "rb") as memory:
        memory.seek(start)
        return memory.read(end - start)


def test_targets_outlast_a_hundred_tracers():
    pauses = random.Random(1)
    seen = set()
    with Target(build("hazards/endless.cpp")) as cpp, Target(build("hazards/endless.go")) as go:
        original = [code_of(cpp.pid), code_of(go.pid)]
        options = ["-p", f"{cpp.pid},{go.pid}", "-f", "*work_*", "--max-overhead", "0"]
        for turn in range(ROUNDS):
            with Tracer(*options) as tracer:
                assert code_of(cpp.pid) != original[0] and code_of(go.pid) != original[1]
                time.sleep(pauses.uniform(0, 0.02))
                if turn % 2:
                    seen |= {row["name"] for row in tracer.stop()["operations"] if row["count"]}
            wait_until(lambda: [code_of(cpp.pid), code_of(go.pid)] == original, "the probes to go")
        assert (cpp.finish(), go.finish()) == ("intact\n", "intact\n")
    assert seen >= {"work_leaf", "work_throws", "work_catches", "main.work_deep"}
