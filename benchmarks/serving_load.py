"""Load for a server on this machine: as much as it takes, through wrk, or at a steady rate."""

import asyncio
import json
import os
import random
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

CONNECTIONS = 16
_SCRIPT = """
local requests, at = {}, 0
function init(arguments)
  for path in io.lines(arguments[1]) do requests[#requests + 1] = wrk.format("GET", path) end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
"""


def tail(waits: list[float]) -> str:
    median, p99, worst = 1000 * np.quantile(waits, [0.5, 0.99, 1])
    return f"median {median:.1f} ms, p99 {p99:.1f} ms, worst {worst:.0f} ms"


@dataclass(frozen=True)
class Load:
    port: int
    key: str
    paths: list[str]
    keys: Sequence[str] = ()  # For `waits`: each path's own, where they are of several tenants.

    def fetch(self, path: str, body: Any = None) -> Any:
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}{path}", data)
        request.add_header("Authorization", f"Bearer {self.key}")
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)

    def peak(self, seconds: int, connections: int = CONNECTIONS) -> float:
        """Requests a second. Any answer but 200 is an error."""
        with tempfile.NamedTemporaryFile("w") as script, tempfile.NamedTemporaryFile("w") as paths:
            for file, text in ((script, _SCRIPT), (paths, "\n".join(self.paths))):
                print(text, file=file, flush=True)
            options = ["-t1", f"-c{connections}", f"-d{seconds}s", "-s", script.name]
            target = ["-H", f"Authorization: Bearer {self.key}", f"http://127.0.0.1:{self.port}", "--", paths.name]
            core = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
            report = subprocess.run(
                [*core, "wrk", *options, *target], check=True, capture_output=True, text=True
            ).stdout
        if "Non-2xx" in report:
            raise RuntimeError(report)
        return float(re.findall(r"Requests/sec:\s*(\S+)", report)[0])

    def waits(self, rate: float, seconds: float) -> list[float]:
        """In seconds, counted from when each request was due, so that a stall cannot hide by delaying others."""
        due = np.cumsum(np.random.default_rng(0).exponential(1 / rate, int(rate * seconds)))
        return asyncio.run(self._paced(due.tolist()))

    async def _paced(self, due: list[float]) -> list[float]:
        start, waits = time.perf_counter() + 0.1, []
        plan = ((moment, random.randrange(len(self.paths))) for moment in due)

        async def one_connection() -> None:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            for moment, at in plan:
                await asyncio.sleep(start + moment - time.perf_counter())
                headers = f"Host: 127.0.0.1\r\nAuthorization: Bearer {self.keys[at] if self.keys else self.key}"
                writer.write(f"GET {self.paths[at]} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
                head = await reader.readuntil(b"\r\n\r\n")
                if not head.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(head)
                await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0]))
                waits.append(time.perf_counter() - start - moment)
            writer.close()

        await asyncio.gather(*(one_connection() for _ in range(CONNECTIONS)))
        return waits
