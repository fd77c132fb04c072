"""The shims and the helper in a container with glibc 2.28, as RHEL 8 has."""

import os
import re
import subprocess
from pathlib import Path

import cuda_support
import harness
import pytest
from harness import BUILT, ROOT, Target, Tracer, build, trace_command, wait_until
from injected import await_load, injector
from old_glibc import Container, link_flags
from opencl_support import on_runtime, timed

VERSION = "2.28"


def assert_is_old(pid):
    libc = Path(f"/proc/{pid}/root/lib64/libc.so.6")
    assert f"release version {VERSION}".encode() in libc.read_bytes()
    assert " /lib64/libc.so.6" in Path(f"/proc/{pid}/maps").read_text()


@pytest.fixture(scope="module", name="opencl")
def loop_on_pocl(tmp_path_factory):
    """The command and its environment. conda-forge builds PoCL and its loader for this glibc."""
    cache = tmp_path_factory.mktemp("kernels")
    environment = on_runtime("pocl7", POCL_CACHE_DIR=str(cache))
    libraries = Path(environment["OCL_ICD_VENDORS"]).parent
    flags = [libraries / "libOpenCL.so.1", f"-Wl,-rpath,{libraries}", *link_flags(VERSION)]
    loop = build("opencl/plain_loop.c", *flags)
    # The container has no linker, so PoCL must find the kernel in its cache.
    subprocess.run([loop], env=environment, stdout=subprocess.DEVNULL, check=True)
    shared = [libraries.parent, cache, ROOT / "build"]
    return [*Container(VERSION, tmp_path_factory.mktemp("pocl"), *shared).prefix, loop], environment


def test_the_opencl_layer(opencl):
    command, environment = opencl
    assert timed(trace_command([], command, env=environment, input="").row("bump")) == (
        10,
        "device",
    )


def run_rounds(target):
    target.go()
    assert target.read_line()


def test_the_helper_and_then_an_injection(opencl, tmp_path):
    command, environment = opencl
    tool_environment = {**os.environ, "CACHE_DIRECTORY": str(tmp_path)}
    with Target(*command, env=environment) as target:
        assert_is_old(target.pid)
        with Tracer("-p", target.pid, env=tool_environment) as tracer:
            run_rounds(target)
            assert timed(tracer.stop().row("bump")) == (10, "runtime")
        with injector(target.pid, env=tool_environment) as tracer:
            run_rounds(target)
            await_load(tracer)
            run_rounds(target)
            row = tracer.stop().row("bump")
        assert row["count"] == 20 and timed(row)[0] >= 10 and timed(row)[1] == "device"
        target.finish()


@pytest.fixture(name="cuda")
def scenarios_on_doubles(tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "TOOL", cuda_support.tool_with_shim())
    flags = link_flags(VERSION)
    doubles = cuda_support.doubles(linking=flags)
    source = cuda_support.SOURCES / "scenarios.c"
    program = cuda_support.compile_c(
        doubles / "scenarios", source, doubles / "libcuda.so.1", *flags
    )
    return [*Container(VERSION, tmp_path, BUILT).prefix, program], cuda_support.environment(doubles)


def test_the_cupti_shim_from_the_start_and_injected(cuda):
    command, environment = cuda
    started = trace_command([], [*command, "work"], env=environment, input="")
    assert timed(started.row("early")) == (500, "device")
    with Target(*command, "steady", "pause", env=environment) as target:
        assert_is_old(target.pid)
        with injector(target.pid, "--prometheus", 0) as tracer:
            target.go()
            assert target.read_line() == "ready"
            times = re.compile(r'^kprof_device_commands_total.*"early".* [1-9]\d*$', re.M)
            wait_until(lambda: times.search(tracer.metrics()), "device times")
            device = tracer.stop().row("early")["device"]
        assert device["total_ns"] == 1000 * device["count"]
        target.finish()
