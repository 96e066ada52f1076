"""An embedded instance, whose database, broker and files all share a small disk."""

import itertools
import json
import subprocess
from contextlib import suppress

import pytest
import requests

from tests.hosts.servers import succeeds
from tests.instances import Instance, wait_for

pytestmark = [pytest.mark.processes, pytest.mark.once]


@pytest.fixture
def disk(tmp_path):
    (home := tmp_path / "home").mkdir()
    if not succeeds(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", home]):
        pytest.skip("It needs the right to mount a small tmpfs.")
    yield home
    subprocess.run(["umount", "--lazy", home], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        while file.write(bytes(2**16)):
            pass


def test_a_full_disk_refuses_writes_keeps_serving_and_loses_nothing(disk, tmp_path):
    acknowledged, numbers = [], itertools.count()

    def post(path, **content):
        headers = {"Authorization": f"Bearer {instance.key}"}
        return requests.post(f"{instance.address}/api/v1/{path}", headers=headers, timeout=60, **content)

    def send():
        some = itertools.islice(numbers, 500)
        events = [{"id": f"e{n}", "user": f"u{n % 90}", "item": f"i{n * n % 41}", "type": "purchase"} for n in some]
        if (answer := post("events", json={"events": events})).ok:
            acknowledged.extend(event["id"] for event in events)
        return answer

    def latest():
        return instance.call("GET", "recommenders/home/builds")["builds"][0]

    with Instance(tmp_path, embedded=True, RECO_JOB_LEASE_SECONDS="3", RECO_JOB_RETRY_SECONDS="0.3") as instance:
        instance.create_tenant()
        with instance.serving() as server:
            send()
            instance.call("POST", "recommenders", {"name": "home", "template": "reco-classic"})
            wait_for(lambda: latest()["live"])
            instance.call("POST", "recommenders/home/builds", {"force": True})
            wait_for(lambda: fill(disk) or not send().ok)

            refusals = [send(), post("imports", data="user,item,type\n" + "ann,tea,view\n" * 10**5)]
            assert [(each.status_code, each.json()["code"]) for each in refusals] == [(503, "unavailable")] * 2
            assert all("disk is full" in each.json()["detail"] for each in refusals)
            wait_for(lambda: fill(disk) or not requests.get(f"{instance.address}/readyz").json()["workers"])
            assert instance.call("GET", "recommenders/home/scorecard", user="new")["items"]

            (disk / "filler").unlink()
            assert send().ok
            wait_for(lambda: latest()["live"])
            upload = post("imports", data="user,item,type\nann,tea,view\n").json()["id"]
            wait_for(lambda: instance.call("GET", f"imports/{upload}")["state"] == "done")
            assert server.poll() is None
        stored = [json.loads(line).get("id") for line in instance.reco("export", "shop", "events").splitlines()]

    assert sorted(filter(None, stored)) == sorted(acknowledged)
