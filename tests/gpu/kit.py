"""Checks kprof-bpf on this machine's GPU, and writes one file of results.

It needs only Python's own library. The exit status is 0 if every check passed, 1 if one failed,
and 3 if none failed but some could not run.
"""

import argparse
import collections
import ctypes
import fnmatch
import functools
import json
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import checks
from checks import Program, Tool
from processes import CannotRun, CheckRun, Failed, read_if_there

HERE = Path(__file__).resolve().parent
HOME = HERE.parent
NVCC = shutil.which("nvcc", path=f"{os.environ.get('PATH', '')}:/usr/local/cuda/bin") or "nvcc"
INJECT = ["--inject"]
FACTS = f"""
uname -a; id; grep -E '^(Cap|Seccomp|NoNewPrivs)' /proc/self/status; grep PRETTY /etc/os-release
ldd --version | head -n 1; nproc; grep . /proc/sys/kernel/yama/ptrace_scope /etc/OpenCL/vendors/*
env | grep -E '^(LD_|CUDA_|NVIDIA_|NVTX_|OCL_|OPENCL_)'
/sbin/ldconfig -p | grep -iE 'cuda|cupti|opencl'; {NVCC} --version; nvidia-smi
"""


def can_load(library):
    try:
        return bool(ctypes.CDLL(library))
    except OSError:
        return False


def opencl_environment():
    """A GPU container often has NVIDIA's runtime, but no loader or no file that names it."""
    environment = {}
    if not can_load("libOpenCL.so.1"):
        folders = [str(HERE / "loader"), os.environ.get("LD_LIBRARY_PATH")]
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    is_named = "OCL_ICD_VENDORS" in os.environ or any(Path("/etc/OpenCL/vendors").glob("*.icd"))
    if not is_named:
        environment["OCL_ICD_VENDORS"] = environment["OCL_ICD_FILENAMES"] = "libnvidia-opencl.so.1"
    return environment


def describe_machine(run, tool):
    """Where the C library is too old, as in Ubuntu 20.04, a copy of the tool brings its own."""
    if run.start("the tool", [tool.path, "--version"]).wait():
        tool.path = HOME / "bin" / "kprof-bpf-own-libc"
        run.start("the tool", [tool.path, "--version"]).finish()
    run.start("facts", ["sh", "-c", FACTS]).wait()


def build_and_run(run, program):
    command = [NVCC, "-O2", "-cudart", "static", "-o", *program.command, HERE / "runtime_loop.cu"]
    if all(run.start("nvcc", command + flags).wait() for flags in (["-arch=native"], [])):
        raise CannotRun(f"nvcc failed: {run.processes[-1].last_line()}")
    checks.alone(run, program, ["work", "graph"])


def plan(tool, python, folder):
    """(name, program or None, function of a CheckRun). The simplest are first, as time may end."""
    driver = Program("driver", [HERE / "driver_loop"])
    runtime = Program("runtime", [folder / "runtime_loop"])
    torch = Program("torch", [python, "-B", HERE / "torch_loop.py"])
    opencl = Program("opencl", [HERE / "opencl_loop"], opencl_environment())
    every = [driver, runtime, torch, opencl]
    start = functools.partial(checks.start, tool=tool, order="work")
    attach = functools.partial(checks.attach, tool=tool, order="work")
    around_a_profile = {"before": "profile", "afterwards": "profile"}
    ways = [
        ("alone", [driver, opencl], checks.alone, {"orders": ["burst", "work"]}),
        ("alone", [runtime], build_and_run, {}),
        ("alone", [torch], checks.alone, {"orders": ["profile"]}),
        ("start", every, start, {}),
        ("attach", every, attach, {"attaches": [[]]}),
        ("inject", every, attach, {"attaches": [INJECT]}),
        ("service", every, attach, {"attaches": [[], []], "is_service": True}),
        ("second-attach", [driver, torch, opencl], attach, {"attaches": [INJECT, INJECT, []]}),
        ("graph", [driver, runtime, torch], start, {"order": "graph"}),
        ("graph-inject", [driver, torch], attach, {"order": "graph", "attaches": [INJECT]}),
        ("profiler-beside", [torch], start, {"order": "profile"}),
        ("profiler-after", [torch], attach, {"attaches": [INJECT], "afterwards": "profile"}),
        ("profiler-before", [torch], attach, {"attaches": [INJECT], **around_a_profile}),
        ("burst", [driver, opencl], start, {"order": "burst"}),
    ]
    yield "machine", None, functools.partial(describe_machine, tool=tool)
    yield "doctor", None, functools.partial(checks.doctor, tool=tool)
    for way, programs, check, settings in ways:
        for program in programs:
            yield f"{program.name}/{way}", program, functools.partial(
                check, program=program, **settings
            )


