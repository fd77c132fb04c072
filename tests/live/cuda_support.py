"""NVIDIA's headers and libraries from conda-forge, and the test doubles built with them."""

import functools
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import harness

SOURCES = harness.FIXTURES / "cuda"
BUILT = harness.BUILT / "cuda"
PER_THREAD = "-DCUDA_API_PER_THREAD_DEFAULT_STREAM"
CUDA_12_2 = "-DDRIVER_VERSION=12020"
# The kernels of the scenario "long_names", and their launches.
LONG_NAMES = {f"conv<T{'0' * 1599}, {number}>": number for number in (1, 2)}


@functools.cache
def home():
    return harness.from_conda_forge("fetch-cuda")


def real_driver():
    return home().parents[1] / "cuda-compat"


def compile_c(output, *arguments):
    output.parent.mkdir(parents=True, exist_ok=True)
    includes = ["-isystem", home() / "include", "-I", harness.FIXTURES]
    flags = ["-O2", "-Wall", "-Werror", "-D_GNU_SOURCE", "-pthread", "-fPIC", *includes]
    subprocess.run(["gcc", *flags, "-o", output, *arguments], check=True)
    return output


@functools.cache
def stream_objects():
    source = SOURCES / "stream_double.c"
    legacy = compile_c(BUILT / "legacy.o", "-c", source)
    return legacy, compile_c(BUILT / "per_thread.o", "-c", source, PER_THREAD)


@functools.cache
def callback_names():
    """A folder with the list of names that the double of CUPTI includes."""
    header = (home() / "include" / "cupti_driver_cbid.h").read_text()
    names = re.findall(r"CUPTI_DRIVER_TRACE_CBID_(cu\w+)", header)
    (BUILT / "callback_names.h").write_text("".join(f"CALLBACK({name})\n" for name in names))
    return BUILT


def cupti_double(library, driver, *flags):
    flags = ["-shared", f"-Wl,-soname,{library.name},-Bsymbolic", "-I", callback_names(), *flags]
    return compile_c(library, SOURCES / "cupti_double.c", driver, *flags)


@functools.cache
def doubles(*flags, linking=()):
    """A folder with the test doubles of libcuda and libcupti. CUDA_12_2 adds its own CUPTI."""
    folder = BUILT / "".join(["relinked" if linking else "doubles", *flags])
    sources = [SOURCES / "driver_double.c", *stream_objects()]
    driver = folder / "libcuda.so.1"
    compile_c(driver, "-shared", "-Wl,-soname,libcuda.so.1", *sources, *flags, *linking)
    cupti_double(folder / "libcupti.so.13", driver, *linking)
    if CUDA_12_2 in flags:
        cupti_double(folder / "libcupti.so.12", driver, "-DVERSION=20")
    return folder


@functools.cache
def scenarios(*flags):
    program = BUILT / "".join(["scenarios", *flags]) / "scenarios"
    return compile_c(program, SOURCES / "scenarios.c", doubles() / "libcuda.so.1", *flags)


@functools.cache
def profiler(*flags, name="libtorch_cpu.so"):
    """The shim knows PyTorch's by the name of its file."""
    library = BUILT / "".join(["profiler", *flags]) / name
    cupti = [] if "-DBY_DLSYM" in flags else [doubles() / "libcupti.so.13"]
    return compile_c(library, "-shared", SOURCES / "profiler_double.c", *cupti, *flags)


@functools.cache
def old_shim():
    sources = [SOURCES / "old_shim_double.c", doubles() / "libcupti.so.13"]
    return compile_c(BUILT / "old_shim.so", "-shared", "-I", harness.ROOT / "include", *sources)


@functools.cache
def tool_with_shim():
    """A copy of the tool beside a CUPTI shim, which a build without the toolkit leaves out."""
    shim = BUILT / "tool" / "libkprof-cupti.so"
    harness.make(f"CUDA_HOME={home()}", f"CUPTI_SHIM={shim}", shim)
    return Path(shutil.copy(harness.ROOT / "build" / "kprof-bpf", shim.parent))


def shim_variables():
    shim = str(tool_with_shim().with_name("libkprof-cupti.so"))
    return {"CUDA_INJECTION64_PATH": shim, "NVTX_INJECTION64_PATH": shim}


def environment(libraries=None, **variables):
    return {**os.environ, "LD_LIBRARY_PATH": str(libraries or doubles()), **variables}


def lines_until_ready(target):
    lines = []
    for line in target.process.stdout:
        if line.strip() == "ready":
            return lines
        lines.append(line.strip())
    raise AssertionError(f"the target ended with {target.process.wait()} after {lines}")


def attach(scenario_names, options=(), flags=(), reads_late=False, **environment_options):
    """The target outlives the tool, as a service does: some things are read from it later."""
    command = [scenarios(*flags), *scenario_names.split(), "pause"]
    with harness.Target(*command, env=environment(**environment_options)) as target:
        with harness.Tracer("-p", target.pid, *options) as tracer:
            if reads_late:
                tracer.suspend()
            target.go()
            printed = lines_until_ready(target)
            tracer.process.send_signal(signal.SIGCONT)
            report = tracer.stop()
        target.finish()
    report.printed = printed
    return report
