"""Counts are exact wherever and however the target runs, or the report says why not."""

import json
import os
import shutil
import subprocess

import pytest
from deployed import BOTH_WAYS, OTHER_WORKER, PLUGIN, WORKER, has_uprobe_multi, is_probed, step
from harness import PATIENCE, TOOL, Report, Target, Tracer, build, only_child, trace_attached
from harness import trace_command, wait_until

STATIC_WORKER = build("deploy/worker.c", "-static", name="static")


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_program_whose_file_is_gone(tmp_path, fate):
    program = shutil.copy(WORKER, tmp_path)
    with Target(program, "plain", 100) as target:
        os.unlink(program)
        if fate == "replaced":
            shutil.copy(OTHER_WORKER, program)
        with Tracer("-p", target.pid, "-f", "work") as tracer:
            target.finish()
            assert tracer.wait().count("work") == 100


def test_a_target_in_a_container(tmp_path):
    inside = f"mount -t tmpfs none {tmp_path} && cp {WORKER} {tmp_path}"
    inside += f" && exec {tmp_path}/worker threads 25"
    with Target("unshare", "-m", "-p", "-f", "sh", "-c", inside) as container:
        pid = only_child(container.pid)
        with Tracer("-p", pid, "-f", "work") as tracer:
            container.finish()
            report = tracer.wait()
    assert report.count("work") == 100
    assert report["processes"][0]["pid"] == pid


def test_the_tool_in_a_pid_namespace():
    prefix = ["unshare", "-p", "-f", "--mount-proc"]
    with Tracer("-f", "work", "--", WORKER, "threads", 25, prefix=prefix) as tracer:
        report = tracer.wait()
    assert report.count("work") == 100
    assert report["processes"][0]["pid"] < 100


def test_symbols_in_a_separate_debug_file_extra(tmp_path):
    program = shutil.copy(WORKER, tmp_path)
    for options in [
        ["--only-keep-debug", program, f"{program}.debug"],
        ["--strip-all", f"--add-gnu-debuglink={program}.debug", program],
    ]:
        subprocess.run(["objcopy", *options], check=True)
    assert trace_attached(["-f", "work"], [program, "plain", 100]).count("work") == 100


@BOTH_WAYS
def test_a_bystander_is_untouched_and_uncounted(how):
    with Target(WORKER, "plain", 7) as asked, Target(WORKER, "plain", 100) as bystander:
        with Tracer("-p", asked.pid, "-f", "work", *how) as tracer:
            assert is_probed(asked.pid, "worker") and not is_probed(bystander.pid, "worker")
            bystander.finish()
            asked.finish()
            assert tracer.wait().count("work") == 7


@BOTH_WAYS
def test_several_processes(how):
    with Target(WORKER, "plain", 7) as one, Target(WORKER, "plain", 100) as two:
        pids = f"{one.pid},{two.pid}"
        with Tracer("-p", pids, "-p", one.pid, "-f", "work", "--by", "process", *how) as tracer:
            one.finish()
            two.finish()
            assert sorted(row["count"] for row in tracer.wait().rows("work")) == [7, 100]


def test_children_are_left_out_without_follow():
    report = trace_attached(["-f", "work", "-f", "split"], [WORKER, "children", 10])
    assert (report.count("split"), report.count("work")) == (10, 0)
    assert report.row("split")["unfinished"] == 0


def test_an_untraced_child_is_rid_of_inherited_probes():
    with Target(WORKER, "waiting-child", 100) as target:
        with Tracer("-p", target.pid, "-f", "work") as tracer:
            target.go()
            child = int(target.read_line())
            # With perf events the kernel removes each one at its first hit.
            if has_uprobe_multi():
                wait_until(lambda: not is_probed(child, "worker"), "the probes to leave the child")
            target.finish()
            assert tracer.wait().count("work") == 0


def test_follow_traces_a_child():
    with Target(WORKER, "waiting-child", 100) as target:
        with Tracer("-p", target.pid, "--follow", "-f", "work", "--verbose=probes") as tracer:
            target.go()
            tracer.wait_for(f"pid {target.read_line()}: placed")
            target.finish()
            report = tracer.wait()
    assert report.count("work") == 100


