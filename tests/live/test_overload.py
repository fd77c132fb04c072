"""A full ring, the overhead budget, and leaving."""

import os
import resource
import subprocess

import pytest
from deployed import PLUGIN, WORKER, is_probed, step
from harness import PATIENCE, TOOL, Child, Target, Tracer, build, only_child, state, trace_attached
from harness import wait_until
from redis_server import Redis

CALLS = 10_000


def test_a_stopped_reader_loses_detail_but_no_counts(tmp_path):
    endings = ["txt", "folded", "trace.json", "html", "svg", "csv"]
    outputs = [word for ending in endings for word in ("-o", tmp_path / f"report.{ending}")]
    with Target(WORKER, "threads", CALLS) as target:
        with Tracer("-p", target.pid, "-f", "work", "--buffer", 1, *outputs) as tracer:
            with tracer.suspended():
                target.finish()
            report = tracer.wait()
    row = report.row("work")
    assert row["count"] == row["host"]["count"] == 4 * CALLS
    assert row["self_ns"] == row["host"]["total_ns"] >= 4 * CALLS * row["host"]["min_ns"] > 0
    lost = report["lost"]["events"]
    assert 0 < lost < 4 * CALLS
    for ending in ["txt", "trace.json", "html", "svg"]:
        text = (tmp_path / f"report.{ending}").read_text()
        assert f"{lost:,}" in text or str(lost) in text, ending
    lines = (tmp_path / "report.folded").read_text().splitlines()
    assert sum(int(line.rsplit(" ", 1)[1]) for line in lines) == row["self_ns"]


def test_a_library_is_found_although_the_news_of_it_was_lost():
    with Target(WORKER, "flood-then-plugin", 5, PLUGIN) as target:
        with Tracer("-p", target.pid, "-f", "work", "-f", "plugin_work", "--buffer", 1) as tracer:
            with tracer.suspended():
                step(target)
            tracer.wait_for("libplugin.so got its probes")
            target.finish()
            report = tracer.wait()
    assert (report.row("work")["count"], report.row("plugin_work")["count"]) == (30_000, 5)
    assert report.warns("the buffer overflowed")


def test_a_run_ends_although_the_news_of_the_exit_was_lost():
    with Target(WORKER, "flood-then-plugin", 5, PLUGIN) as target:
        with Tracer("-p", target.pid, "--follow", "-f", "work", "--buffer", 1) as tracer:
            with tracer.suspended():
                target.finish()
            assert tracer.wait().row("work")["count"] == 30_000


@pytest.mark.parametrize(
    "options",
    [["-f", "wor?"], ["-f", "work", "--max-overhead", "5%"]],
    ids=["wildcard", "explicit"],
)
def test_the_budget_drops_a_hot_probe(options):
    with Target(WORKER, "rounds", CALLS) as target:
        with Tracer("-p", target.pid, "--buffer", 64, *options) as tracer:
            wait_until(lambda: step(target) or "dropped" in tracer.log(), "the drop")
            wait_until(lambda: not is_probed(target.pid, "worker"), "the probes to leave")
            report = tracer.stop()
    assert report.row("work")["partial"]
    assert report.warns("dropped the probes on work")


@pytest.mark.parametrize("options", [["-f", "work"], ["-f", "wor?", "--max-overhead", 0]])
def test_the_budget_spares_what_it_does_not_cover(options):
    row = trace_attached(options, [WORKER, "plain", 10 * CALLS]).row("work")
    assert (row["count"], row["partial"]) == (10 * CALLS, False)


def test_named_functions_stay_exact_while_their_neighbours_are_dropped():
    patterns = ["-f", "dict*", "-f", "sds*", "-f", "setCommand"]
    with Redis() as redis, Tracer("-p", redis.pid, *patterns) as tracer:
        wait_until(
            lambda: redis.benchmark("-n", 5000, "-t", "set") and "dropped" in tracer.log(),
            "the drop",
        )
        redis.benchmark("-n", 5000, "-t", "set")
        report = tracer.stop()
        row = report.row("setCommand")
        assert (row["count"], row["unfinished"], row["partial"]) == (redis.calls("set"), 0, False)
    assert any(row["partial"] for row in report["operations"])


def test_two_thousand_functions():
    options = ["-f", "many:f[12]???", "--max-overhead", 0]
    report = trace_attached(options, [build("deploy/many.c")])
    assert [row["host"]["count"] for row in report["operations"]] == [1] * 2000


@pytest.mark.parametrize("how", [[], ["--perf-events"]], ids=["default", "perf-events"])
def test_nothing_stays_behind_after_sigkill(how):
    with Target(WORKER, "rounds", 100) as target:
        with Tracer("-p", target.pid, "-f", "work", *how):
            step(target)
            assert is_probed(target.pid, "worker")
        wait_until(lambda: not is_probed(target.pid, "worker"), "the probes to leave")
        target.finish()


def test_a_started_command_runs_on_after_sigkill():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    script = f"{WORKER} threads 100 && echo finished"
    with Child([TOOL, "-f", "work", "--", "sh", "-c", script], **pipes) as tool:
        assert tool.process.stdout.readline() == "ready\n"
        tool.process.kill()
        assert tool.process.communicate("\n", PATIENCE)[0] == "finished\n"


@pytest.mark.parametrize("mode", ["plugin", "plugin-without-signals"])
def test_a_command_that_waits_for_probes_runs_on_after_sigkill(mode):
    with Target(TOOL, "-f", "plugin_work", "--", WORKER, mode, 1, PLUGIN) as tool:
        command = only_child(tool.pid)
        tool.suspend()
        tool.go()
        wait_until(lambda: state(command) == "t", "the command to be held")
        tool.process.kill()
        assert tool.process.communicate("\n", PATIENCE)[0] == "ready\n"


def test_a_command_loses_no_signal_when_the_tool_is_killed():
    for _ in range(8):
        with Target(TOOL, "-f", "work", "--", WORKER, "signals", 0) as tool:
            step(tool)
            tool.process.kill()
            assert tool.process.communicate(timeout=PATIENCE)[0] == "0 lost\n"


def test_too_few_descriptors_are_named_as_the_cause():
    command = ["prlimit", "--nofile=30", TOOL, "-f", "work", "--", WORKER]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 1 and "raise `ulimit -n`" in result.stderr


@pytest.mark.parametrize("spare", [0, 1])
def test_running_out_of_descriptors_later_is_named_too(spare):
    """It takes one to read the mappings, and two to open a file."""
    with Target(WORKER, "plugin", 5, PLUGIN) as target:
        with Tracer("-p", target.pid, "-f", "work", "-f", "plugin_work") as tracer:
            wait_until(lambda: state(tracer.pid) == "S", "the tool to be idle")
            used = set(map(int, os.listdir(f"/proc/{tracer.pid}/fd")))
            free = sorted(set(range(len(used) + 2)) - used)
            limits = resource.prlimit(tracer.pid, resource.RLIMIT_NOFILE)
            resource.prlimit(tracer.pid, resource.RLIMIT_NOFILE, (free[spare], limits[1]))
            step(target)
            tracer.wait_for("too few file descriptors")
            resource.prlimit(tracer.pid, resource.RLIMIT_NOFILE, limits)
            tracer.stop()
