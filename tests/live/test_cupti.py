"""The CUPTI shim, end to end against test doubles of libcuda and libcupti."""

import json
import subprocess
from pathlib import Path

import cuda_kit
import harness
import pytest

# What the scene "work" runs: each row's commands and their nanoseconds on the double's device.
WORK = {
    "early": (500, 1_000_000),
    "cuMemcpyHtoDAsync": (1, 1_000_000),
    "cuMemsetD32Async": (1, 1000),
    "cuMemcpyPeerAsync": (1, 2000),
    "cuMemcpyDtoH": (1, 500_000),
    "in_graph": (2, 8000),
    "memcpy": (1, 1000),
}


@pytest.fixture(autouse=True)
def use_tool_with_shim(monkeypatch):
    monkeypatch.setattr(harness, "TOOL", cuda_kit.tool_with_shim())


def start(scene_names, options=(), **variables):
    command = [cuda_kit.scenes(), *scene_names.split()]
    return harness.trace_command(options, command, env=cuda_kit.environment(**variables), input="")


def device_times(report):
    rows = [row for row in report["operations"] if row["device"]]
    assert all(row["device"]["source"] == "device" for row in rows)
    return {row["name"]: (row["device"]["count"], row["device"]["total_ns"]) for row in rows}


def service(scene_names):
    environment = cuda_kit.environment(**cuda_kit.shim_variables())
    return harness.Target(cuda_kit.scenes(), *scene_names.split(), env=environment)


def test_a_started_program_loses_no_time_and_counts_each_command_once(tmp_path):
    report = start("work", ["-o", tmp_path / "run.trace.json"])
    assert device_times(report) == WORK
    assert report.row("early")["count"] == 500
    assert report.row("cuMemcpyHtoDAsync")["gbps"] == pytest.approx(8)
    assert report["bandwidth"]["h2d"]["bytes"] == 8_008_000
    assert report["warnings"] == []

    events = json.loads((tmp_path / "run.trace.json").read_text())["traceEvents"]
    tracks = " ".join(event["args"]["name"] for event in events if event["name"] == "thread_name")
    assert all(f"stream {number} of GPU 0" in tracks for number in (7, 8, 9))
    assert "Test Double GPU" in json.dumps(events)


def test_a_batch_of_copies_is_timed_by_its_parts():
    row = start("batches").row("cuMemcpyBatchAsync")
    assert (row["count"], row["bytes"], row["device"]["total_ns"]) == (1, 4800, 600)
    assert row["gbps"] == pytest.approx(8)


def test_a_command_that_outlasts_the_program_gets_no_time():
    report = start("work endless_kernel")
    assert device_times(report) == WORK
    assert report.row("endless")["count"] == 1


@pytest.mark.parametrize("ending", ["destroy_and_vanish", "fork_and_exit"])
def test_other_endings_lose_and_repeat_nothing(ending):
    assert device_times(start(f"work {ending}")) == WORK


def test_a_service_loads_cupti_only_once_a_tool_listens_and_gives_it_back():
    with service("work pause await_recording work pause await_idle hold_cupti") as target:
        target.go()
        assert target.read_line() == "ready"
        maps = Path(f"/proc/{target.pid}/maps").read_text()
        assert "libkprof-cupti" in maps and "libcupti" not in maps
        with harness.Tracer("-p", target.pid) as tracer:
            target.go()
            assert target.read_line() == "ready"
            tracer.stop()
        assert target.finish() == "subscribed 0\n"


def test_a_service_can_be_attached_to_twice():
    with service("await_recording pause await_idle pause await_recording work") as target:
        with harness.Tracer("-p", target.pid) as tracer:
            target.go()
            assert target.read_line() == "ready"
            tracer.stop()
        target.go()
        assert target.read_line() == "ready"
        with harness.Tracer("-p", target.pid) as tracer:
            target.finish()
            assert device_times(tracer.wait()) == WORK


def test_the_shim_names_kernels_that_an_old_driver_cannot():
    options = {"libraries": cuda_kit.doubles("-DOLD_DRIVER"), **cuda_kit.shim_variables()}
    report = cuda_kit.attach("await_recording early_launches", **options)
    assert [report.row(name)["count"] for name in ("early", "early_kernel")] == [1, 1]
    assert not report.warns("handle")


def test_another_subscriber_keeps_cupti():
    report = start("work", HOLD_CUPTI="1")
    assert "subscribed 0" in report.log
    assert report.warns("another tool holds CUPTI")
    assert device_times(report) == {}
    assert report.row("early")["count"] == 500


def test_another_injection_library_stays(tmp_path):
    other = tmp_path / "other.c"
    other.write_text("int InitializeInjection(void) { return 1; }")
    library = cuda_kit.compile_c(tmp_path / "other.so", "-shared", other)
    report = start("work", CUDA_INJECTION64_PATH=str(library))
    assert "CUDA_INJECTION64_PATH already names" in report.log
    assert device_times(report) == {}


def test_nvtx_ranges_become_markers_around_launches(tmp_path):
    report = start("ranges", ["-o", tmp_path / "run.folded"])
    names = ["step", "größe € 😀", "registered"]
    for name in names:
        row = report.row(name)
        assert (row["kind"], row["count"], row["unfinished"]) == ("marker", 1, 0)
        assert row["host"]["total_ns"] >= 2_000_000
    stacks = [line.split(";") for line in (tmp_path / "run.folded").read_text().splitlines()]
    launches = [stack for stack in stacks if stack[-1].startswith("early ")]
    assert launches and all([f for f in stack if f in names] == names for stack in launches)

    command = [cuda_kit.scenes(), "ranges"]
    alone = subprocess.check_output(command, env=cuda_kit.environment(), input="", text=True)
    assert cuda_kit.printed_lines(report) == alone.splitlines()


def test_ranges_that_cross_are_pointed_out():
    assert start("crossed_ranges").warns("overlap without nesting")
