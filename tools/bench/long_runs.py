"""What a run of weeks takes: room on the disk, and memory."""

import json
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from common import FOLDER, TOOL, Kprof, calls_in, workload
from loads import postgres
from whole_runs import SUBJECT, check_count

RATE = 5800
QUERIES = ("--usdt", "postgresql:query__start,query__done", "--tag", "query__start=sql=str(arg0)")


def room_taken(recording: Path, seconds: float) -> str:
    """Events take room for as long as a run lasts. The rest comes once in each file."""
    sizes = "SELECT sum(pgsize - unused) FROM dbstat WHERE name LIKE '%_events'"
    with closing(sqlite3.connect(recording)) as database:
        ((events,),) = database.execute(sizes)
    once = recording.stat().st_size - events
    return f"{events / seconds * 86400 / 1e6:.0f} MB a day, and {once / 1e6:.2f} MB in each file"


def only_slow() -> None:
    """The samples of --wall fill intervals of ten minutes, so a shorter run would overstate it."""
    for options, length in [((), 120), (("--wall",), 600)]:
        with postgres("-R", RATE) as load, tempfile.TemporaryDirectory(dir=FOLDER) as folder:
            recording = Path(folder) / "run.kprof"
            pids = ",".join(map(str, load.pids))
            tool = Kprof(pids, *QUERIES, *options, "--only-slow", "-o", recording)
            began = time.monotonic()
            while time.monotonic() < began + length:
                load.next_second()
            live, seconds = tool.report(), time.monotonic() - began
            replay = [str(TOOL), "report", str(recording), "--format=json"]
            kept = json.loads(subprocess.run(replay, check=True, capture_output=True).stdout)
            if calls_in(kept) != calls_in(live):
                raise RuntimeError(f"kept {calls_in(kept)} of {calls_in(live)} calls")
            print(
                f"{' '.join(['--only-slow', *options])} on PostgreSQL at "
                f"{calls_in(live) / seconds:,.0f} queries a second, "
                f"{live['summary']['slow_operations']} slow: "
                f"{room_taken(recording, seconds)}"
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