def chosen(everything, globs):
    """With the checks that they depend on."""
    wanted = [one for one in everything if any(fnmatch.fnmatch(one[0], glob) for glob in globs)]
    needed = {
        "machine",
        "doctor",
        *(f"{program.name}/alone" for _, program, _ in wanted if program),
    }
    return [one for one in everything if one in wanted or one[0] in needed] if wanted else []


def figures_in_brief(rounds):
    ratios = [f"{one['time_ratio']:.3f}" for one in rounds if one.get("time_ratio")]
    costs = [one["own"]["ns_per_launch"] for one in rounds if "ns_per_launch" in one["own"]]
    if ratios:
        return f"kernel time {', '.join(ratios)} of the program's own"
    return f"{costs[0]} ns a launch" if costs else ""


def attempt(name, program, check, run):
    """The verdict, and its reason."""
    try:
        if program and program.alone is None and not name.endswith("/alone"):
            raise CannotRun(f"see {program.name}/alone")
        if time.monotonic() + 1 > run.deadline:
            raise CannotRun("the kit's time was up")
        check(run)
    except Failed as failure:
        return "fail", str(failure)
    except CannotRun as lack:
        return "not run", str(lack)
    except Exception:  # the other checks are still worth their time on the GPU
        return "fail", f"a fault in the kit: {traceback.format_exc()}"
    return "pass", figures_in_brief(run.rounds)


def run_check(name, program, check, folder, seconds):
    began = time.monotonic()
    run = CheckRun(HOME, Path(tempfile.mkdtemp(dir=folder)), seconds)
    try:
        verdict, reason = attempt(name, program, check, run)
    finally:
        processes = run.end()
    about = (program and program.alone) or {}
    return {
        "name": name,
        "verdict": verdict,
        "reason": reason,
        "hardware": about.get("hardware"),
        "device": about.get("device"),
        "seconds": round(time.monotonic() - began, 1),
        "rounds": run.rounds,
        "processes": processes,
    }


def line_of(result):
    stand_in = f" ({result['hardware']})" if result["hardware"] not in (None, "gpu") else ""
    verdict = result["verdict"].upper() + stand_in
    return (
        f"{verdict:<22} {result['name']:<22} {result['seconds']:>5} s  {result['reason']}".strip()
    )


def conclusion(results, planned):
    verdicts = collections.Counter(result["verdict"] for result in results)
    on_gpu = sum(one["verdict"] == "pass" and one["hardware"] == "gpu" for one in results)
    rest = planned - verdicts["pass"] - verdicts["fail"]
    return (
        f"Of {planned} checks, {verdicts['pass']} passed ({on_gpu} of them on a GPU), "
        f"{verdicts['fail']} failed and {rest} did not run."
    )


def save(path, results, planned):
    """After each check, so that a machine that is taken away still leaves what was learned."""
    everything = {
        "conclusion": conclusion(results, planned),
        "summary": [line_of(result) for result in results],
        "source": read_if_there(HERE / "source").strip(),
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "python": sys.version,
        "checks": results,
    }
    path.write_text(json.dumps(everything, indent=1) + "\n")


def parse_options():
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    add = parser.add_argument
    add("globs", nargs="*", default=["*"], metavar="GLOB", help="only these, such as 'torch/*'")
    add("-o", type=Path, default=Path("gpu-kit-results.json"), metavar="FILE", dest="output")
    add("--python", default=sys.executable, help="one that has PyTorch (default: this one)")
    add("--limit", type=float, default=75, metavar="SECONDS", help="for each check (default 75)")
    add("--total", type=float, default=480, metavar="SECONDS", help="for all (default 480)")
    add("--list", action="store_true", help="name the checks, and run none")
    return parser, parser.parse_args()


def run_all(folder):
    parser, options = parse_options()
    tool = Tool(HOME / "bin" / "kprof-bpf", HOME / "lib" / "kprof-bpf")
    python = os.path.abspath(shutil.which(options.python) or options.python)
    planned = chosen(list(plan(tool, python, folder)), options.globs)
    if not planned:
        parser.error("no check has such a name; --list names them")
    if options.list:
        return print("\n".join(name for name, _, _ in planned))
    try:
        save(options.output, [], len(planned))
    except OSError as error:
        parser.error(f"cannot write {options.output}: {error.strerror}")
    end = time.monotonic() + options.total
    results = []
    for check in planned:
        results.append(run_check(*check, folder, min(options.limit, end - time.monotonic())))
        print(line_of(results[-1]), flush=True)
        save(options.output, results, len(planned))
    print(f"\n{conclusion(results, len(planned))} The evidence is in {options.output}.")
    verdicts = {result["verdict"] for result in results}
    return 1 if "fail" in verdicts else 3 if "not run" in verdicts else 0


def main():
    # Under sudo the tool would start programs as another user than the kit does.
    os.environ.pop("SUDO_UID", None)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    with tempfile.TemporaryDirectory(prefix="gpu-kit-") as folder:
        return run_all(Path(folder))


sys.exit(main())
