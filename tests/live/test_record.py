"""Starting, steering and ending a run, and what bad input gets."""

import ctypes
import functools
import json
import os
import pty
import re
import resource
import select
import signal
import struct
import subprocess
from pathlib import Path

import pytest
from deployed import BOTH_WAYS, WORKER, step
from harness import NOBODY, PATIENCE, TOOL, Target, Tracer, only_child, public_copy, public_folder
from harness import run, state, trace_attached, trace_command, wait_until

LIBC = ctypes.CDLL(None)
RT_SIGACTION = 13


@pytest.fixture(name="folder")
def writable_by_all():
    with public_folder(0o777) as folder:
        yield folder


def assert_refused(result, status, words):
    assert result.returncode == status, result.stderr
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert words in result.stderr


def test_times_agree_with_the_programs_own_clock():
    report = trace_attached(["-f", "nap"], [WORKER, "naps", 50])
    host = report.row("nap")["host"]
    assert host["count"] == 50
    assert host["min_ns"] >= 2_000_000
    assert 50 * 2_000_000 <= host["total_ns"] <= int(report.printed)


@BOTH_WAYS
def test_counts_on_every_thread(how):
    report = trace_attached(["-f", "work", *how], [WORKER, "threads", 500])
    assert report.row("work")["count"] == report.row("work")["host"]["count"] == 2000


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_run_with_a_report(ending):
    with Target(WORKER, "forever", 0) as target:
        with Tracer("-p", target.pid, "-f", "forever") as tracer:
            target.go()
            assert target.read_line() == "inside"
            tracer.process.send_signal(ending)
            row = tracer.wait().row("forever")
        assert target.process.poll() is None
    assert (row["count"], row["unfinished"]) == (1, 1)


def test_under_nohup_a_hangup_does_not():
    with Target(WORKER, "rounds", 10) as target:
        with Tracer("-p", target.pid, "-f", "work", prefix=["nohup"]) as tracer:
            # The tool takes the lower signal first.
            tracer.process.send_signal(signal.SIGHUP)
            tracer.process.send_signal(signal.SIGUSR2)
            tracer.wait_for("reset")
            step(target)
            assert tracer.stop().row("work")["count"] == 10


def test_duration_ends_the_run():
    with Target(WORKER, "plain", 1) as target:
        result = run("-p", target.pid, "-f", "work", "-d", "250 ms", "--format", "JSON")
    assert result.returncode == 0
    assert json.loads(result.stdout)["duration_ns"] >= 250_000_000
    assert sum(line.startswith("kprof-bpf: tracing") for line in result.stderr.splitlines()) == 1


def test_pause_resume_and_reset():
    with Target(WORKER, "rounds", 10) as target, Tracer("-p", target.pid, "-f", "work") as tracer:
        for number, said in [
            (signal.SIGUSR2, "reset"),
            (signal.SIGUSR1, "paused"),
            (signal.SIGUSR1, "resumed"),
        ]:
            step(target)
            tracer.process.send_signal(number)
            tracer.wait_for(said)
        step(target)
        assert tracer.stop().row("work")["count"] == 20


def test_iterations_end_the_run():
    options = ["-f", "nap", "--warmup", 3, "--iterations", 5]
    report = trace_command(options, [WORKER, "naps", 1_000_000])
    assert report.row("nap")["count"] == 5


@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -KILL $$", 137), ("true", 0)])
def test_a_commands_status_is_passed_on(script, status):
    report = trace_command([], ["sh", "-c", script], status=status)
    assert report["processes"][0]["name"] == "sh"


def test_overhead_is_estimated_for_probes_and_not_for_samples():
    assert 0 < trace_attached(["-f", "work"], [WORKER, "plain", 1000])["overhead"] <= 1
    assert trace_attached([], [WORKER, "naps", 10])["overhead"] is None


