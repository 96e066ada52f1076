"""Upserts of items and customers."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa

from recsys.catalog import times
from recsys.catalog.models import Customer, Item
from recsys.catalog.shapes import MAX_ATTRIBUTES, CustomerIn, ItemIn
from recsys.catalog.writing import Write
from tenants import bulk
from tenants.errors import Refused
from tenants.scope import TenantModel
from tenants.services import current_tenant

Record = dict[str, Any]
Given = TypeVar("Given", ItemIn, CustomerIn)

_JSON = ("categories", "attributes", "consent")
_text = pa.string()
ITEM_FIELDS = pa.schema(
    {"ref": _text, "origin": _text, "title": _text, "group": _text, "price": pa.float64(), "available": pa.bool_()}
    | {"categories": _text, "url": _text, "image": _text, "attributes": _text, "created": pa.int64()}
)
CUSTOMER_FIELDS = pa.schema({"ref": _text, "email": _text, "consent": _text, "attributes": _text})


@dataclass(frozen=True)
class Counts:
    added: int = 0
    changed: int = 0
    unchanged: int = 0


def decode(table: pa.Table) -> list[Record]:
    """Rows from `bulk.read`, with their JSON columns parsed."""
    columns = table.to_pydict()
    for name in columns.keys() & _JSON:
        columns[name] = json.loads(f"[{','.join(columns[name])}]")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def upsert_items(write: Write, items: Sequence[ItemIn]) -> Counts:
    time_zone = current_tenant().time_zone

    def merge(stored: Record | None, item: ItemIn) -> Record:
        record = dict(stored or _blank(ITEM_FIELDS, available=True, categories=[]))
        record |= {name: getattr(item, name) for name in item.model_fields_set - {"id", "attributes"}}
        if item.created is not None:
            record["created"] = times.to_micros(item.created, time_zone)
        listed = write.import_id is not None or item.title is not None or record["origin"] == Item.Origin.CATALOG
        return record | {
            "origin": (Item.Origin.CATALOG if listed else Item.Origin.EDITED).value,
            "categories": record["categories"] or [],
            "attributes": _merge_attributes(record["attributes"], item),
        }

    counts = _upsert(write, Item, ITEM_FIELDS, "", items, merge)
    write.items_changed |= bool(counts.added or counts.changed)
    return counts


def upsert_customers(write: Write, customers: Sequence[CustomerIn]) -> Counts:
    time_zone, now = current_tenant().time_zone, times.now()

    def merge(stored: Record | None, customer: CustomerIn) -> Record:
        record = dict(stored or _blank(CUSTOMER_FIELDS, consent={}))
        if "email" in customer.model_fields_set:
            record["email"] = (customer.email or "").strip().lower() or None
        if "consent" in customer.model_fields_set:
            given = min(now, times.to_micros(customer.consent_time, time_zone)) if customer.consent_time else None
            record["consent"] = _merge_consent(record["consent"], customer.consent, given, now)
        return record | {"attributes": _merge_attributes(record["attributes"], customer)}

    counts = _upsert(write, Customer, CUSTOMER_FIELDS, Customer.USER, customers, merge)
    write.changed |= bool(counts.added or counts.changed)
    return counts


def _blank(fields: pa.Schema, **defaults: Any) -> Record:
    return dict.fromkeys(fields.names) | {"attributes": {}} | defaults


def _merge_attributes(stored: Record, given: ItemIn | CustomerIn) -> Record:
    if given.attributes is None:
        return {} if "attributes" in given.model_fields_set else stored
    merged = {name: value for name, value in (stored | given.attributes).items() if value is not None}
    if len(merged) > MAX_ATTRIBUTES:
        message = f"{given.id!r} would have more than {MAX_ATTRIBUTES} attributes. Nothing was stored."
        raise Refused("too_many_attributes", message, field="attributes")
    return merged


def _merge_consent(stored: Record, answers: dict[str, bool] | None, given: int | None, now: int) -> Record:
    merged = dict(stored)
    # Null withdraws every consent. The time is kept, so that an older yes cannot bring one back.
    for channel, answer in (dict.fromkeys(stored, False) if answers is None else answers).items():
        old_answer, old_time = stored.get(channel, (None, None))
        if given is None:
            if answer != old_answer:
                merged[channel] = [answer, now]
        elif old_time is None or given >= old_time:
            merged[channel] = [answer, given]
    return merged


def _upsert(
    write: Write,
    model: type[TenantModel],
    fields: pa.Schema,
    prefix: str,
    rows: Sequence[Given],
    merge: Callable[[Record | None, Given], Record],
) -> Counts:
    refs = [prefix + row.id for row in rows]
    found = bulk.read_matching(model.objects.all(), "ref", list(dict.fromkeys(refs)), fields)
    stored = {record["ref"]: record for record in decode(found)}
    merged: dict[str, Record] = {}
    for ref, row in zip(refs, rows, strict=True):
        merged[ref] = merge(merged.get(ref) or stored.get(ref), row) | {"ref": ref}
    different = [record for ref, record in merged.items() if record != stored.get(ref)]
    columns = {name: [record[name] for record in different] for name in fields.names}
    for name in columns.keys() & _JSON:
        columns[name] = list(map(json.JSONEncoder(ensure_ascii=False).encode, columns[name]))
    table = pa.table(columns, schema=fields).append_column("revision", pa.repeat(write.revision, len(different)))
    bulk.insert(model, table, unique="ref", replace=True)
    added = len(merged) - len(stored)
    return Counts(added, len(different) - added, len(rows) - len(different))
