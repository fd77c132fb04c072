"""--wall on programs with planted causes, against their own clocks and the kernel's counters."""

import json
import os
import signal
import time
from collections import namedtuple
from datetime import datetime

import pytest
from folded import read_stacks, share
from harness import (
    BUILT,
    FIXTURES,
    PYTHON,
    Target,
    Tracer,
    conda_python,
    run,
    trace_attached,
    trace_command,
)
from waiting import PARTS, PLANTED, settled, thread_named, threads, total, waits_in

Truth = namedtuple("Truth", ["day_ns", "length_ns", *PARTS])
# The reason, and who ends the wait.
WAITS = {
    "sleep": ("sleep", "timer"),
    "lock": ("lock", "other ("),
    "semaphore": ("lock", "other ("),
    "pipe": ("pipe", "other ("),
    "poll": ("poll", "other ("),
    "socket": ("network", "other ("),
    "child": ("child", "causes ("),
}
CAUSES = [*WAITS, "compute", "crowd"]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    text = tmp_path_factory.mktemp("planted") / "report.txt"
    report = trace_attached(["--wall", "-f", "handle", "-o", text], [PLANTED])
    lines = map(str.split, report.printed.splitlines())
    report.truths = {name: Truth(*map(int, figures)) for name, *figures in lines}
    report.text = text.read_text()
    return report


def middle_ns(call):
    return datetime.fromisoformat(call["time"]).timestamp() * 1e9 + call["duration_ns"] / 2


def call_for(report, cause):
    """It is found by its time of day, as from a log."""
    truth = report.truths[cause]
    (call,) = [
        call
        for call in report["slowest_calls"]
        if 0 < middle_ns(call) - truth.day_ns < truth.length_ns
    ]
    return call


@pytest.mark.parametrize("cause", CAUSES)
def test_a_calls_split_agrees_with_its_own_clocks(planted, cause):
    """The program knows the least that each part can be. They add up, so that bounds them all."""
    call, truth = call_for(planted, cause), planted.truths[cause]
    assert total(call["split"]) == call["duration_ns"] <= truth.length_ns
    unseen_ns = truth.length_ns - call["duration_ns"]
    for part in PARTS:
        assert call["split"][part] >= 0.95 * getattr(truth, part) - unseen_ns, part


@pytest.mark.parametrize("cause", WAITS)
def test_a_slow_call_names_its_wait(planted, cause):
    call, (reason, waker) = call_for(planted, cause), WAITS[cause]
    wait = call["waits"][0]
    assert (wait["reason"], wait["count"]) == (reason, 1)
    assert wait["woken_by"].startswith(waker)
    assert wait["stack"][0] == "_start" and {"handle", f"in_{cause}"} <= set(wait["stack"])
    assert sum(wait["total_ns"] for wait in call["waits"]) == call["split"]["blocked_ns"]
    assert "more blocked" in call["difference"]


def test_a_call_that_computes_has_its_samples(planted):
    call = call_for(planted, "compute")
    inside = sum(each["samples"] for each in call["cpu_stacks"] if "in_compute" in each["stack"])
    assert inside > 0.9 * sum(each["samples"] for each in call["cpu_stacks"]) > 50
    assert "more on the CPU" in call["difference"]
    assert call["typical"]["cpu_ns"] > 0.5 * total(call["typical"])
    assert "more waiting for a CPU" in call_for(planted, "crowd")["difference"]


def test_the_parts_add_up_to_the_whole(planted):
    row = planted.row("handle")
    assert total(row["split"]) == row["host"]["total_ns"]
    assert sum(wait["total_ns"] for wait in planted["waits"]) == planted["split"]["blocked_ns"]
    for part in PARTS:
        assert sum(thread[part] for thread in planted["threads"]) == planted["split"][part]
    totals = [wait["total_ns"] for wait in planted["waits"]]
    assert totals == sorted(totals, reverse=True)


def test_the_text_explains_the_slowest_calls(planted):
    slowest = planted.text.split("Slowest calls")[1]
    assert "times the typical call" in slowest and "samples in" in slowest
    assert planted["slowest_calls"][0]["time"][11:-1] in slowest


