#!/usr/bin/python3
"""Runs tests or a command under QEMU on Debian's kernels, with no root, disk or network.

    tools/guest.py 6.1 6.12 --tests tests/live/test_hazards.py
    tools/guest.py 6.1 --with build/a.out --run 'build/kprof-bpf -f main -- build/a.out'

The guest holds the tool, busybox, Python and the named files, all at the paths that they have
here. It has no compiler: a test module that runs there calls harness.build as it is imported.
With --system, it boots that Debian under its systemd instead, and the tool is the installed one.
"""

import argparse
import contextlib
import functools
import importlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
LIVE = ROOT / "tests" / "live"
PYTHON = Path("/usr/bin/python3")
PYTEST_MODULES = "pytest _pytest pluggy iniconfig packaging attr py".split()
# The C library loads it by name to cancel a thread or take a backtrace.
UNWINDER = Path("/usr/lib/x86_64-linux-gnu/libgcc_s.so.1")
KERNEL_OPTIONS = [
    "console=ttyS0 loglevel=3 panic=-1 mitigations=off cryptomgr.notests systemd.show_status=error",
    # A busy host stalls the guest, whose checks on its own timing would then fail.
    "no_timer_check nowatchdog rcupdate.rcu_cpu_stall_suppress=1",
]
# With ERMS, Linux and glibc copy and clear memory by `rep movsb`, which QEMU runs byte by byte.
CPU = "max,-erms"
TIME_LIMIT_S = 1500
# QEMU has room for no more. Linux 6.1 can be told to reckon with more; 6.12 cannot.
EMULATED_CPUS_MAX = 255
VERDICT = "guest status: "
# Kernels that Debian 12 does not have, and the suite that does.
SUITES = {"7.3": "trixie-backports"}

BUSYBOX_START = """#!/bin/busybox sh
/bin/busybox mkdir -p /proc /sys /dev /tmp /run /root /busybox
/bin/busybox --install -s /busybox
export PATH=/usr/bin:/usr/sbin:/busybox
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tracefs tracefs /sys/kernel/tracing
mount -t cgroup2 cgroup2 /sys/fs/cgroup
chmod 1777 /tmp
ip link set lo up
"""
SYSTEMD_START = """#!/bin/bash
exec >/dev/ttyS0 2>&1
export KPROF_BPF=/usr/bin/kprof-bpf
"""
# The first two would hide or empty /tmp, where the checkout may be. The others only take time.
MASKED_UNITS = """tmp.mount systemd-tmpfiles-setup.service systemd-firstboot.service
    ldconfig.service systemd-journal-catalog-update.service systemd-sysusers.service
    systemd-modules-load.service modprobe@.service proc-sys-fs-binfmt_misc.automount
    sys-kernel-debug.mount dev-hugepages.mount dev-mqueue.mount""".split()
JOB = """export HOME=/root LANG=C.UTF-8 KPROF_GUEST=1
set -o pipefail
cd {root}
sh -c {command} </dev/null 2>&1 | cat
status=$?
dmesg | grep -E 'BUG:|Oops|WARNING:.*(bpf|uprobe)' && status=99
echo "{verdict}$status"
poweroff -ff
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def apt_options(suite: str, folder: Path) -> list[str]:
    """Lets apt read another suite of the system's own mirror, and leave its state alone."""
    mirror = output_of(ROOT / "tools" / "debian-mirror").strip()
    (folder / "lists" / "partial").mkdir(parents=True)
    (folder / "sources.list").write_text(f"deb {mirror} {suite} main\n")
    settings = {
        "Dir::State::Lists": folder / "lists",
        "Dir::Cache": folder,
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Acquire::Languages": "none",
    }
    options = [f"-o{name}={value}" for name, value in settings.items()]
    output_of("apt-get", *options, "--error-on=any", "update")
    return options


