"""What the OpenCL tests share."""

import os
import subprocess
from pathlib import Path

from harness import FIXTURES, PYTHON, ROOT, build

LAYER = ROOT / "build" / "libkprof-opencl.so"
SAXPY = [PYTHON, FIXTURES / "opencl" / "saxpy.py"]
SYSTEM_POCL = "/etc/OpenCL/vendors/pocl.icd"


def program(name):
    return build(f"opencl/{name}.c", "-lOpenCL")


def on_runtime(runtime="pocl3", **variables):
    """The environment of a program that is to find only that runtime."""
    vendor = SYSTEM_POCL if runtime == "pocl3" else runtime
    if runtime == "pocl7":
        fetch = [ROOT / "tools" / "fetch-conda", "pocl7", "pocl-cpu=7"]
        prefix = Path(subprocess.check_output(fetch, text=True).strip())
        vendor = prefix / "lib" / "libpocl.so"
        variables["PATH"] = f"{os.environ['PATH']}:{prefix / 'bin'}"
    return {**os.environ, "OCL_ICD_VENDORS": str(vendor), **variables}


def timed(row):
    """How many of the row's commands have a device time, and from which source."""
    return (row["device"]["count"], row["device"]["source"]) if row["device"] else None
