"""`make test-gpu`: CUDA on a real device, by attach, by start, and as a service with the shim."""

import json
import os
import subprocess
import time
from pathlib import Path

import harness
import pytest

HERE = Path(__file__).parent
TORCH = [os.environ.get("TORCH_PYTHON", "python3"), HERE / "torch_loop.py"]
SHIM = Path(harness.TOOL).with_name("libkprof-cupti.so")
MODES = pytest.mark.parametrize("mode", ["attach", "start", "service"])


def own_figures(printed):
    return json.loads(next(line for line in printed.splitlines() if line.startswith("{")))


def trace(mode, command):
    """The report, and what the program says of itself."""
    assert mode == "attach" or SHIM.exists(), "the CUPTI shim was not built; set CUDA_HOME"
    if mode == "start":
        report = harness.trace_command([], command, input="")
        return report, own_figures(report.log)
    shim = {"CUDA_INJECTION64_PATH": SHIM, "NVTX_INJECTION64_PATH": SHIM}
    environment = {**os.environ, **(shim if mode == "service" else {})}
    with harness.Target(*command, env=environment) as target:
        with harness.Tracer("-p", target.pid) as tracer:
            time.sleep(3)  # for the shim to notice the tool and start CUPTI
            target.go()
            printed = "\n".join(iter(target.read_line, "ready"))
            target.finish()
            return tracer.wait(), own_figures(printed)


def check_kernels(report, mode, launches, kernel_ns):
    kernels = [row for row in report["operations"] if row["kind"] == "kernel"]
    assert sum(row["count"] for row in kernels) == launches
    assert not any(row["name"].startswith(("kernel 0x", "_Z")) for row in kernels)
    if mode == "attach":
        assert all(row["device"] is None for row in kernels)
    else:
        assert all(row["device"]["count"] == row["count"] for row in kernels)
        total_ns = sum(row["device"]["total_ns"] for row in kernels)
        assert total_ns == pytest.approx(kernel_ns, rel=0.02)


@pytest.fixture(name="saxpy", scope="module")
def build_saxpy(tmp_path_factory):
    program = tmp_path_factory.mktemp("gpu") / "saxpy"
    flags = ["-O2", "-cudart", "static", "-I", harness.FIXTURES]
    subprocess.run(["nvcc", *flags, "-o", program, HERE / "saxpy.cu"], check=True)
    return program


@pytest.fixture(name="profiled", scope="module")
def count_with_pytorchs_profiler():
    return own_figures(subprocess.check_output([*TORCH, "--profile"], input="", text=True))


@MODES
def test_a_program_with_a_static_runtime(saxpy, mode):
    report, own = trace(mode, [saxpy, 50])
    check_kernels(report, mode, own["launches"], own["kernel_ns"])
    assert report.row("saxpy")["count"] == own["launches"]
    for direction in ("h2d", "d2h", "d2d"):
        rate = report["bandwidth"][direction]
        assert rate["bytes"] == own["bytes"]
        assert rate["at_least_gbps" if mode == "attach" else "gbps"] > 0


@MODES
def test_a_pytorch_loop(profiled, mode):
    """A started program's warm-up step is traced too; it adds half a percent to the time."""
    report, own = trace(mode, TORCH)
    launches = profiled["launches"] + (profiled["warm_up"] if mode == "start" else 0)
    check_kernels(report, mode, launches, own["kernel_ns"])
    assert len(report.rows("loop")) == (mode != "attach")
