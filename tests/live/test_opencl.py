"""OpenCL by attach: nothing of ours is in the target."""

import json
import os
import re
import shutil

import pytest
from harness import ROOT, Target, Tracer, build, make, public_folder, trace_attached, trace_command
from helper_support import NO_NAMESPACES
from opencl_support import SAXPY, on_runtime, program, runtime_double, timed

# Bytes of one call in every_call.c.
TRANSFERS = {
    ("clEnqueueWriteBuffer", "h2d"): 1000,
    ("clEnqueueReadBuffer", "d2h"): 2000,
    ("clEnqueueCopyBuffer", "d2d"): 3000,
    ("clEnqueueFillBuffer", "d2d"): 4000,
    ("clEnqueueWriteBufferRect", "h2d"): 10 * 7 * 3,
    ("clEnqueueReadBufferRect", "d2h"): 10 * 7 * 3,
    ("clEnqueueCopyBufferRect", "d2d"): 10 * 7 * 3,
    ("clEnqueueWriteImage", "h2d"): 8 * 5 * 16,
    ("clEnqueueCopyImage", "d2d"): 8 * 5 * 16,
    ("clEnqueueFillImage", "d2d"): 8 * 5 * 16,
    ("clEnqueueCopyImageToBuffer", "d2d"): 8 * 5 * 16,
    ("clEnqueueCopyBufferToImage", "d2d"): 8 * 5 * 4,
    ("clEnqueueReadImage", "d2h"): 8 * 5 * 4,
    ("clEnqueueSVMMemFill", "d2d"): 8192,
    ("clEnqueueSVMMemcpy", "h2d"): 100,
    ("clEnqueueSVMMemcpy", "d2h"): 200,
    ("clEnqueueSVMMemcpy", "d2d"): 300,
}


def transfers(report):
    rows = report.of_kind("transfer")
    return {(row["name"], row["direction"]): row for row in rows}


@pytest.mark.parametrize(
    "runtime, devices", [("pocl3", "pthread"), ("pocl3", "basic"), ("pocl7", "cpu")]
)
def test_every_kind_of_call(runtime, devices):
    environment = on_runtime(runtime, POCL_DEVICES=devices)
    report = trace_attached([], [program("every_call"), 5], env=environment)
    rows = transfers(report)
    assert {key: row["bytes"] for key, row in rows.items()} == {
        key: 5 * size for key, size in TRANSFERS.items()
    }
    for row in rows.values():
        assert (row["count"] - row["errors"], timed(row)) == (5, (5, "runtime")), row["name"]
    assert (report.row("bump")["count"], timed(report.row("bump"))) == (10, (10, "runtime"))
    assert (report.row("wipe")["kind"], report.row("wipe")["count"]) == ("kernel", 5)
    for name in "clEnqueueMapBuffer", "clEnqueueUnmapMemObject":
        assert (report.row(name)["count"], report.row(name)["gbps"]) == (1, None)
    assert report.row("clFinish")["count"] == 11
    assert report.row("clEnqueueReadBuffer")["errors"] == 1
    assert report.row("clCreateBuffer")["errors"] == 1
    assert report.warns("clEnqueueReadBuffer failed with CL_INVALID_VALUE")
    image = 32 * 16 * 4
    assert report["memory"]["device"] == {
        "allocations": 6,
        "allocated_bytes": image + 5 * 8192,
        "live_bytes": image,
        "peak_bytes": image + 8192,
        "partial": False,
    }


def test_shapes_and_formulas():
    options = ["--flops", "wipe=items*i32(arg1)", "--read-bytes", "bump=4*items"]
    report = trace_attached(options, [program("every_call"), 5], env=on_runtime())
    wipe = report.row("wipe")
    assert wipe["flops"] == 5 * 64 * 7
    assert wipe["gflops"] == pytest.approx(wipe["flops"] / wipe["device"]["total_ns"], rel=1e-3)
    assert report.row("bump")["read_bytes"] == 10 * 4 * 64

    options = ["--by", "shape", "--flops", "bump=arg1"]
    report = trace_attached(options, [program("every_call"), 5], env=on_runtime())
    shapes = {row["shape"]: (row["count"], row["flops"]) for row in report.rows("bump")}
    assert shapes == {"16x4/8x2": (5, None), "64": (5, 15)}
    assert report.warns("a formula for bump reads a value that is not known")


def test_a_full_ring_keeps_counts_and_bytes_by_name():
    rounds = 600
    with Target(program("every_call"), rounds, env=on_runtime()) as target:
        with Tracer("-p", target.pid, "--buffer", 1) as tracer:
            with tracer.suspended():
                target.finish()
            report = tracer.wait()
    assert report["lost"]["events"] > 0
    assert (report.row("bump")["count"], report.row("wipe")["count"]) == (2 * rounds, rounds)
    for name in {name for name, _ in TRANSFERS}:
        size = sum(size for (each, _), size in TRANSFERS.items() if each == name)
        assert sum(row["bytes"] for row in report.rows(name)) == rounds * size, name