def test_without_wall_nothing_is_split():
    report = trace_attached(["-f", "ask"], threads("flood", 10))
    assert (report["split"], report["waits"], report.row("ask")["split"]) == (
        None,
        None,
        None,
    )
    assert (
        report["slowest_calls"][0]["split"],
        report["slowest_calls"][0]["waits"],
    ) == (None, None)


def test_a_hang_from_before_the_attach_is_shown(tmp_path):
    text = tmp_path / "report.txt"
    with settled(*threads("hang"), asleep=26) as target:
        report = Tracer("-p", target.pid, "-d", "0.3", "-o", text).wait()
    (deadlock,), (pool,) = waits_in(report, "take_both"), waits_in(report, "await_work")
    for wait, count, is_idle in (deadlock, 2, False), (pool, 24, True):
        assert (wait["count"], wait["unfinished"], wait["idle"]) == (
            count,
            count,
            is_idle,
        )
        assert (wait["reason"], wait["woken_by"]) == ("lock", None)
        assert wait["total_ns"] == count * report["duration_ns"]
        assert "[cut]" not in wait["stack"]
    assert total(report["split"]) == 27 * report["duration_ns"]
    assert text.read_text().index("take_both") < text.read_text().index("await_work")


def test_an_idle_pool_does_not_bury_the_answer(tmp_path):
    text, folded = tmp_path / "report.txt", tmp_path / "wall.folded"
    with settled(*threads("service"), asleep=24) as target:
        report = Tracer(
            "-p", target.pid, "-d", "1.3", "-o", text, "--weight=wall", "-o", folded
        ).wait()
    server, (fetch,) = thread_named(report, "server"), waits_in(report, "fetch")
    assert total(server) == report["duration_ns"]
    assert (fetch["reason"], fetch["idle"]) == ("sleep", False)
    assert fetch["total_ns"] > 0.9 * server["blocked_ns"]
    first = [function["name"] for function in report["cpu"]["by_total"]]
    assert first.index("fetch") < first.index("encode") and "await_work" not in first
    sections = text.read_text().split("\n\n")
    assert sections[1].startswith("Threads") and "await_work" not in sections[2]
    assert sections[2].startswith("Blocked on") and "fetch < serve" in sections[2]
    stacks = read_stacks(folded)
    assert (
        sum(
            ns
            for stack, ns in stacks.items()
            if "fetch" in stack and stack[-1] == "[blocked: sleep]"
        )
        == fetch["total_ns"]
    )
    assert all(stack[0] == "[idle]" for stack in stacks if "await_work" in stack)


@pytest.mark.parametrize("version", ["system", "3.10", "3.13", "3.14", "3.13t", "3.14t"])
def test_python_threads_that_are_blocked_have_their_frames(version):
    python = PYTHON if version == "system" else conda_python(version)
    with settled(python, FIXTURES / "waits" / "stuck.py", asleep=2) as target:
        time.sleep(0.1)
        report = Tracer("-p", target.pid, "-d", "0.3").wait()
    (stuck,), (waiting,) = waits_in(report, "take_it_twice"), waits_in(report, "await_work")
    assert "take_it_twice (stuck.py:13)" in stuck["stack"]
    assert (stuck["waited_for"], stuck["idle"], waiting["idle"]) == (
        "a lock",
        False,
        True,
    )
    reasons = {wait["waited_for"] for wait in waits_in(report, "fetch")}
    assert "sleep" in reasons and ("Python's GIL" in reasons) != version.endswith("t")


@pytest.mark.parametrize("version", ["3.13t", "3.14t"])
def test_a_thread_that_the_collector_stops_is_not_idle(version):
    command = [conda_python(version), FIXTURES / "waits" / "collected.py"]
    report = trace_attached(["--wall", "--max-overhead", 0], command)
    waits = waits_in(report, "compute")
    assert {"a pause of all Python threads"} == {
        wait["waited_for"] for wait in waits if "_PyParkingLot_Park" in wait["stack"]
    } - {"a lock"}
    assert not any(wait["idle"] for wait in waits)


