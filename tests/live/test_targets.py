"""Trees of processes, names and lists of ids. -n runs only in a PID namespace of the test's."""

import contextlib
import csv
import json
import os
import signal
import subprocess
import urllib.request
from pathlib import Path

import pytest
from harness import (
    PATIENCE,
    TOOL,
    Report,
    Target,
    Tracer,
    build,
    only_child,
    run,
    state,
    wait_until,
)

FAMILY = build("deploy/family.c")
WORK = ["-f", "work", "--verbose=processes,probes"]
LEFT_OUT = "--children adds"


class Family(Target):
    def __init__(self, program=FAMILY, prefix=(), **options):
        super().__init__(*prefix, program, **options)

    def tell(self, order):
        """Returns the id of the process that has the input afterwards."""
        self.process.stdin.write(order)
        self.go()
        return int(self.read_line())

    def __exit__(self, *_):
        """All its processes end with their input."""
        if self.process.stdin:
            self.finish()


class Namespace(Target):
    def __init__(self, folder):
        unshare = ["unshare", "--pid", "--mount-proc", "--kill-child"]
        super().__init__(*unshare, "sh", "-c", "echo ready; read line")
        self.enter = ["nsenter", "--pid", "--mount", "--target", only_child(self.pid)]
        self.folder = folder

    def program(self, name):
        with contextlib.suppress(FileExistsError):
            (self.folder / name).symlink_to(FAMILY)
        return self.folder / name

    def start(self, name):
        return Family(self.program(name), self.enter)

    def trace(self, *options):
        return Tracer(*options, prefix=self.enter)


@pytest.fixture
def namespace(tmp_path):
    with Namespace(tmp_path) as made:
        yield made


def stop(tracer):
    """nsenter passes on no signal."""
    os.kill(only_child(tracer.pid), signal.SIGINT)
    return tracer.wait()


def work_once_probed(family, tracer, calls):
    tracer.wait_for(f"pid {family.tell('who')}: placed")
    family.tell(f"work {calls}")


def names(report):
    return sorted(process["name"] for process in report["processes"])


def test_descendants_present_and_future():
    with Family() as family:
        for _ in range(2):
            family.tell("fork")
        with Tracer("-p", family.pid, "--children", "--by", "process", *WORK) as tracer:
            family.tell("fork")
            work_once_probed(family, tracer, 1)
            for calls in (2, 3, 4):
                family.tell("exit")
                family.tell(f"work {calls}")
            family.finish()
            report = tracer.wait()
    assert sorted(row["count"] for row in report.rows("work")) == [1, 2, 3, 4]
    assert "and 2 descendants" in report.log and not report.warns(LEFT_OUT)


@pytest.mark.parametrize("options", [[], ["--follow"]], ids=["plain", "follow"])
def test_a_child_that_is_left_out_is_named(options):
    with Family() as family:
        child = family.tell("fork")
        with Tracer("-p", family.pid, *options, *WORK) as tracer:
            family.tell("work 5")
            report = tracer.stop()
    assert report.count("work") == 0
    assert report.warns(f"family (pid {child}) is not traced; {LEFT_OUT}")


def test_so_is_one_that_begins_later():
    with Family() as family, Tracer("-p", family.pid, *WORK) as tracer:
        assert LEFT_OUT not in tracer.log()
        family.tell("fork")
        assert tracer.stop().warns(LEFT_OUT)


def test_the_tool_is_no_descendant_of_the_shell_that_started_it():
    script = f"{TOOL} --format json -p $$ --children -d 1ms -f work; true"
    printed = subprocess.check_output(["sh", "-c", script], timeout=PATIENCE)
    assert names(json.loads(printed)) == ["sh"]


def test_a_list_goes_on_without_a_process_that_has_exited():
    with Family() as gone, Family() as family:
        gone.finish()
        with Tracer("-p", f"{gone.pid},{family.pid}", *WORK) as tracer:
            family.tell("work 5")
            family.finish()
            report = tracer.wait()
    assert report.count("work") == 5 and report.warns(f"goes on without {gone.pid}:")
    result = run("-p", f"{gone.pid},{family.pid}")
    assert result.returncode == 1 and "no such processes" in result.stderr