def test_pyopencl_with_its_own_events():
    report = trace_attached([], [*SAXPY, "events"], env=on_runtime())
    truth = json.loads(report.printed)
    for name in "saxpy", "churn":
        row = report.row(name)
        assert (row["count"], timed(row)) == (truth["rounds"], (truth["rounds"], "device"))
        assert row["device"]["total_ns"] == truth[name]
    assert report.row("clEnqueueWriteBuffer")["bytes"] == truth["rounds"] * truth["size"]
    assert report.row("clEnqueueReadBuffer")["bytes"] == truth["size"]


def test_pyopencl_without_profiling():
    report = trace_attached([], [*SAXPY, "plain"], env=on_runtime(POCL_MAX_PTHREAD_COUNT="1"))
    truth = json.loads(report.printed)
    assert timed(report.row("churn")) == (truth["rounds"], "runtime")
    busy_ns = sum(row["device"]["total_ns"] for row in report["operations"] if row["device"])
    assert 0.85 * truth["wall_ns"] < busy_ns <= truth["wall_ns"]


def test_threads_that_read_their_events_on_an_unordered_queue():
    report = trace_attached([], [program("threads")], env=on_runtime())
    launches, total_ns = map(int, report.printed.split()[1::2])
    assert timed(report.row("bump")) == (launches, "device")
    assert report.row("bump")["device"]["total_ns"] == total_ns


def test_clpeak_bandwidth():
    """A driver that is loaded after the attach races its probes, so clpeak waits with it loaded."""
    wait = build("opencl/wait_with_driver.c", "-shared", "-fPIC", "-lOpenCL")
    command = ["clpeak", "--transfer-bandwidth", "--use-event-timer"]
    report = trace_attached([], command, env=on_runtime(POCL_MEMORY_LIMIT="1", LD_PRELOAD=wait))
    assert not report.warns("missed")
    for name in "WriteBuffer", "ReadBuffer":
        rates = re.findall(rf"enqueue{name}(?: non-blocking)? +: ([\d.]+)", report.printed)
        expected = len(rates) / sum(1 / float(rate) for rate in rates)
        row = report.row(f"clEnqueue{name}")
        # clpeak leaves out its first write, which also faults the buffer in.
        assert row["gbps_after_first"] == pytest.approx(expected, rel=0.1)
        assert row["device"]["count"] == row["count"]
        assert row["gbps"] == pytest.approx(row["bytes"] / row["device"]["total_ns"])
    assert report.row("clEnqueueMapBuffer")["count"] > 0
    assert report.row("clEnqueueMapBuffer")["gbps"] is None


def trace_loop(command, environment, cache, prefix=(), **options):
    """Stops before the target does, so that its memory can still be read."""
    with Target(*command, env=environment, **options) as target:
        ours = {**os.environ, "CACHE_DIRECTORY": str(cache)}
        with Tracer("-p", target.pid, prefix=prefix, env=ours) as tracer:
            target.go()
            wall_ns = int(target.read_line())
            return tracer.stop(), wall_ns


@pytest.mark.parametrize("linking", ["loader", "direct"])
def test_a_runtime_that_hides_its_device_gives_only_bounds(linking, tmp_path):
    double = runtime_double()
    loop = program("plain_loop") if linking == "loader" else build("opencl/plain_loop.c", double)
    report, wall_ns = trace_loop([loop], on_runtime(double), tmp_path)
    assert len(list(tmp_path.iterdir())) == 1
    for name in "bump", "clEnqueueWriteBuffer", "clEnqueueReadBuffer":
        row = report.row(name)
        assert (row["count"], row["device"], row["gbps"]) == (10, None, None)
    # The double moves 1 GB/s, and each wait covers an upload and a download.
    for direction in "h2d", "d2h":
        rate = report["bandwidth"][direction]
        assert (rate["bytes"], rate["gbps"]) == (20_000_000, None)
        assert 20_000_000 / wall_ns <= rate["at_least_gbps"] <= 0.5


def test_a_blocking_call_proves_nothing_else_on_an_unordered_queue(tmp_path):
    report, _ = trace_loop([program("plain_loop"), 1], on_runtime(runtime_double()), tmp_path)
    assert report["bandwidth"]["h2d"]["at_least_gbps"] is None
    assert report["bandwidth"]["d2h"]["at_least_gbps"] > 0


