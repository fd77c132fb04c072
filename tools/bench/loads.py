"""Programs that work flat out, and say how much they have done in each second."""

import re
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from signal import SIGINT, SIGTERM

from common import FOLDER, Program, running

STEADY = FOLDER / "steady"
SOCKET = FOLDER / "redis.sock"
FOREVER = 100_000
PYTHON_LOOP = """
import json, sys, time
for _ in range(int(sys.argv[1])):
    rounds, end = 0, time.monotonic() + 1
    while time.monotonic() < end:
        rounds += bool(json.loads(json.dumps({str(n): [n, n / 3] for n in range(20)})))
    print(rounds, flush=True)
"""


@dataclass
class Load:
    pids: list[int]
    next_second: Callable[[], float]


def cpu_seconds(pids: list[int]) -> float:
    files = [file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def by_counter(count: Callable[[], int]) -> Callable[[], float]:
    def next_second() -> float:
        before, began = count(), time.monotonic()
        time.sleep(1)
        return (count() - before) / (time.monotonic() - began)

    return next_second


def children_of(pid: int) -> list[int]:
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


@contextmanager
def printing(*command: object) -> Iterator[Load]:
    with running(*command, FOREVER, ready="") as program:
        yield Load([program.pid], lambda: float(program.read_until("\n")))


@contextmanager
def postgres(*pace: object) -> Iterator[Load]:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    nobody = [
        "setpriv",
        "--reuid=nobody",
        "--regid=nogroup",
        "--clear-groups",
        "env",
        "-C",
        "/",
    ]
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, "nobody")
        setup = [
            *nobody,
            str(programs / "initdb"),
            "-U",
            "bench",
            "-A",
            "trust",
            folder,
        ]
        subprocess.run(setup, check=True, capture_output=True)
        options = ["-D", folder, "-k", folder, "-c", "listen_addresses="]
        client = [str(programs / "pgbench"), "-h", folder, "-U", "bench", "postgres"]
        with running(*nobody, programs / "postgres", *options, ready="ready to accept") as server:
            subprocess.run([*client, "-i", "-s", "2"], check=True, capture_output=True)
            load = ["-S", "-c", 4, "-P", 1, "-T", FOREVER, *pace]
            with running(*client, *load, ready="progress") as bench:
                yield Load(
                    children_of(server.pid),
                    lambda: float(bench.read_until("progress").split()[3]),
                )
            server.finish(SIGINT)


@contextmanager
def redis_server() -> Iterator[Program]:
    server = shutil.copy(shutil.which("redis-server") or "redis-server", FOLDER)
    options = ["--port", 0, "--unixsocket", SOCKET, "--save", ""]
    with running(server, *options, ready="ready to accept") as program:
        yield program


@contextmanager
def redis(pipeline: int = 32) -> Iterator[Load]:
    def commands() -> int:
        stats = subprocess.check_output(["redis-cli", "-s", SOCKET, "info", "stats"], text=True)
        return int(stats.split("total_commands_processed:")[1].split()[0])

    options = [
        "-s",
        SOCKET,
        "-t",
        "set",
        "-P",
        pipeline,
        "-r",
        10_000,
        "-n",
        2_000_000_000,
        "--csv",
    ]
    with redis_server() as server, running("redis-benchmark", *options, ready=""):
        yield Load([server.pid], by_counter(commands))


@contextmanager
def nginx() -> Iterator[Load]:
    """One process, which serves a small file."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    paths = " ".join(
        f"{kind}_temp_path {FOLDER};" for kind in "client_body proxy fastcgi uwsgi scgi".split()
    )
    (FOLDER / "index.html").write_text("hello\n" * 100)
    (FOLDER / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {FOLDER}/nginx.pid; error_log stderr notice;"
        f"events {{}} http {{ access_log off; {paths} server {{ listen {address}; root {FOLDER};"
        "location /status { stub_status; } } }"
    )

    def requests() -> int:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{address}/status") as answer:
            return int(re.findall(rb"\d+", answer.read())[3])

    program = shutil.copy("/usr/sbin/nginx", FOLDER)
    with running(program, "-e", "stderr", "-c", FOLDER / "nginx.conf", ready="OS:") as server:
        with running("wrk", "-t", 1, "-c", 8, "-d", FOREVER, f"http://{address}/", ready=""):
            yield Load([server.pid], by_counter(requests))
        server.finish(SIGTERM)
