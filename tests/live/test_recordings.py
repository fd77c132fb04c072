"""Recordings of real runs, read back by `report`, `diff` and plain SQL."""

import gzip
import json
import os
import re
import shutil
import sqlite3
import statistics
import subprocess
import tempfile
import time
import xml.etree.ElementTree as ElementTree
from contextlib import closing
from pathlib import Path

import pytest
from harness import FIXTURES, TOOL, Report, Target, Tracer, build, run, trace_command, wait_until
from waiting import PARTS

ENDINGS = ["txt", "json", "trace.json", "folded", "html", "svg", "pb.gz", "csv"]
STEPS = ["-f", "step", "-f", "steady", "-f", "changing"]
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def report(*arguments):
    result = run("report", "--format", "json", *arguments)
    assert result.returncode == 0, result.stderr
    return Report(json.loads(result.stdout))


def query(path, sql):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


def record_steps(path, rounds, microseconds, *options):
    program = build("recordings/steps.c")
    return trace_command([*STEPS, "-o", path, *options], [program, rounds, microseconds])


def make_calls(target, calls):
    target.process.stdin.write(f"{calls}\n")
    target.process.stdin.flush()
    return int(target.read_line())


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, microseconds in [("old", 200), ("same", 200), ("new", 600)]:
        log = record_steps(folder / f"{name}.kprof", 300, microseconds).log
        (folder / f"{name}.log").write_text(log)
    return folder


def own_median_ns(log):
    durations = re.findall(r"^took (\d+)$", log.read_text(), re.MULTILINE)
    assert len(durations) == 300
    return statistics.median(map(int, durations))


def assert_every_output_is_identical(folder, options, command, shared=()):
    def outputs(name):
        return [word for ending in ENDINGS for word in ("-o", folder / f"{name}.{ending}")]

    shared = ["--detailed", *shared]
    live = [*options, *shared, "-o", folder / "run.kprof", *outputs("live")]
    trace_command(live, command, stdin=subprocess.DEVNULL)
    result = run("report", folder / "run.kprof", *shared, *outputs("replay"))
    assert result.returncode == 0, result.stderr
    for ending in ENDINGS:
        unpack = gzip.decompress if ending.endswith("gz") else bytes
        live, replay = (unpack((folder / f"{n}.{ending}").read_bytes()) for n in ("live", "replay"))
        assert live == replay, ending
    return report(folder / "run.kprof")


def test_functions_replay_byte_for_byte(tmp_path):
    options = [*STEPS, "--cpu", "--heap", "--warmup", "10"]
    command = [build("recordings/steps.c"), 200, 50]
    assert assert_every_output_is_identical(tmp_path, options, command).row("step")["count"] == 190


def test_gpu_work_replays_byte_for_byte(tmp_path):
    command = [build("recordings/everything.c", "-lOpenCL")]
    replayed = assert_every_output_is_identical(tmp_path, [], command)
    assert replayed.row("scale")["device"]["count"] == 20
    assert [
        row["name"] for row in report(tmp_path / "run.kprof", "--name", "sc*")["operations"]
    ] == ["scale"]
    durations = query(
        tmp_path / "run.kprof", "SELECT sum(duration_ns) FROM device_commands WHERE name = 'scale'"
    )
    assert durations == [(replayed.row("scale")["device"]["total_ns"],)]


def test_waits_replay_byte_for_byte_and_agree_with_sql(tmp_path):
    shared = ["--weight", "wall", "--by", "thread"]
    command = [build("waits/causes.c")]
    replayed = assert_every_output_is_identical(tmp_path, ["-f", "handle"], command, shared)
    assert_sql_has_the_waits_of(tmp_path / "run.kprof", replayed)
    narrowed = report(tmp_path / "run.kprof", "--name", "handle")
    assert narrowed["split"] == replayed["split"]
    for call, whole in zip(narrowed["slowest_calls"], replayed["slowest_calls"], strict=True):
        assert call["waits"] == whole["waits"]


def assert_sql_has_the_waits_of(path, made):
    parts = ", ".join(PARTS)
    assert set(query(path, f"SELECT tid, {parts} FROM threads")) == {
        (thread["tid"], *(thread[part] for part in PARTS)) for thread in made["threads"]
    }
    assert query(path, f"SELECT {parts} FROM summary") == [
        tuple(made.row("handle")["split"][part] for part in PARTS)
    ]
    assert query(path, "SELECT sum(duration_ns) FROM waits") == [(made["split"]["blocked_ns"],)]