@pytest.mark.parametrize("mode", ["exec", "exec-in-thread"])
def test_exec_of_another_program(mode):
    with Target(WORKER, mode, 50, OTHER_WORKER) as target:
        with Tracer("-p", target.pid, "-f", "work") as tracer:
            step(target)
            tracer.wait_for("other got its probes")
            target.finish()
            report = tracer.wait()
    assert report.count("work") == (100 if mode == "exec" else 50)
    assert {process["name"] for process in report["processes"]} == {"worker", "other"}


def test_a_library_loaded_after_the_attach():
    with Target(WORKER, "plugin", 100, PLUGIN) as target:
        with Tracer("-p", target.pid, "-f", "plugin_work") as tracer:
            step(target)
            tracer.wait_for("libplugin.so got its probes")
            target.finish()
            report = tracer.wait()
    # Its constructor's call races the probes.
    assert report.count("plugin_work") in (100, 101)
    assert report.warns("may have been missed")


@BOTH_WAYS
def test_a_main_thread_that_exited_before_the_attach(how):
    report = trace_attached(["-f", "work", *how], [WORKER, "main-exits-first", 100])
    assert report.count("work") == 100


@BOTH_WAYS
def test_a_main_thread_that_exits_after_the_attach(how):
    with Target(WORKER, "main-exits-later", 100) as target:
        with Tracer("-p", target.pid, "-f", "work", *how) as tracer:
            step(target)
            if how or not has_uprobe_multi():
                tracer.wait_for("moved to another")
            target.finish()
            assert tracer.wait().count("work") == 100


def test_a_reused_process_id_is_a_stranger(tmp_path):
    script = f"""
        mkfifo first second
        {WORKER} plain 5 <first >first.out & first=$!
        {WORKER} plain 7 <second >second.out & second=$!
        exec 3>first 4>second
        until grep -qs ready first.out && grep -qs ready second.out; do sleep 0.01; done
        {TOOL} -p $first,$second -f work -o report.json 2>log 3>&- 4>&- & tool=$!
        until grep -qs tracing log; do sleep 0.01; done
        echo >&3; wait $first
        until [ $! = $first ]; do
            echo $((first - 1)) >/proc/sys/kernel/ns_last_pid
            {WORKER} plain 1000 </dev/null & wait $!
        done
        echo >&4; wait $tool
    """
    namespace = ["unshare", "-p", "-f", "--mount-proc", "sh", "-c", script]
    subprocess.run(namespace, cwd=tmp_path, check=True, timeout=PATIENCE)
    assert Report(json.loads((tmp_path / "report.json").read_text())).count("work") == 12


@pytest.mark.parametrize(
    "program, mode, expected",
    [
        (WORKER, ["threads", 25], 100),
        (STATIC_WORKER, ["plain", 100], 100),
        (WORKER, ["children", 10], 100),
        (WORKER, ["exec", 50, OTHER_WORKER], 100),
        (WORKER, ["exec-in-thread", 100, OTHER_WORKER], 100),
        (WORKER, ["main-exits-first", 100], 100),
    ],
    ids=["threads", "static", "children", "exec", "exec-in-thread", "main-exits"],
)
def test_a_started_command_loses_no_call(program, mode, expected):
    report = trace_command(["-f", "work"], [program, *mode])
    assert report.count("work") == expected
    assert not report.warns("missed")


def test_a_started_command_loses_no_call_when_perf_events_change_thread():
    command = [WORKER, "main-exits-first", 100]
    report = trace_command(["-f", "work", "--perf-events"], command)
    assert report.count("work") == 100
    assert not report.warns("missed")


@pytest.mark.parametrize("mode", ["plugin", "plugin-without-signals"])
def test_a_started_command_loses_no_call_of_a_late_library(mode):
    report = trace_command(["-f", "plugin_work"], [WORKER, mode, 100, PLUGIN])
    assert report.count("plugin_work") == 101


def test_a_started_shell_and_its_pipeline():
    script = f"{WORKER} plain 30 | {OTHER_WORKER} plain 70"
    assert trace_command(["-f", "work"], ["sh", "-c", script]).count("work") == 100


def test_leak_sanitizer_can_still_examine_a_started_command_extra():
    program = build("deploy/worker.c", "-fsanitize=address", name="sanitized")
    assert trace_command(["-f", "work"], [program, "plain", 100]).count("work") == 100


def test_no_ptrace_lets_the_command_go():
    report = trace_command(["--no-ptrace"], ["grep", "TracerPid", "/proc/self/status"])
    assert "TracerPid:\t0" in report.log