def test_a_command_is_ended_with_the_run():
    report = trace_command(["-d", "100ms"], ["sleep", "1000"])
    assert not Path(f"/proc/{report['processes'][0]['pid']}").exists()


def set_signals(ignored, blocked):
    """By the system call, since glibc refuses to touch its own signals, 32 and 33."""
    for number in range(1, 65):
        action = struct.pack("4Q", signal.SIG_IGN if number in ignored else signal.SIG_DFL, 0, 0, 0)
        LIBC.syscall(RT_SIGACTION, number, action, None, 8)
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


@pytest.mark.parametrize(
    "ignored, blocked",
    [
        ([], []),
        ([signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE], [signal.SIGUSR1]),
        ([32, 33], []),
        ([signal.SIGCHLD], []),
    ],
    ids=["plain", "nohup", "make", "no-zombies"],
)
@pytest.mark.parametrize("options", [[], ["--verbose"]], ids=["quiet", "verbose"])
def test_a_command_starts_with_the_signals_that_the_tool_was_given(ignored, blocked, options):
    command = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    report = trace_command(options, command, preexec_fn=lambda: set_signals(ignored, blocked))
    masks = [int(line.split()[1], 16) for line in report.command_lines()]
    assert masks == [sum(1 << number - 1 for number in numbers) for numbers in (blocked, ignored)]


def test_a_command_starts_with_the_tools_descriptors_and_their_limit():
    def lower_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 4000))

    command = ["sh", "-c", "ulimit -n; ls /proc/$$/fd"]
    assert trace_command([], command, preexec_fn=lower_limit).command_lines() == ["200", *"012"]


def test_a_command_gets_its_signals_and_can_be_stopped():
    script = (
        "trap 'echo caught' USR1; kill -USR1 $$; sleep 1000 & kill -STOP $!;"
        "until grep -qi 'stop' /proc/$!/status; do :; done; kill -KILL $!; echo stopped"
    )
    assert "caught\nstopped\n" in trace_command([], ["sh", "-c", script]).log


@pytest.mark.parametrize("how", [[], ["--no-ptrace"]], ids=["held", "let-go"])
def test_ctrl_z_reaches_the_command_before_it_stops_the_tool(how):
    with Target(TOOL, *how, "-f", "work", "--", WORKER, "suspensions", 7, process_group=0) as job:
        step(job)
        command = only_child(job.pid)
        os.killpg(job.pid, signal.SIGTSTP)
        wait_until(lambda: state(job.pid) == "T", "the tool to stop")
        assert state(command) in "tT"
        assert select.select([job.process.stdout], [], [], 0)[0] and job.read_line() == "tidied"
        os.killpg(job.pid, signal.SIGCONT)
        assert re.search(r"work +7 ", job.finish())


def test_under_sudo_the_command_and_the_files_are_the_users(folder):
    environment = {**os.environ, "SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
    output = folder / "report.json"
    result = run("-o", output, "--", "/usr/bin/id", "-u", env=environment, cwd=folder)
    assert result.stdout.startswith(f"{NOBODY}\n")
    assert output.stat().st_uid == NOBODY


def test_a_pattern_without_a_match_suggests_names():
    report = trace_attached(["-f", "workk"], [WORKER, "plain", 1])
    assert report.warns("workk") and report.warns("did you mean work")
    assert "workk" in report.log


def test_progress_shows_on_a_terminal_only():
    reader, terminal = pty.openpty()
    with Target(WORKER, "plain", 1) as target:
        arguments = ["-p", target.pid, "-f", "work", "-d", "300ms"]
        streams = {"capture_output": False, "stdout": subprocess.DEVNULL, "stderr": terminal}
        run(*arguments, env={**os.environ, "TERM": "xterm"}, **streams)
        assert "\r" not in run(*arguments).stderr
    assert b"0 calls" in os.read(reader, 65536)
    os.close(reader)
    os.close(terminal)


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["-p", "4194303"], 1, "no such process"),
        (["-p", "redis"], 2, "pgrep"),
        (["-p", ""], 2, "no process id"),
        (["-f", "work"], 2, "nothing to trace"),
        (["1234"], 2, "-p"),
        (["recrod"], 2, "unknown command"),
        (["--cgroup", "/no/such"], 1, "no such cgroup"),
        (["--cgroup", "/no/such", "--", "true"], 2, "only one"),
        (["--", "/no/such/program"], 1, "no such program"),
        (["-d", "soon", "--", "true"], 2, "not a time"),
        (["--returns", "slow", "--", "true"], 2, "neither safe nor fast"),
        (["--max-overhead", "-1", "--", "true"], 2, "not a percentage"),
        (["--format", "pdf", "--", "true"], 2, "pdf"),
        (["-o", "/no/such/report.json", "--", "true"], 1, "/no/such"),
    ],
)
def test_bad_input_gets_one_line(arguments, status, words):
    assert_refused(run(*arguments), status, words)


