"""The log of scorecards, and exports."""

import csv
import io
import json
import time

from django.utils import timezone

from recsys.serving import impressions
from tenants import jobs
from tenants.models import Job
from tests.shops import reco


def logged(shop, **query):
    impressions.flush()
    return shop.ok("GET", "impressions", **query)["scorecards"]


def run_jobs_early(shop, queue):
    with shop.scope():
        Job.objects.filter(queue=queue).update(due=timezone.now())
    jobs.work(queue)


def download(shop, **request):
    export = shop.ok("POST", "recommenders/home/exports", request)["id"]
    assert shop.call("GET", f"exports/{export}/file").status_code == 409
    jobs.work(jobs.LONG)
    return export, b"".join(shop.call("GET", f"exports/{export}/file").streaming_content).decode()


def test_every_scorecard_is_logged_and_none_on_the_requests_path(teashop):
    first = teashop.scorecard(user="ann", session="s", limit=2, placement="home page")
    second = teashop.scorecard(user="ann", limit=1, cursor=first["next"])
    teashop.ok("POST", "scorecards", {"scorecards": [{"recommender": "home"}] * 2})
    assert teashop.ok("GET", "impressions")["scorecards"] == []

    assert len(logged(teashop)) == 4
    later, earlier = logged(teashop, user="ann")
    assert earlier | {"time": None} == {
        "id": first["id"],
        "time": None,
        "recommender": "home",
        "version": 1,
        "build": teashop.ok("GET", "recommenders/home")["live_build"],
        "placement": "home page",
        "user": "ann",
        "session": "s",
        "arm": None,
        "first_rank": 1,
        "items": ["jam", "honey"],
    }
    assert (later["id"], later["first_rank"], later["items"]) == (second["id"], 3, ["mug-red"])
    assert logged(teashop, before=second["id"]) == [earlier]


def test_scorecards_are_deleted_after_each_tenants_own_period(teashop, rival, monkeypatch):
    teashop.ok("PATCH", "tenant", {"scorecard_days": 7})
    with monkeypatch.context() as earlier:
        then = time.time_ns() - 8 * 86_400 * 10**9
        earlier.setattr(time, "time_ns", lambda: then)
        teashop.scorecard(), rival.scorecard()
    recent = teashop.scorecard()["id"]
    assert len(logged(teashop)) == 2

    for shop in (teashop, rival):
        run_jobs_early(shop, jobs.SHORT)

    assert ([card["id"] for card in logged(teashop)], len(logged(rival))) == ([recent], 1)


def test_an_export_equals_the_live_answers_and_the_command_lines(teashop):
    teashop.buy({"ann": "jam", "new": "honey"})
    teashop.add("events", {"session": "s", "item": "cola", "type": "dismiss"})
    teashop.ok("POST", "logins", {"user": "eve", "session": "s"})
    asked = {"limit": 3, "filter": "price < 9", "fields": ["title"]}

    _, text = download(teashop, format="jsonl", **asked)

    cards = [json.loads(line) for line in text.splitlines()]
    assert len(cards) == 8
    assert cards == [
        {"user": each["user"], "items": teashop.scorecard(user=each["user"], **asked)["items"]} for each in cards
    ]
    words = ["--all-users", "--limit", 3, "--filter", "price < 9", "--fields", "title"]
    assert reco("recommend", "shop", "home", *words, "--format", "jsonl").out == text
    assert reco("recommend", "shop", "home", *words).out == download(teashop, **asked)[1]


def test_an_export_for_email_has_only_those_who_consent_and_is_logged(teashop):
    teashop.add("items", {"id": "jam", "title": "=1+1"})
    teashop.add("customers", {"id": "ann", "email": "ann@a.example", "consent": True}, {"id": "bob", "consent": False})

    export, text = download(teashop, limit=1, channel="email", placement="june", fields=["title"], reasons=True)

    (row,), (card,) = csv.DictReader(io.StringIO(text)), logged(teashop)
    assert (row["email"], row["title"], row["reason"]) == ("ann@a.example", "'=1+1", "Often bought with Tea")
    assert (card["id"], card["placement"], card["items"]) == (row["scorecard"], "june", ["jam"])
    run_jobs_early(teashop, jobs.SHORT)
    assert teashop.call("GET", f"exports/{export}/file").status_code == 404
    assert teashop.call("POST", "recommenders/home/exports", {"filter": "prize < 1"}).json()["field"] == "filter"


def test_an_export_that_processes_share_has_every_customer_once_and_in_order(teashop, monkeypatch):
    teashop.buy({f"user{at}": ("tea", "jam", "cola")[at % 3] for at in range(1000)})
    outputs = []
    for processes in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", processes)
        outputs.append(download(teashop, limit=1)[1])
    assert outputs[0] == outputs[1]
    assert outputs[0].count("\n") == 1 + 1007

    teashop.add("customers", {"id": "user999", "attributes": {"budget": "plenty"}})
    export = teashop.ok("POST", "recommenders/home/exports", {"filter": "price < customer.budget"})["id"]
    jobs.work(jobs.LONG)
    assert "not a number" in teashop.call("GET", f"exports/{export}/file").json()["detail"]
