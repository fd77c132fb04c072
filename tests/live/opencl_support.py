"""What the OpenCL tests share."""

import os

from harness import FIXTURES, PYTHON, ROOT, build, from_conda_forge

LAYER = ROOT / "build" / "libkprof-opencl.so"
SAXPY = [PYTHON, FIXTURES / "opencl" / "saxpy.py"]
SYSTEM_POCL = "/etc/OpenCL/vendors/pocl.icd"


def program(name):
    return build(f"opencl/{name}.c", "-lOpenCL")


def on_runtime(runtime="pocl3", **variables):
    """The environment of a program that is to find only that runtime."""
    vendor = SYSTEM_POCL if runtime == "pocl3" else runtime
    if runtime == "pocl7":
        prefix = from_conda_forge("fetch-conda", "pocl7", "pocl-cpu=7")
        vendor = prefix / "lib" / "libpocl.so"
        variables["PATH"] = f"{os.environ['PATH']}:{prefix / 'bin'}"
    return {**os.environ, "OCL_ICD_VENDORS": str(vendor), **variables}


def timed(row):
    """How many of the row's commands have a device time, and from which source."""
    return (row["device"]["count"], row["device"]["source"]) if row["device"] else None