def test_disks_and_page_faults():
    command = threads("disk", BUILT)
    report = trace_attached(["--wall", "--max-overhead", 0], command)
    counts = list(map(int, report.printed.split()))
    assert sum(counts) > 0, "the build folder must be on a disk"
    for function, reason, count in zip(
        ["save", "load", "touch"], ["disk", "disk", "page-fault"], counts
    ):
        waits = waits_in(report, function)
        assert sum(wait["count"] for wait in waits) <= count
        assert {wait["reason"] for wait in waits} == ({reason} if count else set()), function


def test_user_and_kernel_time_and_frames_by_thread(tmp_path):
    folded = tmp_path / "cpu.folded"
    report = trace_attached(["--by", "thread", "-o", folded], threads("modes"))
    for name, user_ns, kernel_ns in map(str.split, report.printed.splitlines()):
        thread, expected = thread_named(report, name), int(kernel_ns) / (
            int(kernel_ns) + int(user_ns)
        )
        assert thread["kernel_ns"] / thread["cpu_ns"] == pytest.approx(expected, abs=0.05)
    stacks, kernel = read_stacks(folded), thread_named(report, "kernel")
    own = type(stacks)(
        {stack: ns for stack, ns in stacks.items() if stack[0] == f"[kernel {kernel['tid']}]"}
    )
    assert share(own, lambda stack: "in_linux" in stack and "vfs_read_[k]" in stack) > 0.8
    assert share(own, lambda stack: "in_user_mode" in stack) == 0
    assert {function["thread"] for function in report["cpu"]["functions"][:2]} <= {
        "kernel",
        "user",
    }
    assert report["cpu"]["kernel_functions"][0]["tid"] == kernel["tid"]


def test_a_flood_of_waits_keeps_its_count_and_says_that_stacks_are_sampled():
    with Target(*threads("flood", 400)) as target, Tracer("-p", target.pid, "--wall") as tracer:
        count = int(target.finish())
        report = tracer.wait()
    asks, (rest,) = waits_in(report, "ask"), waits_in(report, "rest")
    assert sum(wait["count"] for wait in asks) == pytest.approx(count, rel=0.01)
    assert asks[0]["sampled_stacks"] and "were sampled" in report.log
    assert not rest["sampled_stacks"] and rest["total_ns"] > 0.95 * 50e6


def test_a_new_place_gets_a_stack_soon_after_a_burst_of_waits():
    """The budget is so small that the burst leaves the thread's ration overdrawn for 1.6 s."""
    report = trace_attached(["--wall", "--max-overhead", 0.001], threads("burst"))
    (rest,) = waits_in(report, "rest")
    assert not rest["sampled_stacks"] and rest["total_ns"] > 0.95 * 50e6


def test_threads_that_switch_often_are_sampled_by_the_cpus_timers():
    """On one CPU, since a timer that falls into a switch to idleness fires only after it."""
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0))]
    with Target(*pinned, *threads("flood", 600_000)) as target, Target(*threads("service")):
        with Tracer("-p", target.pid, "--wall", "--verbose=probes") as tracer:
            target.go()
            tracer.wait_for("each CPU gets a timer in their place: done")
            tracer.process.send_signal(signal.SIGUSR2)
            tracer.wait_for("reset")
            time.sleep(1)
            report = tracer.stop()
    assert [process["pid"] for process in report["processes"]] == [target.pid]
    sampled_ns = report["cpu"]["samples"] * 1e9 / 997
    assert sampled_ns == pytest.approx(report["split"]["cpu_ns"], rel=0.3)


