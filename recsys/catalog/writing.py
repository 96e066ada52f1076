"""Every change to a catalog happens inside `writing()`, and becomes visible all at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.dispatch import Signal

from recsys.catalog.models import CatalogState
from tenants import memory

# Sent inside the transaction of an import that changed something.
imported = Signal()


@dataclass
class Write:
    revision: int
    import_id: int | None = None
    from_browser: bool = False
    changed: bool = False
    items_changed: bool = False
    rewrote: bool = False  # Removed a row or altered an event, so readers cannot catch up by adding new rows.
    # (model, row before, row after) for each item and customer that an import changes, so that it can be undone.
    journal: list[tuple[type, dict[str, Any] | None, dict[str, Any]]] = field(default_factory=list)

    def note(self, model: type, before: dict[str, Any] | None, after: dict[str, Any]) -> None:
        if self.import_id is not None:
            self.journal.append((model, before, after))


@contextmanager
def writing(*, import_id: int | None = None, from_browser: bool = False) -> Iterator[Write]:
    """One transaction, which holds the tenant's write lock: parse and check the rows before entering it.

    Because of the lock, whoever reads revision N sees every row of revisions up to N, and no row of those
    revisions can appear later. That is how an artifact knows exactly which events it holds.
    """
    with transaction.atomic():
        state, _ = CatalogState.objects.select_for_update().get_or_create()
        write = Write(state.revision + 1, import_id, from_browser)
        yield write
        if write.changed or write.items_changed or write.rewrote:
            CatalogState.objects.update(
                revision=write.revision,
                items_revision=write.revision if write.items_changed else state.items_revision,
                rewrite_revision=write.revision if write.rewrote else state.rewrite_revision,
            )
            memory.note_change()
            if import_id is not None:
                imported.send(Write)


def current_state() -> CatalogState:
    return CatalogState.objects.first() or CatalogState()
