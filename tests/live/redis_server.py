"""A private Redis on loopback, with its own statistics as the truth to compare with."""

import socket
import subprocess
import tempfile

from harness import PATIENCE, Child, wait_until


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class Redis(Child):
    """`with Redis() as redis:` gives a server that answers; `redis.pid` is the one to trace."""

    def __init__(self, program="redis-server"):
        self.folder = tempfile.TemporaryDirectory()
        self.port = free_port()
        self.address = ["-h", "127.0.0.1", "-p", str(self.port)]
        settings = ["--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        super().__init__([program, *settings], cwd=self.folder.name, stdout=subprocess.DEVNULL)
        wait_until(lambda: self.process.poll() is not None or self.ask("ping") == "PONG", "Redis")
        assert self.process.poll() is None, "Redis did not start"

    def ask(self, *words):
        command = ["redis-cli", *self.address, *map(str, words)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        return result.stdout.strip()

    def info(self, section):
        lines = self.ask("info", section).splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def calls(self, command):
        """How often the server says that it has run a command."""
        figures = self.info("commandstats").get(f"cmdstat_{command}", "calls=0")
        return int(figures.split(",")[0].removeprefix("calls="))

    def benchmark_command(self, *options):
        return ["redis-benchmark", *self.address, *map(str, options)]

    def benchmark(self, *options):
        """Runs redis-benchmark to its end, and returns the requests a second of each test."""
        command = self.benchmark_command("--csv", *options)
        output = subprocess.check_output(command, text=True, timeout=PATIENCE)
        rows = [line.replace('"', "").split(",") for line in output.splitlines()[1:]]
        return {row[0]: float(row[1]) for row in rows}
