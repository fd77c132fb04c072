"""-a and --cgroup put probes into every process, so they are tested in a virtual machine only."""

import os
import subprocess
from pathlib import Path

import pytest
from deployed import OTHER_WORKER, PLUGIN, WORKER, step
from harness import Target, Tracer, wait_until

QUIET = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "check": True}


@pytest.fixture(autouse=True)
def in_a_guest():
    assert os.environ.get("KPROF_GUEST"), "run these with `make test-kernels`"


def counts(report, name="work"):
    return sorted(row["count"] for row in report.rows(name))


def test_every_process_present_and_future():
    with Target(WORKER, "plain", 5) as present, Tracer("-a", "-f", "work") as tracer:
        present.finish()
        subprocess.run([WORKER, "plain", "6"], **QUIET)
        subprocess.run(["unshare", "-m", "-p", "-f", WORKER, "threads", "2"], **QUIET)
        with Target(OTHER_WORKER, "plain", 7) as new_program:
            wait_until(lambda: "other got its probes" in tracer.log(), "the new program's probes")
            new_program.finish()
        report = tracer.stop()
    assert counts(report) == [5, 6, 7, 8]
    assert len(report["processes"]) == 4


def test_a_library_that_any_process_loads():
    with Tracer("-a", "-f", "plugin_work") as tracer, Target(WORKER, "plugin", 9, PLUGIN) as target:
        step(target)
        wait_until(lambda: "libplugin.so got its probes" in tracer.log(), "the library's probes")
        target.finish()
        assert counts(tracer.stop(), "plugin_work") in ([9], [10])


def test_a_cgroup_and_those_below_it():
    inner = Path("/sys/fs/cgroup/traced/inner")
    inner.mkdir(parents=True)

    def join():
        (inner / "cgroup.procs").write_text("0")

    with Target(WORKER, "plain", 5, preexec_fn=join) as member, Target(WORKER, "plain", 6) as mover:
        with Tracer("--cgroup", "/traced", "-f", "work") as tracer:
            member.finish()
            (inner / "cgroup.procs").write_text(str(mover.pid))
            mover.finish()
            subprocess.run([WORKER, "plain", "7"], preexec_fn=join, **QUIET)
            subprocess.run([WORKER, "plain", "100"], **QUIET)
            assert counts(tracer.stop()) == [5, 6, 7]
