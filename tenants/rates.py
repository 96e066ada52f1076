"""Rate limits, counted in each web process: a refusal must cost less than the work that it prevents."""

import math
import threading
import time
from collections import Counter
from collections.abc import Hashable, Mapping

from django.conf import settings
from django.http import HttpRequest

from tenants.errors import TooMany
from tenants.scope import current_tenant_id


class PerMinute:
    def __init__(self, message: str) -> None:
        self._message, self._lock = message, threading.Lock()
        self._ends = 0.0
        self._spent: Counter[tuple[int, Hashable]] = Counter()

    def spend(self, amount: int, limits: Mapping[Hashable, int]) -> None:
        """From all of the tenant's named allowances, or from none."""
        own = {(current_tenant_id(), name): limit for name, limit in limits.items()}
        with self._lock:
            if (now := time.monotonic()) >= self._ends:
                self._ends, self._spent = now + 60, Counter()
            if any(self._spent[name] + amount > limit for name, limit in own.items()):
                raise TooMany(self._message, math.ceil(self._ends - now))
            self._spent.update(dict.fromkeys(own, amount))


def address_of(request: HttpRequest) -> str:
    """Of X-Forwarded-For, only the last entry is the proxy's own word."""
    forwarded = settings.SECURE_PROXY_SSL_HEADER and request.headers.get("X-Forwarded-For")
    return forwarded.rpartition(",")[2].strip() if forwarded else str(request.META.get("REMOTE_ADDR"))