def test_sql_agrees_with_the_report(runs):
    path = runs / "old.kprof"
    rows = report(path)["operations"]
    assert query(path, "SELECT name, count, total_ns, self_ns, max_ns FROM summary") == [
        (r["name"], r["count"], r["host"]["total_ns"], r["self_ns"], r["host"]["max_ns"])
        for r in rows
    ]
    [(callers, count)] = query(
        path,
        "SELECT text, count(*) FROM calls JOIN stack_text ON id = stack"
        " WHERE name = 'steady' GROUP BY text",
    )
    assert callers.endswith(";main;step") and count == 300


def test_filters_pick_the_calls_that_sql_picks(runs):
    path = runs / "old.kprof"
    starts = [ns for ns, in query(path, "SELECT start_ns FROM calls WHERE name = 'steady'")]
    part = report(path, "--name", "stea*", "--from", f"{starts[50]}ns", "--to", f"{starts[149]}ns")
    assert [(row["name"], row["count"]) for row in part["operations"]] == [("steady", 100)]
    assert part["duration_ns"] == starts[149] - starts[50]


def test_hosts_merge(tmp_path):
    program = build("recordings/steps.c")
    for host, rounds in [("alpha", 30), ("beta", 12)]:
        record = [TOOL, "-f", "step", "-o", tmp_path / f"{host}.kprof", "--", program, f"{rounds}"]
        named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', host]
        subprocess.run([*named, *record, "1"], check=True, capture_output=True)
    both = [tmp_path / "alpha.kprof", tmp_path / "beta.kprof"]
    merged = report(*both, "-o", tmp_path / "fleet.kprof")
    assert merged.row("step")["count"] == 42
    assert merged.row("step")["self_ns"] == sum(report(p).row("step")["self_ns"] for p in both)
    assert report(tmp_path / "fleet.kprof") == merged
    assert report(*both, "--host", "b*").row("step")["count"] == 12


def test_sigkill_loses_nothing_older_than_a_second(tmp_path):
    path = tmp_path / "run.kprof"
    with Target(build("recordings/counting.c")) as target:
        with Tracer("-p", target.pid, "-f", "counted", "-o", path):
            total = make_calls(target, 5000)
            # A loaded machine may hold the tool up, so wait for the commit and not for a second.
            wait_until(lambda: path.exists() and path.stat().st_size > 200_000, "a commit")
            time.sleep(1)
    shutil.copy(path, tmp_path / "alone.kprof")
    saved = report(path)
    assert saved.row("counted")["count"] == total and saved.warns("cut off")
    assert "cut off" in run("report", path, "--format", "folded").stderr
    assert report(tmp_path / "alone.kprof").row("counted")["count"] == total


@pytest.fixture(name="disk")
def mount_small_disk(tmp_path):
    """A megabyte, in the mount namespace of a process that waits."""
    script = 'mount -t tmpfs -o size=1m small "$0" && echo ready && read -r _'
    (tmp_path / "disk").mkdir()
    with Target("unshare", "--mount", "sh", "-c", script, tmp_path / "disk") as holder:
        yield Path(f"/proc/{holder.pid}/root{tmp_path}/disk")


def record_until_full(path):
    with Target(build("recordings/counting.c")) as target:
        with Tracer("-p", target.pid, "-f", "counted", "-o", path) as tracer:
            make_calls(target, 5000)
            wait_until(lambda: path.exists() and path.stat().st_size > 200_000, "a commit")
            total = make_calls(target, 40000)
            target.finish()
            assert tracer.process.wait() == 1 and "No space left on device" in tracer.log()
            assert Report(json.loads(tracer.output.read_text())).row("counted")["count"] == total
            return total, tracer.log()


def test_a_full_disk_keeps_the_start_and_the_report(disk):
    total, _ = record_until_full(disk / "run.kprof")
    saved = report(disk / "run.kprof")
    assert 2000 < saved.row("counted")["count"] < total and saved.warns("cut off")
    assert os.listdir(disk) == ["run.kprof"]


