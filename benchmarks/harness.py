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
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {words}")
    return Run(time.perf_counter() - started, usage.ru_maxrss / 1024, output)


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