def test_a_stopped_reader_loses_detail_but_no_time():
    options = ["--wall", "-f", "ask", "--buffer", 1, "--max-overhead", 0]
    with Target(*threads("flood", 400)) as target, Tracer("-p", target.pid, *options) as tracer:
        time.sleep(0.05)
        began_ns = time.monotonic_ns()
        with tracer.suspended():
            target.go()
            time.sleep(0.3)
        target.finish()
        lived_ns = time.monotonic_ns() - began_ns
        report = tracer.wait()
    row = report.row("ask")
    assert report["lost"]["events"] and row["split_count"] == row["count"]
    assert total(row["split"]) == pytest.approx(row["host"]["total_ns"], rel=0.01)
    assert min(lived_ns, 450e6) < total(thread_named(report, "echo")) <= report["duration_ns"]
    assert sum(wait["total_ns"] for wait in report["waits"]) == report["split"]["blocked_ns"]


def test_a_full_ring_keeps_the_living_threads_and_warns_of_the_others():
    with settled(*threads("churn", 3000), asleep=240) as target:
        with Tracer("-p", target.pid, "--wall", "--buffer", 1) as tracer:
            with tracer.suspended():
                target.go()
                assert target.read_line() == "done"
                tracer.process.send_signal(signal.SIGINT)
            report = tracer.wait()
    assert report.warns("the start or end of some threads met a full buffer")
    (pool,) = waits_in(report, "await_work")
    assert pool["total_ns"] == 240 * report["duration_ns"]


def test_the_budget_ends_it_when_switches_cost_too_much():
    with Target(*threads("flood", 600_000)) as target:
        with Tracer("-p", target.pid, "--wall", "--max-overhead", 0.01) as tracer:
            target.go()
            tracer.wait_for("waits and splits cover only the first")
            time.sleep(0.1)
            report = tracer.stop()
    assert 0 < total(thread_named(report, "echo")) <= report["watched_ns"]
    assert report["watched_ns"] < report["duration_ns"] - 50e6


def test_pauses_and_resets_cut_the_waits_that_they_fall_into(tmp_path):
    recording = tmp_path / "run.kprof"
    with settled(*threads("hang"), asleep=26) as target, Tracer(
        "-p", target.pid, "-o", recording
    ) as tracer:
        for sent, word in (
            (signal.SIGUSR2, "reset"),
            (signal.SIGUSR1, "paused"),
            (signal.SIGUSR1, "resumed"),
        ):
            time.sleep(0.15)
            tracer.process.send_signal(sent)
            tracer.wait_for(word)
        time.sleep(0.15)
        report = tracer.stop()
    assert report["paused_ns"] > 100e6
    assert total(thread_named(report, "left")) == report["duration_ns"]
    assert waits_in(report, "take_both")[0]["total_ns"] == 2 * report["duration_ns"]
    part = json.loads(run("report", recording, "--format=json", "--from=20ms", "--to=70ms").stdout)
    assert waits_in(part, "take_both")[0]["total_ns"] == 2 * 50_000_000


def test_a_command_and_its_children_are_followed():
    """A child that is held would report its end to the tool, which would then wake the parent."""
    report = trace_command(["--wall", "--no-ptrace"], ["sh", "-c", "sleep 0.2; true"])
    assert "kprof-bpf" not in [process["name"] for process in report["processes"]]
    longest = {wait["reason"]: wait for wait in reversed(report["waits"])}
    assert longest["sleep"]["total_ns"] >= 0.95 * 200e6
    # The parent may get to its wait only after the child has begun to sleep.
    assert longest["child"]["total_ns"] > 100e6
    assert longest["child"]["woken_by"].startswith("sleep (")


def test_every_thread_of_a_forking_command_has_its_name():
    report = trace_command(["--wall"], ["sh", "-c", "for i in $(seq 30); do (env true); done"])
    assert len(report["threads"]) > 60 and all("name" in thread for thread in report["threads"])


def test_a_thread_that_execs_is_followed_under_its_new_id():
    with Target(*threads("exec")) as target, Tracer("-p", target.pid, "--wall") as tracer:
        target.finish()
        report = tracer.wait()
    (thread,) = [t for t in report["threads"] if (t["tid"], t["name"]) == (target.pid, "sleep")]
    assert thread["blocked_ns"] >= 0.95 * 200e6