@pytest.mark.parametrize(
    "flag, reason",
    [("-DNAMELESS", "names could not be located"), ("-DCRASH", "did not work in an unprivileged")],
)
def test_a_kernel_without_a_name_shows_its_handle_and_why(flag, reason, tmp_path):
    report, _ = trace_loop([program("plain_loop")], on_runtime(runtime_double(flag)), tmp_path)
    (kernel,) = report.of_kind("kernel")
    assert re.fullmatch("kernel 0x[0-9a-f]+", kernel["name"]) and kernel["count"] == 10
    assert report.warns(reason)


def test_a_started_program_needs_no_layout():
    environment = on_runtime(runtime_double("-DNAMELESS"))
    report = trace_command(["--no-shim"], [program("plain_loop")], env=environment)
    assert (report.row("bump")["count"], report.row("clBuildProgram")["count"]) == (10, 1)


def test_names_from_a_runtime_that_only_a_container_has(tmp_path):
    inside = tmp_path / "inside"
    inside.mkdir()
    script = f'mount -t tmpfs none {inside} && cp {runtime_double()} {inside} && exec "$0"'
    command = ["unshare", "--mount", "sh", "-c", script, program("plain_loop")]
    report, _ = trace_loop(command, on_runtime(inside / "libdouble.so"), tmp_path / "cache")
    assert report.row("bump")["count"] == 10
    assert list(inside.iterdir()) == []


def test_without_namespaces_the_helper_loads_only_this_systems_libraries(tmp_path):
    double = runtime_double()
    hide = f'mount -t tmpfs none {tmp_path} && cp {double} {tmp_path} && exec "$0"'
    command = ["unshare", "--mount", "sh", "-c", hide, program("plain_loop")]
    report, _ = trace_loop(command, on_runtime(double), tmp_path / "cache", NO_NAMESPACES)
    assert report.row("bump")["count"] == 10
    report, _ = trace_loop(
        command, on_runtime(tmp_path / double.name), tmp_path / "new", NO_NAMESPACES
    )
    assert report.warns("could not enter the target's container")


def test_names_in_another_users_process(tmp_path):
    with public_folder(0o700) as folder:
        os.chown(folder, 4321, 4321)
        double, loop = (shutil.copy(f, folder) for f in (runtime_double(), program("plain_loop")))
        user = {"user": 4321, "group": 4321, "extra_groups": []}
        report, _ = trace_loop([loop], on_runtime(double), tmp_path, **user)
    assert report.row("bump")["count"] == 10


def test_names_from_a_runtime_whose_file_was_deleted(tmp_path):
    copy = tmp_path / "libdouble.so"
    copy.write_bytes(runtime_double().read_bytes())
    with Target(program("plain_loop"), env=on_runtime(copy)) as target:
        copy.unlink()
        with Tracer("-p", target.pid, env={"CACHE_DIRECTORY": str(tmp_path)}) as tracer:
            target.go()
            target.read_line()
            assert tracer.stop().row("bump")["count"] == 10


def test_make_demo():
    assert re.search(r"idle .*load_sensors", " ".join(make("demo").split()))
    folder = ROOT / "build" / "demo"
    assert re.search(r"heat \[device\];.*solve;.*diffuse \d+", (folder / "heat.folded").read_text())
    assert json.loads((folder / "heat.trace.json").read_text())
    assert "diffuse" in (folder / "heat.html").read_text()


def test_bounds_follow_their_transfers_into_rows_by_shape():
    environment = on_runtime(runtime_double())
    report = trace_attached(["--by", "shape"], [program("plain_loop")], env=environment)
    row = report.row("clEnqueueReadBuffer")
    assert (row["count"], row["shape"]) == (10, "2.00 MB")
    assert row["at_least_gbps"] > 0


def test_markers_nest_with_gpu_calls_in_the_tree_and_the_stacks(tmp_path):
    path = tmp_path / "run.folded"
    report = trace_attached(["-o", path], [program("marked")], env=on_runtime())
    nodes = {node["name"]: node for node in report["call_tree"]}
    assert {name: (node["depth"], node["count"]) for name, node in nodes.items()} == {
        "step": (0, 5),
        "clEnqueueWriteBuffer": (1, 5),
        "compute": (1, 5),
        "bump": (2, 10),
        "clFinish": (2, 5),
    }
    inside = nodes["bump"]["total_ns"] + nodes["clFinish"]["total_ns"]
    assert nodes["compute"]["self_ns"] == nodes["compute"]["total_ns"] - inside
    device_ns = report.row("bump")["device"]["total_ns"]
    assert nodes["bump"]["device_ns"] == device_ns
    line = r"^marked \[device\];.*;main;step;compute;(?:.*;)?bump (\d+)$"
    assert sum(map(int, re.findall(line, path.read_text(), re.MULTILINE))) == device_ns
