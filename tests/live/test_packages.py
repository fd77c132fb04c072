"""The tool as users get it: from the .deb, the archive and `make install`, with no checkout."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import AS_NOBODY, NOBODY, ROOT, TOOL, Report, Target, Tracer, build, make, run
from harness import wait_until
from old_glibc import Container
from opencl_support import on_runtime, program, runtime_double

VERSION = run("--version").stdout.split()[-1]
OVERVIEW = run("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
COMMANDS = [line.split()[0] for line in OVERVIEW.splitlines()]


def shell(script, *arguments, **options):
    command = ["bash", "-euc", script, "bash", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def options_of(command):
    options = set(re.findall(r"^  (?:-., |    )(--[\w-]+)", run(command, "--help").stdout, re.M))
    assert "--help" in options
    return options


def run_main_job(folder, tool, preparation=""):
    """In a mount namespace where the checkout is empty. A kernel's device time takes the layer."""
    job = shutil.copy(build("recordings/everything.c", "-lOpenCL"), folder)
    script = f"""mount -t tmpfs hidden "$1"
        {preparation}
        "$2" -f run_round --format json -o run.kprof -o run.html -- "$3" """
    command = 'unshare --mount bash -euc "$1" bash "${@:2}"'
    report = Report(json.loads(shell(command, script, ROOT, tool, job, cwd=folder)))
    assert report.row("run_round")["count"] == report.row("scale")["device"]["count"] == 20
    assert report.row("scale")["device"]["source"] == "device"
    assert "scale" in (folder / "run.html").read_text()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage") / "with space"
    make("install", f"DESTDIR={stage}", "PREFIX=/usr")
    return stage / "usr"


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    make("dist")
    shell('tar xf "$1"', ROOT / f"build/kprof-bpf-{VERSION}-linux-x86_64.tar.gz", cwd=folder)
    return (folder / f"kprof-bpf-{VERSION}").rename(folder / "moved")


def test_the_deb_installs_and_does_the_main_job(tmp_path):
    make("deb")
    shutil.copy(ROOT / f"build/kprof-bpf_{VERSION}_amd64.deb", tmp_path / "package.deb")
    # dpkg's changes go to overlays, which end with the namespace.
    install = """mkdir layers && mount -t tmpfs layers layers
        for folder in /usr /var; do
            mkdir -p layers$folder/{new,work}
            mount -t overlay -o lowerdir=$folder,upperdir=layers$folder/new \\
                -o workdir=layers$folder/work overlay $folder
        done
        dpkg --no-triggers --install package.deb >&2"""
    run_main_job(tmp_path, "/usr/bin/kprof-bpf", install)


def test_the_archive_does_the_main_job(unpacked, tmp_path):
    (tmp_path / "link").symlink_to(unpacked / "bin/kprof-bpf")
    run_main_job(tmp_path, tmp_path / "link")


def test_the_archive_runs_on_glibc_2_34_alone(unpacked, tmp_path):
    """The helper's sandbox and the server use what glibc has only from 2.36."""
    server = Container("2.34", tmp_path, unpacked)
    tool = [*server.prefix, unpacked / "bin/kprof-bpf"]
    loader = Path("/usr/lib/x86_64-linux-gnu/libOpenCL.so.1")
    double = shutil.copy(runtime_double(), server.root / "lib64")
    shutil.copy(loader, server.root / "lib64")
    shutil.copy(program("plain_loop"), server.root)
    environment = on_runtime(f"/lib64/{Path(double).name}")
    with Target(*server.prefix, "/plain_loop", env=environment) as target:
        arguments = ["-p", target.pid, "--prometheus", 0, "-o", "/run.kprof"]
        with Tracer(*arguments, tool=tool) as tracer:
            target.go()
            target.read_line()
            wait_until(lambda: '"bump"' in tracer.metrics(), "the kernel's name")
            assert tracer.stop().row("bump")["count"] == 10
    replay = shell('"$@" report --format json /run.kprof', *tool)
    assert Report(json.loads(replay)).row("bump")["count"] == 10


def test_a_clone_installs_and_does_the_main_job(tmp_path):
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    shell('git clone --quiet --depth 1 "$1" "$2"', ROOT.as_uri(), clone)
    make(f"-j{os.cpu_count()}", "install", f"PREFIX={prefix}", "CFLAGS=-O0", folder=clone)
    run_main_job(tmp_path, prefix / "bin/kprof-bpf", "mount -t tmpfs hidden clone")
    make("uninstall", f"PREFIX={prefix}", folder=clone)
    assert [path for path in prefix.rglob("*") if path.is_file()] == []


