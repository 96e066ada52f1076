"""How good audiences and campaigns are, through the command line. docs/audiences.md gives the method.

python audience_quality.py items DATASET_DIR [--windows-back 1]
python audience_quality.py table CARAVAN_DIR
python audience_quality.py campaign
"""

import argparse
import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import protocol
from harness import open_in_process, scratch

DAYS, BEST_SELLERS = 30, 200


def reco(*words: object) -> str:
    """In this process, which spares hundreds of starts."""
    from reco import cli

    with redirect_stdout(out := io.TextIOWrapper(io.BytesIO(), write_through=True)), redirect_stderr(io.StringIO()):
        cli.main(list(map(str, words)))
    return out.buffer.getvalue().decode()  # type: ignore[attr-defined]


def table_of(*words: object) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(reco(*words)), dtype={"user": str}, keep_default_na=False)


def items(work: Path, folder: Path, windows_back: int) -> None:
    protocol.write_split(folder, work, windows_back)
    reco("tenant", "create", "shop")
    for kind, name in (("items", "items.csv"), ("customers", "users.csv"), ("events", "events.csv")):
        if (work / name).exists():
            reco("import", "shop", work / name, "--kind", kind)
    split, month = protocol.load(folder, windows_back), pd.Timedelta(days=DAYS)
    sales, known = (
        split.history[split.history.type == "purchase"].dropna(subset="user"),
        split.history.user.dropna().unique(),
    )
    future = pd.read_parquet(folder / "events.parquet").query("type == 'purchase' and user in @known")
    future = future[future.time.between(split.cutoff, split.cutoff + month, inclusive="left")]
    best = sales[sales.time >= split.cutoff - month].groupby("item").user.nunique().nlargest(BEST_SELLERS).index
    active = sales.groupby("user").size().sort_values(ascending=False, kind="stable").index
    shares, predicted, actual, tenth = [], 0.0, 0, len(known) // 10
    for item in best:
        ranking = table_of("audience", "shop", "--item", item, "--days", DAYS)
        assert len(ranking) == len(known)
        buyers = set(future.user[future["item"] == item])
        predicted, actual = predicted + ranking.probability.sum(), actual + len(buyers)
        by_recency = sales[sales["item"] == item].sort_values("time", ascending=False).user
        orders = {
            "Reco": ranking.user,
            "past buyers by recency, then the most active": dict.fromkeys([*by_recency, *active]),
            "the most active": active,
        }
        if buyers:
            shares.append(
                {name: len(buyers.intersection(list(order)[:tenth])) / len(buyers) for name, order in orders.items()}
            )
    for name, share in pd.DataFrame(shares).mean().items():
        print(f"{name}: the top tenth holds {share:.1%} of the buyers")
    print(f"Predicted buyers: {predicted:,.0f}. Actual: {actual:,} ({predicted / actual - 1:+.0%}).")


def table(work: Path, folder: Path) -> None:
    from sklearn.ensemble import GradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import GridSearchCV, StratifiedKFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rows = pd.read_parquet(folder / "table.parquet")
    variables, yes = rows.drop(columns="Purchase"), (rows.Purchase == "Yes").to_numpy()
    peers = {
        "logistic regression": (
            make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
            {"logisticregression__C": np.geomspace(1e-4, 10, 11)},
        ),
        "gradient boosting": (
            GradientBoostingClassifier(learning_rate=0.05, subsample=0.7, max_features=0.3, random_state=0),
            {"max_depth": [1, 2, 3], "n_estimators": [75, 200]},
        ),
    }
    scores = []
    for fold, (train, test) in enumerate(StratifiedKFold(5, shuffle=True, random_state=0).split(rows, yes)):
        rows.assign(id=rows.index, Purchase=rows.Purchase.mask(rows.index.isin(test))).to_csv(
            work / "table.csv", index=False
        )
        reco("tenant", "create", f"fold-{fold}")
        reco("import", f"fold-{fold}", work / "table.csv", "--kind", "customers")
        chances = table_of("audience", f"fold-{fold}", "--column", "Purchase").set_index("user").probability
        scores.append({"Reco": roc_auc_score(yes[test], chances[test.astype(str)])})
        for name, (model, grid) in peers.items():
            tuned = GridSearchCV(model, grid, scoring="roc_auc", cv=3).fit(variables.iloc[train], yes[train])
            scores[-1][name] = roc_auc_score(yes[test], tuned.predict_proba(variables.iloc[test])[:, 1])
    for name, score in pd.DataFrame(scores).mean().items():
        print(f"{name}: AUC {score:.4f}")


def campaign(work: Path, customers: int = 30_000, batches: int = 12, size: int = 400) -> None:
    """The young and the northern respond at first, as to an earlier offer. Midway, the old and app users do."""
    for seed in range(3):
        random = np.random.default_rng(seed)
        people = pd.DataFrame({"id": np.arange(customers), "consent": True, "age": random.integers(18, 80, customers)})
        people["region"], people["app"] = (
            random.choice(["north", "east", "south", "west"], customers),
            random.random(customers) < 0.25,
        )
        people[[f"noise {n}" for n in range(6)]] = random.integers(0, 100, (customers, 6))
        logits = [
            -4 + 1.5 * (people.age < 35) + 1.2 * (people.region == "north"),
            -4 + 1.5 * (people.age > 62) + 1.2 * people.app,
        ]
        chances = 1 / (1 + np.exp(-np.array(logits)))
        responds = random.random((2, customers)) < chances  # Both campaigns meet the same answers.
        people["earlier"], people["email"] = (
            random.random(customers) < chances[0],
            people.id.astype(str) + "@shop.example",
        )
        people.to_csv(work / "customers.csv", index=False)
        for refits in (False, True):
            slug, halves = f"shop-{seed}-{int(refits)}", [0, 0]
            reco("tenant", "create", slug)
            reco("import", slug, work / "customers.csv", "--kind", "customers")
            terms = ["--size", batches * size, "--ends", "2199-01-01", *([] if refits else ["--explore", 0])]
            reco("campaign", "create", slug, "offer", "--column", "earlier", *terms)
            for batch in range(batches):
                half, sent = (
                    2 * batch // batches,
                    table_of("campaign", "batch", slug, "offer", "--limit", size)[["user"]],
                )
                sent["converted"] = responds[half, sent.user.astype(int)]
                halves[half] += sent.converted.sum()
                if refits:
                    sent.to_csv(work / "responses.csv", index=False)
                    reco("campaign", "record", slug, "offer", work / "responses.csv")
                    info = json.loads(reco("campaign", "refit", slug, "offer", "--json"))
            label = "refitting" if refits else "first model"
            print(f"Seed {seed}, {label}: {halves[0]} + {halves[1]} = {sum(halves)} responses", flush=True)
        print("  Its last model:", ", ".join(f"{e['variable']} {e['direction']}" for e in info["refits"][0]["effects"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("items", "table", "campaign"))
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--windows-back", type=int, default=0)
    arguments = parser.parse_args()
    with scratch() as work:
        open_in_process()
        if arguments.what == "items":
            items(work, arguments.folder, arguments.windows_back)
        elif arguments.what == "table":
            table(work, arguments.folder)
        else:
            campaign(work)
