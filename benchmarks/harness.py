"""A throw-away Reco for a benchmark to drive through its command line."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import psycopg2


class Run(NamedTuple):
    seconds: float
    megabytes: float  # Peak resident memory.
    output: str


def python(*words: object) -> Run:
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen([sys.executable, *map(str, words)], stdout=output) as process:
            while process.poll() is None:  # A child's own count of its peak would start from its parent's.
                status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()
                peak = int(status[0]) if status else peak
                time.sleep(0.02)
        seconds = time.perf_counter() - started
        if process.returncode:
            sys.exit(f"Failed: {words}")
        output.seek(0)
        return Run(seconds, peak / 1024, output.read())


def reco(*words: object) -> Run:
    return python("-m", "reco", *words)


@contextmanager
def _own_database(server: str) -> Iterator[None]:
    name = f"reco_benchmark_{os.getpid()}"
    with closing(psycopg2.connect(server)) as connection:
        connection.autocommit = True
        connection.cursor().execute(f"CREATE DATABASE {name}")
        os.environ["DATABASE_URL"] = f"{server.rpartition('/')[0]}/{name}"
        try:
            yield
        finally:
            os.environ["DATABASE_URL"] = server
            connection.cursor().execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder that holds RECO_HOME. With DATABASE_URL set, also a database of its own on that server."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["RECO_HOME"] = str(folder / "home")
        if server := os.environ.get("DATABASE_URL"):
            stack.enter_context(_own_database(server))
        yield folder