def kernel_image(series: str) -> Path:
    """The newest build of the series, unpacked once into the cache and never installed."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "kprof-bpf"
    image = cache / "kernels" / f"vmlinuz-{series}"
    if image.exists():
        return image
    image.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=image.parent) as folder:
        options = apt_options(SUITES[series], Path(folder)) if series in SUITES else []
        build = rf"{re.escape(series)}\.[^-]*(-[0-9]+)?-cloud-amd64"
        pattern = f"^linux-(image-{build}-unsigned|binary-unsigned-{build})$"
        found = output_of("apt-cache", *options, "search", "-n", pattern)
        names = sorted(re.findall(r"^\S+", found, re.M), key=lambda name: "binary" not in name)
        if not names:
            sys.exit(f"guest: apt knows no Linux {series} cloud image; run apt-get update")
        newest = max(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
        subprocess.run(["apt-get", *options, "-qq", "download", newest], cwd=folder, check=True)
        unpack = "dpkg-deb --fsys-tarfile ./*.deb | tar -x --wildcards '*/vmlinuz*'"
        subprocess.run(unpack, shell=True, cwd=folder, check=True)
        kernels = [path for path in Path(folder).rglob("vmlinuz*") if not path.is_symlink()]
        kernels[0].rename(image)
    return image


def build_fixtures(pytest_arguments: list[str]) -> list[Path]:
    """Collects the tests here, and notes what that builds."""
    sys.path.insert(0, str(LIVE))
    harness: Any = importlib.import_module("harness")
    build = harness.build
    programs: list[Path] = []

    def build_and_note(*arguments: Any, **options: Any) -> Path:
        programs.append(build(*arguments, **options))
        return programs[-1]

    harness.build = build_and_note
    with contextlib.redirect_stdout(io.StringIO()) as log:
        status = importlib.import_module("pytest").main(["--collect-only", *pytest_arguments])
    if status:
        sys.exit(log.getvalue())
    return programs


def python_files() -> list[Path]:
    library = Path(sysconfig.get_path("stdlib"))
    unneeded = ("config-", "test", "idlelib", "lib2to3", "pydoc_data", "ensurepip")
    packages = Path("/usr/lib/python3/dist-packages")
    return [
        PYTHON,
        *(path for path in library.iterdir() if not path.name.startswith(unneeded)),
        *(path for name in PYTEST_MODULES for path in packages.glob(name)),
        *packages.glob("py.py"),
    ]


def files_under(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield from (file for file in [path, *path.rglob("*")] if file.is_file())


def libraries_of(files: Iterable[Path]) -> set[Path]:
    programs = [file for file in files if os.access(file, os.X_OK) or file.suffix == ".so"]
    listed = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {Path(path) for path in re.findall(r"(/\S+) \(0x", listed)}


def copy_into(tree: Path, files: Iterable[Path]) -> None:
    for file in files:
        copy = tree / file.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)


def write_script(path: Path, text: str) -> None:
    path.write_text(text)
    path.chmod(0o755)


def lay_out_for_busybox(tree: Path, paths: list[Path], job: str) -> None:
    for name in ["bin", "sbin", "lib", "lib64"]:
        (tree / "usr" / name).mkdir(parents=True)
        (tree / name).symlink_to(f"usr/{name}")
    built = [path for path in (ROOT / "build").iterdir() if path.is_file()]
    files = set(files_under([*paths, *built, Path("/bin/busybox"), UNWINDER]))
    copy_into(tree, files | libraries_of(files))
    if not (tree / "bin/sh").exists():
        (tree / "bin/sh").symlink_to("busybox")
    write_script(tree / "init", BUSYBOX_START + job)


def lay_out_for_systemd(tree: Path, paths: list[Path], job: str) -> None:
    units = tree / "etc/systemd/system"
    units.mkdir(parents=True)
    (tree / "tmp").mkdir()
    (tree / "tmp").chmod(0o1777)
    (tree / ROOT.relative_to("/")).mkdir(parents=True)
    copy_into(tree, files_under(paths))
    (tree / "init").symlink_to("sbin/init")
    write_script(tree / "job", SYSTEMD_START + job)
    (units / "job.service").write_text("[Service]\nExecStart=/job\n")
    (units / "default.target").write_text("[Unit]\nWants=job.service\nAllowIsolate=yes\n")
    for name in MASKED_UNITS:
        (units / name).symlink_to("/dev/null")


def make_initramfs(folder: Path, system: Path | None, paths: list[Path], command: str) -> Path:
    tree = folder / "tree"
    job = JOB.format(root=shlex.quote(str(ROOT)), command=shlex.quote(command), verdict=VERDICT)
    (lay_out_for_systemd if system else lay_out_for_busybox)(tree, paths, job)
    # The kernel unpacks one archive over the other.
    with (folder / "initramfs").open("wb") as archives:
        for layer in filter(None, [system, tree]):
            pack = f"find . | cpio --quiet -o -H newc {'-R 0:0' if layer == tree else ''}"
            subprocess.run(pack, shell=True, cwd=layer, stdout=archives, check=True)
    return folder / "initramfs"


def cpu_counts(text: str) -> tuple[int, int]:
    online, _, possible = text.partition(",")
    return int(online), int(possible or online)


def boot(series: str, image: Path, niceness: int, initramfs: Path, cpus: tuple[int, int]) -> bool:
    online, possible = cpus
    machine = f"-accel tcg -cpu {CPU} -m 2G -nic none -nodefaults -display none -no-reboot"
    command = ["nice", f"-n{niceness}", "timeout", "--foreground", str(TIME_LIMIT_S)]
    command += ["qemu-system-x86_64", *machine.split()]
    command += ["-serial", "stdio", "-kernel", str(image), "-initrd", str(initramfs)]
    command += ["-smp", f"cpus={online},maxcpus={min(possible, EMULATED_CPUS_MAX)}"]
    command += ["-append", " ".join([*KERNEL_OPTIONS, f"possible_cpus={possible}"])]
    has_passed = False
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as qemu:
        for line in qemu.stdout or []:
            text = line.decode(errors="replace").rstrip()
            print(f"[{series}] {text}", flush=True)
            has_passed |= text.endswith(VERDICT + "0")
    return has_passed


def deselection(omission: str) -> str:
    """All guests share one command, so each decides for itself."""
    series, test = omission.split("=", 1)
    return f" $(case $(uname -r) in {series}[.+-]*) echo --deselect={test};; esac)"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("series", nargs="+", help="6.1, 6.12, 7.3")
    parser.add_argument("--with", dest="paths", action="append", default=[], metavar="PATH")
    parser.add_argument("--cpus", type=cpu_counts, default="1", metavar="ONLINE[,POSSIBLE]")
    parser.add_argument("--omit", action="append", default=[], metavar="SERIES=TEST")
    parser.add_argument("--system", type=Path, metavar="FOLDER", help="from tools/debian-system")
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("--run", metavar="COMMAND")
    job.add_argument("--tests", nargs=argparse.REMAINDER, help="arguments for pytest")
    options = parser.parse_args()

    paths = [Path(path).absolute() for path in options.paths]
    command = options.run
    if options.tests:
        arguments = ["-p", "no:cacheprovider", "--color=no", *options.tests]
        paths += [*build_fixtures(arguments), *([] if options.system else python_files())]
        paths += [LIVE, ROOT / "tests" / "fixtures", ROOT / "include"]
        command = shlex.join([str(PYTHON), "-m", "pytest", *arguments])
        command += "".join(map(deselection, options.omit))
    images = [kernel_image(series) for series in options.series]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        initramfs = make_initramfs(Path(folder), options.system, paths, command)
        boot_one = functools.partial(boot, initramfs=initramfs, cpus=options.cpus)
        # Two guests with less to do then share a core, and the longest has its own.
        shortened = {omission.split("=")[0] for omission in options.omit}
        nicenesses = [3 if series in shortened else 0 for series in options.series]
        results = list(pool.map(boot_one, options.series, images, nicenesses))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
