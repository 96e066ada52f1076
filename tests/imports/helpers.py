import json
import tempfile
from pathlib import Path

from recsys.catalog.models import Item
from tests.shops import reco

SAMPLES = Path(__file__).parent / "samples"


def expected(name):
    return json.loads((SAMPLES / f"{name}.expected.json").read_text())


def sample(name):
    return (SAMPLES / name).read_text(encoding="utf-8-sig")


def attempt(shop, content, *options):
    """Runs `reco import` on a path, or on text or bytes."""
    if isinstance(content, Path):
        return reco("import", shop.slug, content, "--json", *options)
    with tempfile.NamedTemporaryFile() as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        return reco("import", shop.slug, file.name, "--json", *options)


def load(shop, content, *options):
    return attempt(shop, content, *options).json()


def refusal(shop, content, *options):
    outcome = attempt(shop, content, *options)
    assert outcome.code == 1, outcome.out
    return outcome.err


def counts(receipt):
    return tuple(receipt[name] for name in ("added", "changed", "unchanged", "skipped"))


def problems(receipt):
    return {problem["line"]: problem["reason"] for problem in receipt["problems"]}


def by_id(shop, kind):
    return {record["id"]: record for record in shop.export(kind)}


def column(shop, *names):
    values = [tuple(event.get(name) for name in names) for event in shop.export("events")]
    return [value[0] for value in values] if len(names) == 1 else values


def joins(shop):
    """For each reference that is not itself in the catalogue, the item that it counts for."""
    with shop.scope():
        items = Item.objects.in_bulk()
    return {item.ref: items.get(item.stands_for) for item in items.values() if item.origin != "catalog"}
