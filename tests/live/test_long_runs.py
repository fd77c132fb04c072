"""--rotate, --keep, --only-slow and scraped profiles, on real runs."""

import gzip
import io
import json
import re
import socket
import subprocess
import urllib.error
import urllib.request

import pytest
from harness import PATIENCE, Child, Report, Target, Tracer, build, run, trace_command, wait_until

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
STEPS = ["-f", "step", "-f", "steady", "-f", "changing"]


def report(*arguments):
    result = run("report", "--format", "json", *arguments)
    assert result.returncode == 0, result.stderr
    return Report(json.loads(result.stdout))


def names_in(folder):
    return sorted(path.name for path in folder.glob("*.kprof"))


def test_parts_merge_to_the_live_report(tmp_path):
    shown = ["--detailed", "--by", "thread"]
    options = [*STEPS, "--wall", "--heap", "--rotate", "200ms", "-o", tmp_path / "run.kprof"]
    live = trace_command([*options, *shown], [build("recordings/steps.c"), 500, 900])
    parts = sorted(tmp_path.iterdir())
    assert len(parts) > 1 and parts[0].name == "run.0001.kprof"
    assert report(*reversed(parts), *shown) == live
    halves = [report(*half, "--no-inline") for half in (parts[::2], parts[1::2])]
    assert sum(row["count"] for half in halves for row in half.rows("step")) == 500


def test_a_finished_part_is_read_during_the_run_and_the_newest_are_kept(tmp_path):
    options = ["-f", "counted", "-o", tmp_path / "run.kprof", "--rotate", "200ms"]
    with Target(build("recordings/counting.c")) as target:
        with Tracer("-p", target.pid, *options) as tracer:
            tracer.wait_for(f"wrote {tmp_path}/run.0002.kprof")
            assert not report(tmp_path / "run.0002.kprof").warns("cut off")
        killed = names_in(tmp_path)
        with Tracer("-p", target.pid, *options, "--keep", 2) as tracer:
            wait_until(lambda: tracer.log().count("wrote") >= 2, "two more parts")
            log = tracer.stop().log
    written = re.findall(r"run\.\d+\.kprof", log)
    assert written[0] > killed[-1]
    assert len(names_in(tmp_path)) == 2 and names_in(tmp_path)[0] == written[-1]


def test_slow_calls_keep_their_waits_and_the_rest_their_figures(tmp_path):
    options = ["-f", "handle", "--wall", "--slow", "1ms", "--only-slow", "-o", tmp_path / "a.kprof"]
    live = trace_command(options, [build("waits/causes.c")], stdin=subprocess.DEVNULL)
    kept = report(tmp_path / "a.kprof", "--slow", "1ms")
    slow = [call for call in live["slowest_calls"] if call["duration_ns"] > 1e6]
    assert kept["slowest_calls"] == slow and len(slow) >= 9
    assert kept.row("handle") == live.row("handle") and kept["split"] == live["split"]
    assert kept.warns("recorded with --only-slow")


def test_summed_samples_keep_each_functions_time(tmp_path):
    shown = ["--no-inline", "--weight", "cpu"]
    options = ["--cpu", "--only-slow", "-o", tmp_path / "a.kprof", "-o", tmp_path / "live.folded"]
    trace_command([*options, *shown], [build("recordings/steps.c"), 300, 900])
    report(tmp_path / "a.kprof", *shown, "-o", tmp_path / "kept.folded")
    live, kept = ((tmp_path / f"{name}.folded").read_text() for name in ("live", "kept"))
    assert sorted(kept.splitlines()) == sorted(live.splitlines()) and ";changing" in live


def test_device_work_keeps_its_sums_and_claims_no_idle_time(tmp_path):
    command = [build("recordings/everything.c", "-lOpenCL")]
    live = trace_command(["--only-slow", "--slow", "1m", "-o", tmp_path / "a.kprof"], command)
    kept = report(tmp_path / "a.kprof")
    for row in live["operations"]:
        for figure in ["count", "host", "bytes", "counters", "gbps", "gflops"]:
            assert kept.row(row["name"])[figure] == row[figure]
    for figure in ["count", "total_ns", "median_ns", "p99_ns"]:
        assert kept.row("scale")["device"][figure] == live.row("scale")["device"][figure]
    assert (kept["caches"], kept["memory"]) == (live["caches"], live["memory"])
    assert [device["idle_share"] for device in kept["devices"]] == [None]


def test_diff_compares_sums(tmp_path):
    for name, microseconds in [("old", 200), ("new", 2000)]:
        options = ["-f", "changing", "--only-slow", "-o", tmp_path / f"{name}.kprof"]
        trace_command(options, [build("recordings/steps.c"), 200, microseconds])
    result = run("diff", tmp_path / "old.kprof", tmp_path / "new.kprof", "--fail-above", 50)
    assert result.returncode == 3 and "changing" in result.stdout, result.stdout + result.stderr


