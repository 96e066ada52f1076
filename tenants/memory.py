"""What a process keeps in memory between requests, and for how long it trusts it. Every key carries the tenant."""

import resource
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable
from time import monotonic
from typing import Any, Generic, TypeVar

from django.db import transaction

from tenants.scope import current_tenant_id

T = TypeVar("T")
_changes: Counter[int] = Counter()  # By tenant: how many this process has made.
_everything: list[dict[Any, Any]] = []
Store = TypeVar("Store", bound=dict[Any, Any])


def forgettable(store: Store) -> Store:
    _everything.append(store)
    return store


def note_change() -> None:
    """Ends the tenant's leases in this process, which therefore always reads its own writes."""
    changed = [current_tenant_id()]
    _changes.update(changed)
    transaction.on_commit(lambda: _changes.update(changed))


class Lease:
    """Take one before reading from the database. While it holds, what was read need not be read again."""

    def __init__(self, seconds: float) -> None:
        self.tenant_id = current_tenant_id()
        self.changes, self.ends = _changes[self.tenant_id], monotonic() + seconds

    def holds(self) -> bool:
        return monotonic() < self.ends and _changes[self.tenant_id] == self.changes


class Kept(Generic[T]):
    """The most recently used values. One thread at a time renews a value, without holding up other tenants."""

    def __init__(self, most: int) -> None:
        self._most, self._lock = most, threading.Lock()
        self._slots: OrderedDict[tuple[int, Hashable], list[Any]] = forgettable(OrderedDict())

    def peek(self, key: Hashable) -> T | None:
        slot = self._slots.get((current_tenant_id(), key))
        return slot[0] if slot else None

    def renew(self, key: Hashable, bring_up_to_date: Callable[[T | None], T]) -> T:
        place = current_tenant_id(), key
        with self._lock:
            slot = self._slots.setdefault(place, [None, threading.Lock()])
            self._slots.move_to_end(place)
        try:
            with slot[1]:
                value = slot[0] = bring_up_to_date(slot[0])
        finally:
            with self._lock:
                if slot[0] is None:  # So that asking for what does not exist pushes nothing out.
                    self._slots.pop(place, None)
                elif len(self._slots) > self._most:
                    self._slots.popitem(last=False)
        return value


def forget_all() -> None:
    """As if the process had just started."""
    for store in _everything:
        store.clear()


def allow_many_open_files() -> None:
    """Each mapped file holds a descriptor, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else hard  # macOS gives no more.
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
