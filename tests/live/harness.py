"""What the live tests share: building fixtures, starting targets and running the tool."""

import contextlib
import hashlib
import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
BUILT = ROOT / "build" / "fixtures"
TOOL = os.environ.get("KPROF_BPF", str(ROOT / "build" / "kprof-bpf"))
PYTHON = "/usr/bin/python3"
# Long enough for an emulated machine. No test measures speed with it.
PATIENCE = 180
# In an emulated machine each look is slow, and takes the only CPU from what it waits for.
POLL_S = 0.1 if "KPROF_GUEST" in os.environ else 0.01
SYSTEM_POCL = "/etc/OpenCL/vendors/pocl.icd"
NOBODY = 65534
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
COMPILERS = {".c": "gcc", ".cpp": "g++", ".S": "gcc", ".rs": "rustc", ".go": "go"}


def build(source, *flags, compiler=None, name=None):
    """Compiles tests/fixtures/SOURCE once for each set of flags, and returns the program's path."""
    path = FIXTURES / source
    compiler = compiler or COMPILERS[path.suffix]
    flags = [str(flag) for flag in flags]
    headers = sorted([*path.parent.glob("*.h"), *FIXTURES.glob("*.h"), *ROOT.glob("include/*.h")])
    sources = [path, *(Path(flag) for flag in flags if flag.endswith(".c"))]
    inputs = repr((compiler, flags)).encode() + b"".join(f.read_bytes() for f in sources + headers)
    program = BUILT / hashlib.sha256(inputs).hexdigest()[:12] / (name or path.stem)
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".go":
            command = [compiler, "build", *flags, "-o", program, path]
        elif path.suffix == ".rs":
            command = [compiler, "-O", *flags, "-o", program, path]
        else:
            includes = [f"-I{ROOT / 'include'}", f"-I{FIXTURES}", "-D_GNU_SOURCE"]
            command = [
                compiler,
                "-O2",
                "-pthread",
                *includes,
                "-o",
                program,
                path,
                *flags,
            ]
        subprocess.run(command, check=True)
    return program


def from_conda_forge(script, *arguments):
    """The folder that tools/SCRIPT fetches. Without micromamba, only CI fails the test."""
    if not shutil.which("micromamba") and not os.environ.get("CI"):
        pytest.skip("it needs packages from conda-forge; put micromamba on PATH")
    return Path(subprocess.check_output([ROOT / "tools" / script, *arguments], text=True).strip())


def conda_python(version):
    """`version` ends in t for a free-threaded build."""
    number = version.removesuffix("t")
    build_name = f"=*_cp{version.replace('.', '')}" if version != number else ""
    spec = f"python={number}{'.*' if build_name else ''}{build_name}"
    return from_conda_forge("fetch-conda", f"python-{version}", spec) / "bin" / "python"


def make(*arguments, folder=ROOT, timeout=10 * PATIENCE):
    """Returns what it printed."""
    command = ["make", "-s", *arguments]
    return subprocess.check_output(command, cwd=folder, text=True, timeout=timeout)


@contextlib.contextmanager
def public_folder(mode=0o755):
    """Unlike tmp_path, it is within other users' reach."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, mode)
        yield Path(folder)


def public_copy(program, folder):
    """Every user may run the copy, whatever umask the program was built under."""
    copy = Path(shutil.copy(program, folder))
    copy.chmod(0o755)
    return copy


def run(*arguments, **options):
    """Runs the tool to its end."""
    options = {"capture_output": True, "text": True, "timeout": PATIENCE, **options}
    return subprocess.run([TOOL, *map(str, arguments)], **options)


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(POLL_S)


def scrape(port):
    """The metrics on that port of the loopback."""
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as server:
        server.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        return server.makefile().read()


def state(pid):
    """T if job control has stopped the process, t if it has stopped for its ptracer."""
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def only_child(pid):
    (child,) = children_of(pid)
    return child


class Report(dict):
    """The JSON report."""

    def rows(self, name):
        return [row for row in self["operations"] if row["name"] == name]

    def row(self, name):
        rows = self.rows(name)
        names = [row["name"] for row in self["operations"]]
        assert len(rows) == 1, f"{name} among {names}; warnings: {self['warnings']}"
        return rows[0]

    def count(self, name):
        return sum(row["count"] for row in self.rows(name))

    def of_kind(self, kind):
        return [row for row in self["operations"] if row["kind"] == kind]

    def command_lines(self):
        """What a started command printed, without the tool's own lines."""
        return [line for line in self.log.splitlines() if not line.startswith("kprof-bpf:")]

    def warns(self, text):
        return any(text in warning for warning in self["warnings"])


