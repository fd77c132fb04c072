"""What a run of weeks takes: room on the disk, and memory."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from common import FOLDER, TOOL, Kprof, calls_in, workload
from loads import postgres
from whole_runs import SUBJECT, check_count

RATE = 5800
SECONDS = 120
QUERIES = ("--usdt", "postgresql:query__start,query__done", "--tag", "query__start=sql=str(arg0)")


def megabytes_a_day(recording: Path, seconds: float) -> float:
    """Without the pages that a recording of no time has too."""
    empty = recording.with_name("empty.kprof")
    rewrite = [TOOL, "report", recording, "--process", "none", "--to", "1ns", "-o", empty]
    subprocess.run([*map(str, rewrite)], check=True, capture_output=True)
    return (recording.stat().st_size - empty.stat().st_size) / seconds * 86400 / 1e6


def only_slow() -> None:
    for options in [(), ("--wall",)]:
        with postgres("-R", RATE) as load, tempfile.TemporaryDirectory(dir=FOLDER) as folder:
            recording = Path(folder) / "run.kprof"
            pids = ",".join(map(str, load.pids))
            tool = Kprof(pids, *QUERIES, *options, "--only-slow", "-o", recording)
            began = time.monotonic()
            while time.monotonic() < began + SECONDS:
                load.next_second()
            live, seconds = tool.report(), time.monotonic() - began
            kept = json.loads(subprocess.check_output([TOOL, "report", recording, "--format=json"]))
            if calls_in(kept) != calls_in(live):
                raise RuntimeError(f"kept {calls_in(kept)} of {calls_in(live)} calls")
            print(
                f"{' '.join(['--only-slow', *options])} on PostgreSQL at "
                f"{calls_in(live) / seconds:,.0f} queries a second, "
                f"{live['summary']['slow_operations']} slow: "
                f"{megabytes_a_day(recording, seconds):.0f} MB a day"
            )


def rotation() -> None:
    """A part every 100 ms: a minute has as many as three weeks of hourly ones."""
    with workload(SUBJECT, depth=20) as program, tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        parts = ["--rotate", "100ms", "--keep", 5, "-o", Path(folder) / "run.kprof"]
        tool = Kprof(program.pid, "-f", SUBJECT, "--wall", "--only-slow", *parts)
        sizes = []
        for _ in range(10):
            program.ask(f"{6 * RATE} {RATE}")
            sizes.append(f"{tool.megabytes():.1f}")
        check_count(tool, 10 * 6 * RATE)
        last = max(Path(folder).iterdir()).name
    print(f"Memory up to {last}, in MB: {' '.join(sizes)}")
