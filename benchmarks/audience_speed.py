"""Time and memory of audiences, contact lists, refits and bids on a generated shop.

python audience_speed.py [--customers 1000000] [--keep FOLDER]
"""

import argparse
import http.client
import json
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import reco, scratch, served
from serving_load import tail

ITEMS, AISLES, EVENTS_EACH = 5000, 50, 3


def generate(work: Path, count: int) -> None:
    random = np.random.default_rng(0)
    ids, age = pd.Series(np.arange(count)).astype(str), random.integers(18, 80, count)
    customers = {"id": ids, "email": ids + "@shop.example", "consent": random.random(count) < 0.7, "age": age}
    customers |= {
        "region": random.choice([f"Region {n}" for n in range(12)], count),
        "household": random.integers(1, 6, count),
    }
    customers |= {
        "income": random.lognormal(10, 0.5, count).round(),
        "member": random.random(count) < 0.02 + 0.1 * (age < 35),
    }
    pd.DataFrame(customers).to_csv(work / "customers.csv", index=False)
    items = pd.Series(np.arange(ITEMS))
    catalogue = {"id": items, "title": "Item " + items.astype(str), "category": "Aisle " + (items % AISLES).astype(str)}
    pd.DataFrame(catalogue | {"price": 1 + items % 30}).to_csv(work / "items.csv", index=False)
    keenness, sales = random.lognormal(0, 1, count), EVENTS_EACH * count
    user = random.choice(count, sales, p=keenness / keenness.sum())
    aisle = np.where(random.random(sales) < 0.7, user % AISLES, random.integers(0, AISLES, sales))
    item = aisle + AISLES * (ITEMS // AISLES * random.random(sales) ** 3).astype(int)
    moment = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 365 * 86400, sales), "s")
    pd.DataFrame({"user": user, "item": item, "type": "purchase", "time": moment}).to_parquet(work / "events.parquet")


def timed(label: str, *words: object) -> None:
    before, run = sum(os.times()[2:4]), reco(*words)
    taken = f"{run.seconds:.1f} s ({sum(os.times()[2:4]) - before:.1f} s of CPU), {run.megabytes:,.0f} MB"
    print(f"{label}: {taken}, {run.output.count(chr(10)):,} lines", flush=True)


def bids(key: str, name: str, customers: int, count: int = 3000) -> None:
    """One after another, on a kept connection, to `reco web`."""
    random = np.random.default_rng(0)
    bodies = {
        "a customer": [{"user": str(user)} for user in random.integers(0, customers, count)],
        "attributes": [
            {"attributes": {"age": int(age), "region": "Region 3"}} for age in random.integers(18, 80, count)
        ],
    }
    with served() as server:
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        for label, some in bodies.items():
            waits = []
            for body in some:
                started = time.perf_counter()
                connection.request(
                    "POST", f"/api/v1/campaigns/{name}/bid", json.dumps(body), {"Authorization": f"Bearer {key}"}
                )
                assert "amount" in json.load(connection.getresponse())
                waits.append(time.perf_counter() - started)
            print(f"A bid for {label}: {tail(waits)}", flush=True)


def main(count: int, kept: Path | None) -> None:
    with scratch(kept) as work:
        if not (key := work / "key").exists():
            generate(work, count)
            secret = json.loads(reco("tenant", "create", "shop", "--json").output)["secret_key"]
            for name in ("items.csv", "customers.csv", "events.parquet"):
                reco("import", "shop", work / name, "--kind", name.partition(".")[0])
            key.write_text(secret)
        name = f"run-{int(time.time())}"
        # A change to the catalog, so that nothing kept from an earlier run is used.
        (work / "change.csv").write_text(f"id,title\n0,{name}\n")
        reco("import", "shop", work / "change.csv", "--kind", "items")
        timed("The first item's audience", "audience", "shop", "--item", 7)
        timed("Another item's", "audience", "shop", "--item", 8)
        timed("Its best 1,000 for email", "audience", "shop", "--item", 8, "--channel", "email", "--limit", 1000)
        timed(
            "A saved audience for a category, with its report",
            "audiences",
            "create",
            "shop",
            name,
            "--category",
            "Aisle 3",
        )
        timed("A contact list of 100,000", "audiences", "export", "shop", name, "--limit", 100_000, "--cap", 1000)
        timed("An audience from a yes/no column", "audience", "shop", "--column", "member")
        terms = ["--size", 50_000, "--ends", "2199-01-01", "--margin", 10]
        timed("A campaign's first model", "campaign", "create", "shop", name, "--item", 8, *terms)
        bids(key.read_text(), name, count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the imported shop for the next run")
    arguments = parser.parse_args()
    main(arguments.customers, arguments.keep)