@pytest.mark.parametrize("how", [[], ["--perf-events"]], ids=["default", "perf-extra"])
@pytest.mark.parametrize("early_calls", [0, 3])
def test_a_row_has_a_note_only_if_a_child_made_calls_before_its_probes(early_calls, how):
    with Family() as family, Tracer("-p", family.pid, "--children", *how, *WORK) as tracer:
        with tracer.suspended():
            family.tell("fork")
            family.tell(f"work {early_calls}")
        work_once_probed(family, tracer, 5)
        report = tracer.stop()
    assert (report.count("work"), report.row("work")["late_probes"]) == (5, early_calls > 0)
    assert report.warns("1 of 1 followed children may have missed") == (early_calls > 0)


def test_so_it_has_if_a_child_has_come_and_gone():
    with Family() as family, Tracer("-p", family.pid, "--children", *WORK) as tracer:
        with tracer.suspended():
            for order in ("fork", "work 3", "exit", "work 5"):
                family.tell(order)
        report = tracer.stop()
    row = report.row("work")
    assert (row["count"], row["late_probes"], row["partial"]) == (5, True, False)
    assert row["ops_per_second"] > 0 and report.warns("1 of 1 followed children may have missed")


def test_the_note_follows_an_exec_and_spares_other_processes(tmp_path):
    recording = tmp_path / "run.kprof"
    with Family() as family:
        with Tracer("-p", family.pid, "--children", "-o", recording, *WORK) as tracer:
            family.tell("work 1")
            with tracer.suspended():
                for order in ("fork", f"exec {FAMILY}", "work 10"):
                    family.tell(order)
            work_once_probed(family, tracer, 100)
            tracer.process.send_signal(signal.SIGINT)
            assert tracer.exit_status() == 0
    replay = Report(json.loads(run("report", recording, "--by=process", "--format=json").stdout))
    assert {row["count"]: row["late_probes"] for row in replay.rows("work")} == {
        1: False,
        100: True,
    }


def test_names_present_and_future_and_no_others(namespace):
    with namespace.start("server") as first, namespace.start("servers") as bystander:
        with namespace.trace("-n", "server", "-n", "w?b*", "-n", "kprof*", *WORK) as tracer:
            first.tell("work 1")
            first.finish()
            for name, calls in (("server", 10), ("web-1", 100)):
                with namespace.start(name) as later:
                    work_once_probed(later, tracer, calls)
            bystander.tell("name-thread server")
            bystander.tell("work 1000")
            report = stop(tracer)
    assert report.count("work") == 111
    assert names(report) == ["server", "server", "web-1"]


def test_a_name_comes_by_exec_or_prctl_and_goes_by_exec(namespace):
    with namespace.start("a") as one, namespace.start("b") as other:
        with namespace.trace("-n", "server", *WORK) as tracer:
            assert "(none yet)" in tracer.log()
            one.tell("name server")
            work_once_probed(one, tracer, 1)
            one.tell("name renamed")
            one.tell("work 10")
            other.tell(f"exec {namespace.program('server')}")
            work_once_probed(other, tracer, 100)
            other.tell(f"exec {namespace.program('b')}")
            other.tell("work 1000")
            report = stop(tracer)
    assert report.count("work") == 111
    assert names(report) == ["server", "server"]


def test_waits_are_followed_from_the_exec_that_gives_the_name(namespace):
    """The tool is stopped meanwhile, so that none of its visits takes the thread up."""
    with namespace.trace("-n", "server", "--wall") as tracer:
        tool = only_child(tracer.pid)
        os.kill(tool, signal.SIGSTOP)
        # nsenter stops when its child has.
        wait_until(lambda: state(tracer.pid) == "T", "the stop")
        with namespace.start("server") as server:
            for _ in range(20):
                wait_until(lambda: state(only_child(server.pid)) == "S", "its read")
                server.tell("who")
            for pid in (tool, tracer.pid):
                os.kill(pid, signal.SIGCONT)
            report = stop(tracer)
    assert sum(wait["count"] for wait in report["waits"]) >= 15