def test_the_installed_header_stands_alone(installed, tmp_path):
    source = '#include <kprof.h>\nint main(void) { KPROF_SCOPE("x"); }'
    shell('gcc -I"$1" -x c -o marked -', installed / "include", input=source, cwd=tmp_path)


def test_the_manual_page_has_every_option(installed):
    page = installed / "share/man/man1/kprof-bpf.1"
    text = shell('LC_ALL=C MANWIDTH=1000 man --warnings -l "$1" 2>&1', page)
    assert "warning:" not in text and VERSION in text
    sections = dict(re.findall(r"^   (\w+)\n((?:(?: {7}.*)?\n)+)", text, re.M))
    assert list(sections) == COMMANDS
    for command in COMMANDS:
        listed = set(re.findall(r"--[\w-]+", sections[command]))
        assert options_of(command) - listed <= {"--help", "--usage", "--version"}


def completions(*words, **options):
    script = """source "$1"; COMP_WORDS=("${@:2}"); COMP_CWORD=$(($# - 2))
        set +eu; _kprof_bpf; printf '%s\\n' "${COMPREPLY[@]}" """
    found = shell(script, ROOT / "tools/packaging/completion.bash", TOOL, *words, **options)
    return set(found.splitlines()) - {""}


def test_completion_offers_what_the_program_takes(tmp_path):
    assert completions("") == set(COMMANDS) >= {"record", "report", "diff"}
    for command in COMMANDS:
        assert completions(command, "--") == options_of(command)
    assert completions("--no-st") == {"--no-stacks"}
    assert f"1,{os.getpid()}" in completions("-p", "1,")
    assert completions("-d", "") == set()
    assert completions("--format", "=", "sv") == {"svg"}
    for name in ("a b.kprof", "other.txt"):
        (tmp_path / name).touch()
    assert completions("report", "", cwd=tmp_path) == {"a b.kprof"}


@pytest.mark.parametrize("option", ["--format", "--weight", "--by"])
def test_completion_offers_the_values_that_the_program_names(option):
    choices = run("report", option, "?").stderr.strip().split("choose from ")[1].split(", ")
    assert completions("report", option, "") == set(choices) - {"kprof"}


def unit_settings(path, name):
    return " ".join(re.findall(rf"^{name}=(.*)", path.read_text(), re.M))


@pytest.mark.parametrize(
    "unit, more", [("kprof-bpf", ""), ("kprof-bpf-admin", "SYS_ADMIN SYS_CHROOT")]
)
def test_a_unit_has_only_the_capabilities_that_the_manual_gives(installed, unit, more):
    path = installed / f"lib/systemd/system/{unit}.service"
    names = f"""BPF PERFMON SYS_PTRACE DAC_READ_SEARCH CHECKPOINT_RESTORE LEASE DAC_OVERRIDE
        SETUID SETGID KILL {more}"""
    granted = unit_settings(path, "CapabilityBoundingSet").split()
    assert set(granted) == {f"CAP_{name}" for name in names.split()}
    assert unit_settings(path, "NoNewPrivileges") == "yes"
    # A port without an address is served on loopback.
    assert re.search(r'--prometheus \d+"', unit_settings(path, "Environment"))


@pytest.mark.parametrize(
    "unit, options", [("kprof-bpf", []), ("kprof-bpf-admin", ["--perf-events"])]
)
def test_a_unit_s_capabilities_are_enough(installed, tmp_path_factory, unit, options):
    """For another user's program, whose kernel was made before the attach."""
    path = installed / f"lib/systemd/system/{unit}.service"
    assert unit_settings(path, "ExecStart").startswith("/usr/bin/kprof-bpf ")
    capabilities = unit_settings(path, "CapabilityBoundingSet").lower().split()
    allowed = ",".join(["-all", *(name.replace("cap_", "+") for name in capabilities)])
    confined = ["setpriv", "--no-new-privs", "--bounding-set", allowed]
    job = build("recordings/everything.c", "-lOpenCL")
    cache = {**os.environ, "CACHE_DIRECTORY": str(tmp_path_factory.mktemp("cache"))}
    with tempfile.TemporaryDirectory() as home:
        shutil.chown(home, NOBODY)
        nobody = {**AS_NOBODY, "env": {"HOME": home, "PATH": os.defpath}}
        with Target(shutil.copy(job, home), "wait", **nobody) as target:
            arguments = ["-p", target.pid, "-f", "run_round", *options]
            with Tracer(*arguments, prefix=confined, env=cache) as tracer:
                target.finish()
                report = tracer.wait()
    assert report.row("run_round")["count"] == report.row("scale")["count"] == 20
