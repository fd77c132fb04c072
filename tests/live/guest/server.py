"""The installed .deb under a real systemd, and on a hardened kernel: `make test-servers`."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import AS_NOBODY, PATIENCE, TOOL, Child, Target, public_copy, public_folder, run
from harness import scrape, wait_until
from opencl_support import on_runtime, program, runtime_double

LOOP = program("plain_loop")
DOUBLE = runtime_double()
HAS_UPROBE_MULTI = not Path("/proc/sys/kernel/osrelease").read_text().startswith("6.1.")
FITTING_UNIT = "kprof-bpf" if HAS_UPROBE_MULTI else "kprof-bpf-admin"
OPTIONS = Path("/etc/default/kprof-bpf")
PARANOIA = Path("/proc/sys/kernel/perf_event_paranoid")
LOCKDOWN = Path("/sys/kernel/security/lockdown")
NO_ADMIN = ["setpriv", "--bounding-set", "-sys_admin"]


def output_of(*command):
    return subprocess.check_output(command, text=True)


class Service(Child):
    """Runs the unit, and follows its journal."""

    def __init__(self, unit):
        self.unit = unit
        output_of("systemctl", "enable", "--now", unit)
        journal = ["timeout", PATIENCE, "journalctl", "--follow", "--output=cat", "--unit", unit]
        super().__init__(journal, stdout=subprocess.PIPE, text=True)

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        output_of("systemctl", "disable", "--now", self.unit)

    def wait_for(self, text):
        for line in self.process.stdout:
            print(line, end="")
            if text in line:
                return
            assert "Main process exited" not in line
        pytest.fail(f"the journal never had '{text}'")

    def stop(self):
        output_of("systemctl", "stop", self.unit)
        self.wait_for("Deactivated successfully")


@pytest.fixture(name="target")
def program_of_another_user():
    """Its kernel is from before the attach, so only the helper can tell the name."""
    with public_folder() as folder:
        environment = on_runtime(public_copy(DOUBLE, folder))
        with Target(public_copy(LOOP, folder), env=environment, **AS_NOBODY) as target:
            yield target


def run_rounds(target):
    target.go()
    assert target.read_line()


def test_the_unit_serves_the_kernels_of_a_running_program(target):
    assert shutil.which("kprof-bpf") == TOOL
    with Service(FITTING_UNIT) as service:
        service.wait_for("kprof-bpf: tracing")
        run_rounds(target)
        launches = re.compile(r'^kprof_calls_total\{.*"bump".*\} 10$', re.M)
        wait_until(lambda: launches.search(scrape(9464)), "the launches")
        service.stop()


def test_extra_the_other_unit(target):
    if HAS_UPROBE_MULTI:
        OPTIONS.write_text(f"KPROF_OPTIONS=-p {target.pid} --wall -o run.kprof -o run.html\n")
        with Service("kprof-bpf-admin") as service:
            service.wait_for("kprof-bpf: tracing")
            run_rounds(target)
            service.stop()
        OPTIONS.unlink()
        assert re.search(r"bump +10 ", run("report", "/var/lib/kprof-bpf/run.kprof").stdout)
    else:
        with Service("kprof-bpf") as service:
            service.wait_for("as the service kprof-bpf-admin")


def doctor(*prefix):
    """Each subject's verdict and text."""
    lines = subprocess.run([*prefix, TOOL, "doctor"], capture_output=True, text=True).stdout
    print(lines)
    rows = re.findall(r"^(ok|no|FAIL) +(.{16})  (.*)", lines, re.M)
    return {subject.strip(): (verdict, text) for verdict, subject, text in rows}


def test_debian_s_paranoia_is_named():
    assert PARANOIA.read_text() == "3\n"
    rows = doctor(*NO_ADMIN)
    assert rows["CPU sampling"][0] == "no"
    assert "perf_event_paranoid is 3" in rows["CPU sampling"][1]
    assert "need CAP_SYS_ADMIN" in rows["perf uprobes"][1]


def test_extra_both_fixes_for_the_paranoia_work():
    assert doctor()["CPU sampling"][0] == "ok"
    PARANOIA.write_text("2")
    rows = doctor(*NO_ADMIN)
    PARANOIA.write_text("3")
    assert rows["CPU sampling"][0] == "ok"


def test_too_few_descriptors_are_named():
    verdict, text = doctor("prlimit", "--nofile=24")["descriptors"]
    assert verdict == "FAIL" and "ulimit -n" in text


def test_extra_the_descriptors_that_are_asked_for_are_enough(target):
    command = ["prlimit", "--nofile=110", TOOL, "-p", str(target.pid), "--wall", "--no-gpu"]
    command += ["-f", "main", "-d", "1"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr


# A kernel never leaves lockdown, so these come late.


def test_extra_lockdown_for_integrity_allows_tracing():
    LOCKDOWN.write_text("integrity")
    assert run("doctor").returncode == 0


def test_lockdown_for_confidentiality_is_named(target):
    LOCKDOWN.write_text("confidentiality")
    verdict, text = doctor()["lockdown"]
    assert verdict == "FAIL" and "lockdown=integrity" in text
    result = run("-p", target.pid)
    assert (result.returncode, result.stderr) == (1, f"kprof-bpf: {text}\n")


def test_extra_removing_the_package_disables_its_units():
    output_of("systemctl", "enable", FITTING_UNIT)
    output_of("dpkg", "--remove", "kprof-bpf")
    assert not list(Path("/etc/systemd/system").rglob("kprof-bpf*"))
