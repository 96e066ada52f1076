"""RECO_HOME: the folder that holds an instance's secret, database, broker, uploads and artifacts."""

import fcntl
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def create(home: Path) -> None:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)


@contextmanager
def locked(home: Path) -> Iterator[None]:
    """Keeps processes that start together from setting the folder up twice."""
    with (home / "setup.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def secret_key(home: Path) -> str:
    path = home / "secret_key"
    if not path.exists():
        with locked(home):
            if not path.exists():
                draft = path.with_suffix(".new")
                draft.touch(mode=0o600)
                draft.write_text(secrets.token_urlsafe(50))
                draft.rename(path)
    return path.read_text()
