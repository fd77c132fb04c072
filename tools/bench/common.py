"""Runs workloads and the tracers that the benchmark compares."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TOOL = ROOT / "build" / "kprof-bpf"
# Every tracer gets these private copies, since not all of them confine their probes to a process.
FOLDER = ROOT / "build" / "bench"
WORKLOAD = FOLDER / "workload"
LOADER = FOLDER / "libOpenCL.so.1"


class Program:
    """A process that is spoken to in lines."""

    def __init__(self, *command: object, environment: dict[str, str] | None = None) -> None:
        self.process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env={**os.environ, **(environment or {})},
        )
        self.pid = self.process.pid

    def read_until(self, words: str) -> str:
        assert self.process.stdout
        seen = ""
        while line := self.process.stdout.readline():
            if words in line:
                return str(line)
            seen += line
        raise RuntimeError(f"{self.process.args!r} ended before saying {words!r}:\n{seen}")

    def ask(self, line: str) -> float:
        assert self.process.stdin
        print(line, file=self.process.stdin, flush=True)
        return float(self.read_until("\n"))

    def finish(self, ending: signal.Signals | None = None) -> str:
        if ending:
            self.process.send_signal(ending)
        return str(self.process.communicate()[0])


@contextmanager
def running(
    *command: object, ready: str = "ready", environment: dict[str, str] | None = None
) -> Iterator[Program]:
    program = Program(*command, environment=environment)
    try:
        if ready:
            program.read_until(ready)
        yield program
    finally:
        program.process.kill()
        program.process.wait()


@contextmanager
def workload(subject: str, depth: int = 1, threads: int = 1) -> Iterator[Program]:
    if not LOADER.exists():
        shutil.copy("/usr/lib/x86_64-linux-gnu/libOpenCL.so.1", LOADER)
    private = {"LD_LIBRARY_PATH": str(FOLDER)}
    with running(WORKLOAD, subject, depth, threads, environment=private) as program:
        yield program


class Kprof(Program):
    def __init__(self, pid: int | str, *options: object) -> None:
        self.output = FOLDER / "report.json"
        start = time.monotonic()
        super().__init__(TOOL, "-p", pid, "-o", self.output, *options)
        self.read_until("kprof-bpf: tracing")
        self.start_seconds = time.monotonic() - start

    def report(self) -> Any:
        self.finish(signal.SIGINT)
        return json.loads(self.output.read_text())

    def cpu_seconds(self) -> float:
        return int(Path(f"/proc/{self.pid}/schedstat").read_text().split()[0]) / 1e9

    def megabytes(self) -> float:
        """Resident memory and BPF maps; a map that is also mapped counts once."""
        smaps = Path(f"/proc/{self.pid}/smaps").read_text()
        areas = re.findall(r"^[0-9a-f]+-[0-9a-f]+ (.*)$(?s:.*?)^Rss: +(\d+)", smaps, re.M)
        resident = sum(int(kib) * 1024 for name, kib in areas if "bpf-map" not in name)
        maps = {}
        for entry in Path(f"/proc/{self.pid}/fdinfo").iterdir():
            try:
                found = re.search(r"memlock:\s+(\d+)\nmap_id:\s+(\d+)", entry.read_text())
            except FileNotFoundError:  # a finished part's, which is no map
                continue
            if found:
                maps[found[2]] = int(found[1])
        return (resident + sum(maps.values())) / 1e6


def calls_in(report: Any) -> int:
    return sum(int(row["count"]) for row in report["operations"])


@dataclass
class Subject:
    function: str
    options: tuple[str, ...] = ("--no-stacks",)
    depth: int = 1
    program: Path = WORKLOAD

    @property
    def file(self) -> Path:
        return LOADER if self.function.startswith("cl") else self.program


class Tracer:
    """Attaches when made; `count` detaches and returns the calls that it timed."""

    def __init__(self, name: str, subject: Subject, pid: int) -> None:
        self.name = name
        place = f"{subject.file}:{subject.function}"
        if name == "kprof-bpf":
            wanted = [] if subject.file == LOADER else ["-f", subject.function, "--no-gpu"]
            self.program: Program = Kprof(pid, *wanted, *subject.options)
        elif name == "floor":
            self.program = Program(FOLDER / "floor", pid, subject.file, subject.function)
            self.program.read_until("attached")
        elif name == "funclatency":
            place = f"{'OpenCL' if subject.file == LOADER else ''}:{subject.function}"
            self.program = Program("stdbuf", "-oL", "/usr/sbin/funclatency", "-p", pid, place)
            self.program.read_until("Tracing")
        else:
            script = (
                f"uprobe:{place} {{ @start[tid] = nsecs }}"
                f"uretprobe:{place} /@start[tid]/ "
                "{ @ns = hist(nsecs - @start[tid]); delete(@start[tid]) }"
                'interval:ms:100 { if (!@told) { @told = 1; printf("attached\\n") } }'
            )
            self.program = Program("bpftrace", "-B", "line", "-p", pid, "-e", script)
            self.program.read_until("attached")

    def count(self) -> int:
        if isinstance(self.program, Kprof):
            return calls_in(self.program.report())
        if self.name == "floor":
            return int(self.program.finish())
        histogram = self.program.finish(signal.SIGINT)
        return sum(map(int, re.findall(r"(\d+) +\|", histogram)))
