"""Containers whose C library is that of an older distribution, from conda-forge's sysroots."""

import shlex
import shutil

from harness import from_conda_forge


def sysroot(version):
    spec = f"sysroot_linux-64={version}"
    prefix = from_conda_forge("fetch-conda", f"glibc-{version}", "--no-deps", spec)
    return prefix / "x86_64-conda-linux-gnu" / "sysroot"


def link_flags(version):
    """For a fixture that is to run there."""
    root = sysroot(version)
    return f"-Wl,--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64", "-ldl"


class Container:
    """Has glibc and the `shared` folders, at the paths that they have here, and nothing else."""

    def __init__(self, version, folder, *shared):
        self.root = folder / "root"
        (self.root / "lib64").mkdir(parents=True)
        for library in (sysroot(version) / "lib64").glob("*.so.*"):
            shutil.copy(library, self.root / "lib64")
        (self.root / "tmp").mkdir()
        (self.root / "tmp").chmod(0o1777)
        # Unlike chroot, this leaves it the root of its mounts, as in a real container.
        script = f"""mount --bind "$0" "$0" && cd "$0"
            for folder in /proc /sys /dev {shlex.join(map(str, shared))}; do
                mkdir -p ".$folder" && mount --rbind "$folder" ".$folder"
            done
            mount --move . / && exec chroot . "$@" """
        self.prefix = ["unshare", "--mount", "bash", "-euc", script, self.root]