def test_a_daemon_is_found_although_its_first_process_has_gone(namespace):
    with namespace.start("shell") as daemon:
        with namespace.trace("-n", "server", "--children", *WORK) as tracer:
            tool = only_child(tracer.pid)
            os.kill(tool, signal.SIGSTOP)
            wait_until(lambda: state(tracer.pid) == "T", "nsenter to stop with its child")
            for order in (f"exec {namespace.program('server')}", "name other", "daemon", "daemon"):
                daemon.tell(order)
            tracer.process.send_signal(signal.SIGCONT)
            work_once_probed(daemon, tracer, 5)
            assert stop(tracer).count("work") == 5


def test_a_service_keeps_its_series_through_a_restart(namespace):
    def counts():
        with urllib.request.urlopen(url) as page:
            lines = page.read().decode().splitlines()
        return [line.split()[-1] for line in lines if line.startswith("kprof_calls_total{")]

    name = "a-name-of-more-than-15-bytes"
    with namespace.trace("-n", name, "--prometheus", "127.0.0.1:0", *WORK) as tracer:
        url = tracer.log().split("serving metrics at ")[1].split()[0]
        for total in ("5", "10"):
            with namespace.start(name) as server:
                work_once_probed(server, tracer, 5)
            wait_until(lambda: counts() == [total], "the metrics")
        assert stop(tracer).warns("only the first 15 bytes")


def test_markers_that_come_after_the_name_still_end_the_sampling(namespace):
    phases = build("markers/phases.c", name="server")
    with namespace.trace("-n", "server", "--verbose=probes") as tracer:
        with namespace.start("server") as server:
            tracer.wait_for("CPU samples are")
            server.process.stdin.write(f"exec {phases}")
            server.go()
            assert server.read_line() == "ready"
            tracer.wait_for(": placed")
        assert stop(tracer).count("step") == 40
        assert "CPU samples are on" not in tracer.log()


def test_a_name_that_no_process_has(namespace):
    with namespace.trace("-n", "/usr/bin/server", *WORK) as tracer:
        (warning,) = stop(tracer)["warnings"]
    assert "no process was named '/usr/bin/server'" in warning


def test_list_takes_a_name(namespace):
    def listed(name):
        command = [*map(str, namespace.enter), TOOL, "list", "-n", name, "work"]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    with namespace.start("server"), namespace.start("server"):
        assert listed("serv*").stdout.count("    work ") == 1
        assert listed("serv").returncode == 1


@contextlib.contextmanager
def cgroup(*folders):
    """Gives a function that puts its caller there."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    root = Path(next(mount[1] for mount in mounts if mount[2] == "cgroup2"))
    own = Path("/proc/self/cgroup").read_text().split("0::/")[1].strip()
    with contextlib.ExitStack() as made:
        path = root / own
        for folder in folders:
            path /= folder
            path.mkdir()
            made.callback(path.rmdir)
        yield lambda: (path / "cgroup.procs").write_text("0")


def test_rows_name_the_container_and_the_unit(tmp_path):
    container, unit = os.urandom(32).hex(), f"web-{os.getpid()}.service"
    outputs = [tmp_path / f"run.{ending}" for ending in ("txt", "csv", "kprof")]
    with cgroup(f"docker-{container}.scope") as contain, cgroup(unit, "inner") as serve:
        with Family(preexec_fn=contain) as one, Family(preexec_fn=serve) as other:
            options = ["-p", one.pid, "-p", other.pid, "--by", "process", "-f", "work"]
            with Tracer(*options, *(f"-o{path}" for path in outputs)) as tracer:
                one.tell("work 1")
                other.tell("work 2")
                tracer.process.send_signal(signal.SIGINT)
                assert tracer.exit_status() == 0
    replay = Report(json.loads(run("report", outputs[2], "--by=process", "--format=json").stdout))
    table = csv.DictReader(outputs[1].read_text().splitlines())
    for rows in (replay["processes"], replay.rows("work"), table):
        found = {int(row["pid"]): (row["container"] or None, row["unit"] or None) for row in rows}
        assert found[one.pid] == (container[:12], None) and found[other.pid][1] == unit
    assert f"({one.pid}) in {container[:12]}" in " ".join(outputs[0].read_text().split())
    titles = [row["title"] for row in replay.rows("work")]
    assert f"work [family {one.pid} in {container[:12]}]" in titles
