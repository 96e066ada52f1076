"""A cursor lists the items already shown, so later pages never repeat one, even after a rebuild."""

import base64
import zlib
from typing import Final

import numpy as np

from tenants.errors import Refused

MAX_SHOWN: Final = 1000


def write(item_ids: np.ndarray) -> str:
    steps = np.diff(np.sort(item_ids), prepend=0).astype("<i8")
    return base64.urlsafe_b64encode(zlib.compress(steps.tobytes())).decode().rstrip("=")


def read(cursor: str) -> np.ndarray:
    try:
        reader = zlib.decompressobj()
        steps = np.frombuffer(reader.decompress(base64.urlsafe_b64decode(cursor + "=="), 8 * MAX_SHOWN + 8), "<i8")
        if reader.eof:
            return np.cumsum(steps)
    except (ValueError, zlib.error):
        pass
    raise Refused("invalid", "cursor must be the `next` of an earlier scorecard.", field="cursor")
