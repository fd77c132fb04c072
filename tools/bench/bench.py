#!/usr/bin/python3
"""Runs the benchmark, or the named parts of it. It needs root and an idle machine."""

import os
import platform
import re
import sys
from pathlib import Path

import debug_info
import gate
import launch_cost
import long_runs
import overhead
import page
import per_call
import pytorch
import unstepped
import wall
import whole_runs

PARTS = {
    "calls": per_call.run,
    "shim": launch_cost.run,
    "launches": whole_runs.launches,
    "reader": whole_runs.reader,
    "start": whole_runs.start,
    "memory": whole_runs.memory,
    "dwarf": debug_info.run,
    "recordings": whole_runs.recordings,
    "page": page.run,
    "budget": overhead.budget,
    "estimate": overhead.estimate,
    "request": overhead.request,
    "wall": wall.run,
    "pytorch": pytorch.run,
    "misspelt": overhead.misspelt,
    "gate": gate.run,
    "churn": whole_runs.churn,
}
ON_REQUEST = {
    "soak": whole_runs.soak,
    "only-slow": long_runs.only_slow,
    "rotation": long_runs.rotation,
    "unstepped": unstepped.run,
}


def main() -> None:
    parts = {**PARTS, **ON_REQUEST}
    if os.geteuid() != 0 or not set(sys.argv[1:]) <= parts.keys():
        sys.exit(f"usage: sudo make bench [PARTS='{' '.join(parts)}']")
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{len(processor)} x {processor[0]}, Linux {platform.release()}")
    for name in sys.argv[1:] or PARTS:
        print(flush=True)
        parts[name]()


main()