def test_a_full_disk_keeps_the_earlier_recording_too(disk):
    earlier = (FIXTURES / "recordings" / "version1.kprof").read_bytes()
    (disk / "run.kprof").write_bytes(earlier)
    total, log = record_until_full(disk / "run.kprof")
    assert (disk / "run.kprof").read_bytes() == earlier and "is in run.kprof-partial" in log
    assert 2000 < report(disk / "run.kprof-partial").row("counted")["count"] < total
    assert sorted(os.listdir(disk)) == ["run.kprof", "run.kprof-partial"]


@pytest.mark.parametrize("ending", [*ENDINGS, "kprof"])
def test_no_output_is_cut_however_little_room_is_left(disk, runs, tmp_path, ending):
    path, whole = disk / f"out.{ending}", tmp_path / f"whole.{ending}"
    report(runs / "old.kprof", "-o", whole)
    pages = -(-whole.stat().st_size // 4096)
    path.write_text("precious")
    for room in {0, pages // 2, pages - 1}:
        (disk / "filler").write_bytes(bytes((1 << 20) - 4096 * (1 + room)))
        result = run("report", runs / "old.kprof", "-o", path, env={"TMPDIR": tmp_path})
        assert result.returncode == 1 and "No space left on device" in result.stderr
        assert path.read_text() == "precious" and len(os.listdir(disk)) == 2
        if ending not in ("trace.json", "kprof"):
            spare = Path(result.stderr.split("It is in ")[1].split(" instead")[0])
            assert spare.read_bytes() == whole.read_bytes() and spare.stat().st_mode & 0o77 == 0


@pytest.mark.parametrize("target", [["-p", "4194303"], ["--", "/no/such/program"]])
def test_a_run_that_fails_to_start_keeps_the_old_file(tmp_path, target):
    path = tmp_path / "run.kprof"
    path.write_text("precious")
    assert run("-o", path, *target).returncode != 0
    assert path.read_text() == "precious" and os.listdir(tmp_path) == ["run.kprof"]


def test_reading_needs_no_privilege_and_no_writable_folder(runs):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        tool, old, new = (
            shutil.copy(p, folder) for p in (TOOL, runs / "old.kprof", runs / "new.kprof")
        )
        for command in (["report", old], ["diff", old, new]):
            result = subprocess.run([tool, *command], capture_output=True, text=True, **NOBODY)
            assert result.returncode == 0 and "changing" in result.stdout, result.stderr


def test_bad_recordings_get_one_line_and_write_nothing(runs, tmp_path):
    whole = (runs / "old.kprof").read_bytes()
    cases = {
        "cut short": whole[:-100],
        "not a kprof-bpf recording": b"name,count\n" * 100,
        "use a newer kprof-bpf": whole[:60] + (1000).to_bytes(4, "big") + whole[64:],
        "damaged": whole[:-4096] + bytes(4096),
    }
    for reason, contents in cases.items():
        (tmp_path / "bad.kprof").write_bytes(contents)
        for command in (["report"], ["diff", runs / "old.kprof"]):
            result = run(*command, tmp_path / "bad.kprof", "-o", tmp_path / "out.json")
            assert (result.returncode, result.stdout) == (1, "")
            assert reason in result.stderr and result.stderr.count("\n") == 1
            assert os.listdir(tmp_path) == ["bad.kprof"]


def test_version_1_still_opens(tmp_path):
    """The expected figures come from SQL on the file itself, and from what the program does."""
    path = shutil.copy(FIXTURES / "recordings" / "version1.kprof", tmp_path)
    assert query(path, "PRAGMA user_version") == [(1,)]
    old = report(path, *[word for e in ENDINGS for word in ("-o", tmp_path / f"out.{e}")])
    for name, count, total_ns in query(path, "SELECT name, count, total_ns FROM summary"):
        assert (old.row(name)["count"], old.row(name)["host"]["total_ns"]) == (count, total_ns)
    assert old.row("scale")["device"]["count"] == old.row("round")["count"] == 20
    assert old.row("round")["counters"] == {"items": 20 * 4096}
    assert old["bandwidth"]["h2d"]["bytes"] == 20 * 4096 * 4
    assert [(cache["hits"], cache["misses"]) for cache in old["caches"]] == [(15, 5)]
    assert ";main;" in (tmp_path / "out.folded").read_text()


def test_version_2_still_opens(tmp_path):
    """Three runs, merged: two rounds of tests/gpu/opencl_loop.c, of which one met a full ring; a
    moment of its burst; and a Vulkan program."""
    path = shutil.copy(FIXTURES / "recordings" / "version2.kprof", tmp_path)
    assert query(path, "PRAGMA user_version") == [(2,)]
    outputs = [word for e in ENDINGS for word in ("-o", tmp_path / f"out.{e}")]
    old = report(path, "--by", "device", *outputs)
    for name, device, count, total_ns in query(
        path, "SELECT name, device, count, total_ns FROM device_summary"
    ):
        row = old.row(name)
        assert (row["device_name"], row["count"]) == (device, count)
        assert (row["device"]["count"], row["device"]["total_ns"]) == (count, total_ns)
    work = old.row("work")
    assert (work["count"], work["without_detail"], work["device"]["without_detail"]) == (40, 20, 20)
    assert old["bandwidth"]["h2d"]["bytes"] == 2 * 16 << 20
    assert [(device["id"], device["idle_share"]) for device in old["devices"]] == [("0", None)]
    assert old["unseen_work"] and old.warns("through Vulkan is not traced")
    assert old.row("tiny")["sampled_stacks"]
    assert ";[sampled];" in (tmp_path / "out.folded").read_text()


def test_version_3_still_opens(tmp_path):
    """Two runs of limits/excess.c, merged: five calls that lost their name, without the others
    (whose names were shortened); and 1,030 open scopes, from 1 us on. And one of
    recordings/nesting.c."""
    path = shutil.copy(FIXTURES / "recordings" / "version3.kprof", tmp_path)
    assert query(path, "PRAGMA user_version") == [(3,)]
    old = report(path, *[word for e in ENDINGS for word in ("-o", tmp_path / f"out.{e}")])
    for name, count, total_ns in query(path, "SELECT name, count, total_ns FROM summary"):
        assert (old.row(name)["count"], old.row(name)["host"]["total_ns"]) == (count, total_ns)
    assert (old.row("level")["count"], old.row("level")["untimed"]) == (1030, 6)
    assert old.row("[unknown]")["count"] == old["lost"]["names"] == 5
    assert old["limits"] == {"name-buffer": 5, "open-scopes": 6}
    assert old.warns("deeper ones are counted as untimed; this happened 6 times")


def test_version_4_still_opens_and_its_names_are_checked(tmp_path):
    """version1.kprof, written anew."""
    path = shutil.copy(FIXTURES / "recordings" / "version4.kprof", tmp_path)
    assert query(path, "PRAGMA user_version") == [(4,)]
    assert report(path) == report(FIXTURES / "recordings" / "version1.kprof")
    Path(path).write_bytes(Path(path).read_bytes().replace(b"scale", b"scald"))
    result = run("report", path)
    assert result.returncode == 1 and "its checksum is wrong" in result.stderr


def test_version_5_still_opens(tmp_path):
    """Two runs under --wall, merged: waits/causes.c with -f handle, and 2.5 s of the deadlock in
    waits/threads.c."""
    path = shutil.copy(FIXTURES / "recordings" / "version5.kprof", tmp_path)
    assert query(path, "PRAGMA user_version") == [(5,)]
    outputs = [word for e in ENDINGS for word in ("-o", tmp_path / f"out.{e}")]
    old = report(path, "--weight", "wall", *outputs)
    assert_sql_has_the_waits_of(path, old)
    for reason, total_ns in query(path, "SELECT reason, sum(duration_ns) FROM waits GROUP BY 1"):
        assert sum(w["total_ns"] for w in old["waits"] if w["reason"] == reason) == total_ns
    reasons = {call["waits"][0]["reason"] for call in old["slowest_calls"] if call["waits"]}
    assert reasons >= {"sleep", "lock", "pipe", "poll", "network", "child"}
    stuck = "SELECT unfinished, duration_ns > 2e9 FROM waits WHERE thread IN ('left', 'right')"
    assert query(path, stuck) == [(1, 1)] * 2
    events = json.loads((tmp_path / "out.trace.json").read_text())["traceEvents"]
    assert sum("take_both" in event.get("args", {}).get("stack", "") for event in events) == 2
    assert "_[k] " in (tmp_path / "out.folded").read_text()


def test_a_weight_that_was_not_recorded_is_said_and_not_compared(tmp_path):
    without, waits = (FIXTURES / "recordings" / f"version{n}.kprof" for n in (4, 5))
    result = run("report", without, "--weight", "wall", "--format", "folded")
    assert result.stdout == "" and "record with --wall" in result.stderr
    result = run("diff", without, waits, "--weight", "wait", "--format", "svg")
    assert "old: no waits were recorded" in result.stderr and "<title>" not in result.stdout

    report(waits, "--process", "causes", "-o", tmp_path / "part.kprof")
    result = run("diff", tmp_path / "part.kprof", waits, "--weight", "wait", "--format", "svg")
    assert re.search(r"<title>take_both \(0 ns → [\d.]+ s, new\)", result.stdout)
    assert re.search(r"<title>in_pipe \((\d+ ms) → \1, \+0.0%\)", result.stdout)


def test_diff_follows_a_wait_that_is_idle_in_only_one_run(tmp_path):
    whole = shutil.copy(FIXTURES / "recordings" / "version5.kprof", tmp_path)
    part = tmp_path / "part.kprof"
    sleep = "SELECT start_ns FROM waits JOIN stack_text ON id = stack WHERE text LIKE '%in_sleep%'"
    [(start_ns,)] = query(whole, sleep)
    window = ["--from", f"{start_ns + 10**6}ns", "--to", f"{start_ns + 11 * 10**6}ns"]
    for made, is_idle in [(report(whole), False), (report(whole, *window, "-o", part), True)]:
        assert [w["idle"] for w in made["waits"] if "in_sleep" in w["stack"]] == [is_idle]
    picture = run("diff", part, whole, "--weight", "wait", "--format", "svg").stdout
    [change] = re.findall(r"<title>in_sleep \((.*?)\)", picture)
    assert re.fullmatch(r"10.0 ms → \d+ ms, \+[\d.]+%", change)


def test_sql_keeps_a_borrowed_stack_from_the_calls_own(tmp_path):
    again = tmp_path / "again.kprof"
    report(shutil.copy(FIXTURES / "recordings" / "version2.kprof", tmp_path), "-o", again)
    stacks = "SELECT count(stack), count(sampled_stack) FROM calls WHERE name = '{}'"
    assert query(again, stacks.format("work")) == [(20, 0)]
    assert query(again, stacks.format("tiny")) == [(0, 288)]
    assert query(again, "SELECT count(*) FROM warnings WHERE text LIKE '%Vulkan%'") == [(1,)]


def test_later_views_begin_with_the_columns_of_version_1(tmp_path):
    first = shutil.copy(FIXTURES / "recordings" / "version1.kprof", tmp_path)
    report(first, "-o", tmp_path / "again.kprof")
    views = query(first, "SELECT name FROM sqlite_schema WHERE type = 'view'")
    assert len(views) == 7
    for (view,) in views:
        released = query(first, f"SELECT * FROM {view} ORDER BY 1")
        now = query(tmp_path / "again.kprof", f"SELECT * FROM {view} ORDER BY 1")
        assert [row[: len(old)] for row, old in zip(now, released, strict=True)] == released


def test_diff_finds_the_function_that_changed(runs, tmp_path):
    outputs = ["-o", tmp_path / "diff.json", "-o", tmp_path / "diff.svg"]
    result = run("diff", runs / "old.kprof", runs / "new.kprof", "--fail-above", "50%", *outputs)
    assert result.returncode == 3 and "regression: the median of changing" in result.stderr
    assert max(len(line) for line in result.stdout.splitlines()) <= 100
    diff = Report(json.loads((tmp_path / "diff.json").read_text()))
    changing = diff.row("changing")
    assert changing["verdict"] == "slower" and changing["fails"]
    own_ns = own_median_ns(runs / "new.log") - own_median_ns(runs / "old.log")
    assert changing["median_ns"]["new"] - changing["median_ns"]["old"] == pytest.approx(own_ns, 0.1)
    assert changing["count"] == {"old": 300, "new": 300, "change_percent": 0}
    assert not diff.row("steady")["fails"]
    assert "changing" in "".join(ElementTree.parse(tmp_path / "diff.svg").getroot().itertext())


@pytest.mark.parametrize("old, new", [("old", "same"), ("old", "old"), ("new", "old")])
def test_diff_passes_what_is_no_slower(runs, old, new):
    result = run("diff", runs / f"{old}.kprof", runs / f"{new}.kprof", "--fail-above", "25")
    assert result.returncode == 0, result.stdout


def test_diff_takes_several_runs_and_refuses_a_repeated_one(runs):
    old, same, new = (runs / f"{name}.kprof" for name in ("old", "same", "new"))
    result = run("diff", "--old", old, same, "--by", "thread", "--new", new, "--format", "json")
    diff = Report(json.loads(result.stdout))
    assert [(each["file"], each["whole"]) for each in diff["old"]["runs"]] == [
        (str(old), True),
        (str(same), True),
    ]
    totals = [report(path).row("steady")["host"]["total_ns"] for path in (old, same)]
    assert diff.row("steady")["total_ns"]["old"] == statistics.median(totals)
    assert diff.row("steady")["count"] == {"old": 300, "new": 300, "change_percent": 0}

    result = run("diff", "--old", old, old, "--new", new)
    assert result.returncode != 0 and "same run" in result.stderr


def test_diff_cuts_runs_as_report_does(runs):
    path = runs / "old.kprof"
    starts = query(path, "SELECT start_ns FROM calls WHERE name = 'steady' ORDER BY 1")
    window = ["--from", f"{starts[100][0]}ns", "--to", f"{starts[149][0]}ns"]
    diff = Report(json.loads(run("diff", path, path, *window, "--format", "json").stdout))
    assert diff.row("steady")["count"]["new"] == 50 and not diff["new"]["whole"]


def test_a_gate_says_what_it_could_not_check(runs, tmp_path):
    report(runs / "old.kprof", "--name", "steady", "-o", tmp_path / "part.kprof")
    gate = ["diff", runs / "old.kprof", tmp_path / "part.kprof", "--fail-above", "10"]
    result = run(*gate)
    assert result.returncode == 0 and "unchecked: only the old side has changing" in result.stderr
    assert run(*gate, "--strict").returncode == 1
    result = run(*gate, "--fail-on", "median,cpu")
    assert result.returncode == 1 and "record both sides with --cpu" in result.stderr


def test_a_gate_with_nothing_to_check_does_not_pass(runs):
    both = [runs / "old.kprof", runs / "new.kprof"]
    result = run("diff", *both, "--name", "misspelt", "--fail-above", "10")
    assert result.returncode == 1 and "nothing to check" in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["report"],
        ["report", "a.kprof", "--from", "2", "--to", "1"],
        ["diff", "a.kprof"],
        ["diff", "a.kprof", "b.kprof", "c.kprof"],
        ["diff", "--old", "a.kprof", "b.kprof"],
        ["diff", "a.kprof", "--old", "b.kprof", "--new", "c.kprof"],
        ["diff", "a.kprof", "b.kprof", "--strict"],
        ["diff", "a.kprof", "b.kprof", "--from", "2", "--to", "1"],
        ["diff", "a.kprof", "b.kprof", "-o", "out.csv"],
        ["diff", "a.kprof", "b.kprof", "--format", "pprof"],
        ["diff", "a.kprof", "b.kprof", "--fail-above", "much"],
        ["diff", "a.kprof", "b.kprof", "--fail-above", "5", "--fail-on", "mean"],
    ],
)
def test_wrong_usage(arguments):
    result = run(*arguments)
    assert result.returncode == 2 and result.stderr.count("\n") == 1


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
def test_every_event_of_an_earlier_format_survives_a_rewrite(tmp_path, version):
    old = shutil.copy(FIXTURES / "recordings" / f"version{version}.kprof", tmp_path)
    made = report(old, "--detailed", "-o", tmp_path / "new.kprof")
    assert report(tmp_path / "new.kprof", "--detailed") == made
    tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE '%_events'"
    for (table,) in query(old, tables):
        columns = ", ".join(column[1] for column in query(old, f"PRAGMA table_info({table})"))
        rows = f"SELECT {columns} FROM {table}"
        assert query(tmp_path / "new.kprof", rows) == query(old, rows), table
