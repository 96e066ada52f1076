"""A whole instance as a folder that either database can be restored from.

backup.json       written last: the migrations, each table's rows and highest id, and every file's checksum
tables/*.parquet  one for each table
files/            the storage
secret_key        unless it came from the environment
"""

import hashlib
from pathlib import Path
from typing import Final

from pydantic import BaseModel

FORMAT: Final = 1
MANIFEST: Final = "backup.json"


class Table(BaseModel):
    rows: int
    last_id: int | None  # It may be above every row's, and ids must never be given out twice.


class Manifest(BaseModel):
    format: int = FORMAT
    time: str
    secret_key: str  # Its fingerprint.
    migrations: list[tuple[str, str]]
    tables: dict[str, Table]
    checksums: dict[str, str]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
