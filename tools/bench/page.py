"""The HTML page of a long run: its size, the time until it can be used, and the tool's cost."""

import sys
import time
from importlib import import_module
from pathlib import Path

from common import FOLDER, ROOT, Kprof, Program, calls_in, running, workload
from launch_cost import BASIC, LOOP

CALLS = 10_000_000
BATCH = 100_000
OPENINGS = 3
# From the start of loading until the timeline has been drawn, zoomed and drawn again.
USE = """
const done = arguments[0];
const drawn = () => new Promise((go) => requestAnimationFrame(() => setTimeout(go)));
drawn().then(() => (timeline.zoom(0.5), drawn())).then(() => done(performance.now()));
"""


def seconds_until_usable(page: Path) -> float:
    sys.path.append(str(ROOT / "tests" / "live"))
    with import_module("browser").Browser() as browser:
        times = []
        for _ in range(OPENINGS):
            browser.open(page)
            times.append(float(browser.execute_async_script(USE)) / 1000)
    return max(times)


def trace(program: Program, calls: int, *options: object) -> str:
    tool = Kprof(program.pid, *options)
    before = tool.cpu_seconds()
    for _ in range(calls // BATCH):
        program.ask(f"{BATCH} 0")
    time.sleep(1)
    seconds, megabytes = tool.cpu_seconds() - before, tool.megabytes()
    report = tool.report()
    calls, lost = calls_in(report), report["lost"]["events"] + report["lost"]["device_times"]
    return (
        f"{calls:,} calls, {lost:,} lost, {seconds * 1e9 / calls:.0f} ns each, {megabytes:.0f} MB"
    )


def measure(name: str, program: Program, *options: object) -> None:
    page = FOLDER / "page.html"
    print(f"{name} without a page: {trace(program, CALLS // 10, *options)}")
    print(f"{name} with a page: {trace(program, CALLS, *options, '-o', page)}")
    print(
        f"The page has {page.stat().st_size / 1e6:.1f} MB, and is usable after "
        f"{seconds_until_usable(page):.2f} s (the slowest of {OPENINGS})"
    )


def run() -> None:
    with workload("push_leaf", depth=20) as program:
        options = "-f", "push_leaf", "--no-gpu", "--wall", "--max-overhead", 0
        measure("Functions", program, *options)
    layer = {**BASIC, "OPENCL_LAYERS": str(ROOT / "build" / "libkprof-opencl.so")}
    with running(LOOP, environment=layer) as program:
        measure("Launches", program)