@pytest.mark.parametrize(
    "options, reason",
    [
        (["--rotate", "1h"], "add -o FILE.kprof"),
        (["--only-slow"], "add -o FILE.kprof"),
        (["--keep", "3", "-o", "a.kprof"], "add --rotate"),
        (["--rotate", "5 parsecs", "-o", "a.kprof"], "like 500MB"),
        (["--rotate", "1kB", "-o", "a.kprof"], "too small"),
        (["--rotate", "0", "-o", "a.kprof"], "too short"),
        (["--only-slow", "--warmup", "5", "-o", "a.kprof"], "report --from"),
    ],
)
def test_wrong_usage_is_refused(tmp_path, options, reason):
    result = run(*options, "--", "true", cwd=tmp_path)
    assert result.returncode == 2 and reason in result.stderr
    assert not list(tmp_path.iterdir())


class Profiled(Tracer):
    def __init__(self, target, *options):
        super().__init__("-p", target.pid, *options, "--prometheus", "0")
        self.port = int(re.search(r"http://127\.0\.0\.1:(\d+)/metrics", self.log())[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def status(self, path):
        try:
            with DIRECT.open(self.url + path, timeout=PATIENCE) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    def ask_and_wait(self):
        client = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        client.sendall(b"GET /debug/pprof/profile?seconds=600 HTTP/1.1\r\nHost: a\r\n\r\n")
        return client


def test_go_pprof_scrapes_cpu_time_and_waits(tmp_path):
    loop = "import time\nwhile True: sum(range(10**5)); time.sleep(0.002)"
    with Child(["/usr/bin/python3", "-c", loop]) as target, Profiled(target, "--wall") as tool:
        with tool.ask_and_wait():
            command = ["go", "tool", "pprof", "-raw", f"{tool.url}/debug/pprof/profile?seconds=1"]
            scratch = {"PATH": "/usr/bin:/bin", "PPROF_TMPDIR": tmp_path, "HOME": tmp_path}
            raw = subprocess.check_output(command, text=True, env=scratch, timeout=PATIENCE)
            assert b"kprof_thread_seconds_total" in tool.status("/metrics")[1]
    assert "PeriodType: cpu nanoseconds" in raw and "<module>" in raw
    assert "cpu/nanoseconds[dflt] off_cpu/nanoseconds wall/nanoseconds" in raw
    samples = [list(map(int, row)) for row in re.findall(r"^ *(\d+) +(\d+) +(\d+):", raw, re.M)]
    cpu_ns, off_cpu_ns, wall_ns = map(sum, zip(*samples))
    assert cpu_ns > 0 and off_cpu_ns > 0 and cpu_ns + off_cpu_ns == wall_ns
    assert "reason:[sleep]" in raw and "state:[running]" in raw


def fields_of(message):
    """A protocol buffer's (number, value) pairs. pprof has only varints and strings of bytes."""
    stream = io.BytesIO(message)

    def varint():
        byte = stream.read(1)[0]
        return byte if byte < 128 else byte - 128 + (varint() << 7)

    while stream.tell() < len(message):
        key = varint()
        yield key >> 3, stream.read(varint()) if key & 7 else varint()


def test_ids_count_up_as_parca_demands(tmp_path):
    """pprof itself numbers them anew. A library is met first here, and listed after the program."""
    options = ["--wall", "--no-inline", "-o", tmp_path / "a.pb.gz"]
    trace_command(options, [build("recordings/steps.c"), 100, 900])
    profile = list(fields_of(gzip.decompress((tmp_path / "a.pb.gz").read_bytes())))
    for table in (3, 4, 5):  # mappings, locations, functions
        ids = [dict(fields_of(entry))[1] for number, entry in profile if number == table]
        assert len(ids) > 1 and ids == list(range(1, len(ids) + 1))


def test_scrapes_are_bounded_and_refusals_say_why():
    with Target(build("recordings/counting.c")) as target, Profiled(
        target, "-f", "counted"
    ) as tool:
        for query in ["seconds=0", "seconds=601", "seconds=soon", "seconds"]:
            assert tool.status(f"/debug/pprof/profile?{query}")[0] == 400
        clients = [tool.ask_and_wait() for _ in range(8)]

        def refusal():
            return tool.status("/debug/pprof/profile?seconds=1")[1]

        assert tool.status("/metrics")[0] == 200
        assert b"being taken already" in refusal()
        clients.pop().close()
        wait_until(lambda: b"start kprof-bpf with --cpu or --wall" in refusal(), "a free place")
        tool.stop()
        for client in clients:
            client.close()