def test_without_permission_it_says_sudo(folder):
    tool = public_copy(TOOL, folder)
    as_nobody = {"user": NOBODY, "capture_output": True, "text": True, "timeout": PATIENCE}
    with Target(WORKER, "plain", 1) as target:
        assert_refused(subprocess.run([tool, "-p", str(target.pid)], **as_nobody), 1, "sudo")
    doctor = subprocess.run([tool, "doctor"], **as_nobody)
    assert doctor.returncode == 1
    assert "FAIL  privileges" in doctor.stdout and "sudo" in doctor.stdout


def test_a_process_that_cannot_be_read_is_refused(folder):
    few = ["setpriv", "--bounding-set", "-all,+bpf,+perfmon", TOOL, "-d", "0.1", "-p"]
    with Target(public_copy(WORKER, folder), "plain", 1, user=NOBODY) as target:
        result = subprocess.run([*few, str(target.pid)], capture_output=True, text=True)
    assert_refused(result, 1, "sudo")


def test_without_btf_it_names_the_kernel_option():
    def without_btf(options):
        script = f"mount -t tmpfs none /sys/kernel/btf && exec {TOOL} {options} -- true"
        return subprocess.run(["unshare", "-m", "sh", "-c", script], capture_output=True, text=True)

    assert_refused(without_btf("--cpu"), 1, "CONFIG_DEBUG_INFO_BTF")
    by_shims = without_btf("")
    assert by_shims.returncode == 0 and "CONFIG_DEBUG_INFO_BTF" in by_shims.stderr


def test_doctor_finds_this_machine_fit():
    result = run("doctor")
    assert result.returncode == 0, result.stdout
    assert "ok    perf uprobes" in result.stdout


def with_descriptors(soft, hard, *arguments):
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
    return run(*arguments, preexec_fn=limit)


@pytest.mark.parametrize("limit", [6, 16, 24, 56, 61])
def test_a_shortage_of_descriptors_is_named_wherever_it_would_strike(limit):
    record = with_descriptors(limit, limit, "-p", os.getpid(), "-d", 0.01)
    assert record.returncode == 1 and "too few file descriptors" in record.stderr
    doctor = with_descriptors(limit, limit, "doctor")
    (complaint,) = re.findall(r"^(?:FAIL|no) .*", doctor.stdout, re.M)
    assert doctor.returncode == 1 and "ulimit -n" in complaint


def test_doctor_raises_its_limit_on_descriptors_as_a_run_does():
    assert with_descriptors(16, 110, "doctor").returncode == 0


def test_root_of_a_user_namespace_is_not_told_to_get_capabilities():
    result = subprocess.run(["unshare", "-Ur", TOOL, "doctor"], capture_output=True, text=True)
    assert re.search(r"^FAIL +BPF programs .*in a user namespace do not count", result.stdout, re.M)


def test_version():
    assert run("--version").stdout.split()[0] == "kprof-bpf"
