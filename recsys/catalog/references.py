"""Turns the items and customers that events name into row ids, adding those not seen before."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.catalog import times
from recsys.catalog.models import Customer, Item
from recsys.catalog.writing import Write
from tenants import bulk

_IDS = pa.schema({"ref": pa.string(), "id": pa.int64()})
_ITEMS = pa.schema(
    {"ref": pa.string(), "origin": pa.string(), "title": pa.string(), "price": pa.float64(), "seen": pa.int64()}
)


def item_ids(write: Write, events: pa.Table) -> pa.ChunkedArray:
    refs = pc.unique(events["item"])
    with_ids = _ITEMS.append(_IDS.field("id"))
    stored = bulk.read_matching(Item.objects.all(), "ref", refs.to_pylist(), with_ids)
    described = _describe_unlisted(events, refs, stored)
    if described.num_rows:
        rows = described.append_column("revision", pa.repeat(write.revision, described.num_rows))
        bulk.insert(Item, rows, unique="ref", replace=True)
        write.items_changed = True
    return _look_up(Item, events["item"], refs, stored)


def _describe_unlisted(events: pa.Table, refs: pa.Array, stored: pa.Table) -> pa.Table:
    """The items known only from events that are new, or whose latest purchase gives another title or price."""
    listed = stored.filter(pc.not_equal(stored["origin"], Item.Origin.EVENTS.value))["ref"]
    if len(listed) == len(refs):
        return _ITEMS.empty_table()
    # A return or a free line may carry a remark, such as "damaged", in place of the name.
    sale = pc.and_(pc.not_equal(events["type"], "return"), pc.greater(events["price"].fill_null(1.0), 0))
    lines = pa.table(
        {"ref": events["item"], "seen": events["time"]}
        | {name: pc.if_else(sale, events[name], None) for name in ("title", "price")}
    ).filter(pc.invert(pc.is_in(events["item"], listed.combine_chunks())))
    latest = (
        lines.take(np.argsort(np.asarray(lines["seen"]), kind="stable"))
        .group_by("ref", use_threads=False)
        .aggregate([("title", "last"), ("price", "last"), ("seen", "max")])
    )
    known = {row["ref"]: row for row in stored.to_pylist()}
    rows = []
    for line in latest.to_pylist():
        old = known.get(line["ref"], {})
        newer = not old or line["seen_max"] > old["seen"]
        row = {"ref": line["ref"], "origin": Item.Origin.EVENTS.value}
        row["seen"] = line["seen_max"] if newer else old["seen"]
        for name in ("title", "price"):
            choices = (line[f"{name}_last"], old.get(name))[:: 1 if newer else -1]
            row[name] = next((choice for choice in choices if choice is not None), None)
        if (
            not old
            or any(row[name] != old[name] for name in ("title", "price"))
            or row["seen"] > old["seen"] + times.DAY
        ):
            rows.append(row)
    return pa.Table.from_pylist(rows, _ITEMS)


def customer_ids(write: Write, events: pa.Table) -> pa.ChunkedArray:
    """An event belongs to its user if it has one, else to its session. Having both joins the two."""
    users, sessions = (
        pc.binary_join_element_wise(prefix, events[name], "")
        for prefix, name in ((Customer.USER, "user"), (Customer.SESSION, "session"))
    )
    owners = pc.coalesce(users, sessions)
    refs = pc.unique(owners).drop_null()
    stored = bulk.read_matching(Customer.objects.all(), "ref", refs.to_pylist(), _IDS)
    new = refs.filter(pc.invert(pc.is_in(refs, stored["ref"].combine_chunks())))
    bulk.insert(Customer, pa.table({"ref": new, "revision": pa.repeat(write.revision, len(new))}), unique="ref")
    ids = _look_up(Customer, owners, refs, stored)
    logins = pa.table({"ref": sessions, "alias_of": pc.if_else(pc.is_valid(users), ids, None)}).drop_null()
    if logins.num_rows:
        _join_sessions(write, logins)
    return ids


def _join_sessions(write: Write, logins: pa.Table) -> None:
    """A session joins the first user who logs in on it, so a shared computer never moves history between users."""
    first = logins.group_by("ref", use_threads=False).aggregate([("alias_of", "first")])
    joined = Customer.objects.filter(alias_of__isnull=False)
    taken = bulk.read_matching(joined, "ref", first["ref"].to_pylist(), _IDS)["ref"].combine_chunks()
    first = first.filter(pc.invert(pc.is_in(first["ref"], taken)))
    rows = {"ref": first["ref"], "alias_of": first["alias_of_first"], "revision": pa.repeat(write.revision, len(first))}
    write.changed |= bulk.insert(Customer, pa.table(rows), unique="ref", replace=True) > 0


def _look_up(
    model: type[Item] | type[Customer], column: pa.ChunkedArray, refs: pa.Array, stored: pa.Table
) -> pa.ChunkedArray:
    new = refs.filter(pc.invert(pc.is_in(refs, stored["ref"].combine_chunks())))
    added = bulk.read_matching(model.objects.all(), "ref", new.to_pylist(), _IDS)
    rows = pa.concat_tables([stored.select(_IDS.names), added])
    return rows["id"].take(pc.index_in(column, rows["ref"].combine_chunks()))