def trace_command(options, command, status=0, **run_options):
    """Runs `kprof-bpf OPTIONS -- COMMAND`. The report's `log` is what both printed."""
    result = run("--format", "json", *options, "--", *command, **run_options)
    assert result.returncode == status, result.stderr
    report = Report(json.loads(result.stdout))
    report.log = result.stderr
    return report


class Child:
    """A process that is gone by the end of its `with` block."""

    def __init__(self, command, **options):
        self.process = subprocess.Popen([str(word) for word in command], **options)
        self.pid = self.process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def exit_status(self):
        """Popen.wait alone, given a timeout, looks only every 50 ms."""
        if self.process.poll() is None:
            with open(os.pidfd_open(self.pid), "rb", buffering=0) as ending:
                select.select([ending], [], [], PATIENCE)
        return self.process.wait(POLL_S)

    def suspend(self):
        self.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: state(self.pid) == "T", "the process to stop")

    @contextlib.contextmanager
    def suspended(self):
        self.suspend()
        yield
        self.process.send_signal(signal.SIGCONT)


class Target(Child):
    """A program that prints "ready", then waits for a line before it works (see fixture.h)."""

    def __init__(self, *command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        super().__init__(command, **pipes, **options)
        assert self.read_line() == "ready"

    def read_line(self):
        return self.process.stdout.readline().strip()

    def go(self):
        self.process.stdin.write("\n")
        self.process.stdin.flush()

    def finish(self):
        """Lets it run to its end, which must be a success, and returns what it printed."""
        self.process.stdin.close()
        self.process.stdin = None
        output = self.process.stdout.read()
        assert self.exit_status() == 0, output
        return output


class Tracer(Child):
    """The tool in the background; the constructor returns once its probes are live."""

    def __init__(self, *arguments, prefix=(), tool=(), **options):
        self.folder = tempfile.TemporaryDirectory()
        self.output = Path(self.folder.name) / "report.json"
        self.errors = Path(self.folder.name) / "log"
        with self.output.open("w") as stdout, self.errors.open("w") as stderr:
            command = [*prefix, *(tool or [TOOL]), "--format", "json", *arguments]
            super().__init__(command, stdout=stdout, stderr=stderr, **options)
        wait_until(lambda: self.is_tracing() or self.process.poll() is not None, "the attach")
        assert self.is_tracing(), self.log()

    def log(self):
        return self.errors.read_text()

    def is_tracing(self):
        return "kprof-bpf: tracing" in self.log()

    def metrics(self):
        """With --prometheus 0."""
        return scrape(int(re.search(r"127\.0\.0\.1:(\d+)/metrics", self.log())[1]))

    def wait_for(self, text):
        wait_until(lambda: text in self.log(), f"the tool to say '{text}'")

    def wait(self):
        assert self.exit_status() == 0, self.log()
        report = Report(json.loads(self.output.read_text()))
        report.log = self.log()
        return report

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.wait()


def trace_attached(options, command, **target_options):
    """Attaches to COMMAND once it is ready. The report's `printed` is the target's output."""
    with Target(*command, **target_options) as target, Tracer("-p", target.pid, *options) as tracer:
        printed = target.finish()
        report = tracer.wait()
    report.printed = printed
    return report
