import gzip
import json

import pytest
import requests

from tests.imports.helpers import SAMPLES, sample
from tests.instances import Instance, wait_for


@pytest.mark.processes
def test_real_workers_import_uploads_and_files_handed_over(tmp_path):
    with Instance(tmp_path) as instance:
        instance.create_tenant("rival")
        instance.create_tenant()

        def done(accepted):
            return wait_for(lambda: (seen := instance.call("GET", f"imports/{accepted['id']}"))["kind"] and seen)

        with instance.serving():
            headers = {"Authorization": f"Bearer {instance.key}"}
            body = gzip.compress(sample("shopify_orders.csv").encode())
            uploaded = requests.post(f"{instance.address}/api/v1/imports", body, headers=headers, timeout=60)
            assert (uploaded.status_code, done(uploaded.json())["added"]) == (202, 11)

            handed = instance.reco("import", "shop", SAMPLES / "shopify_products.csv", "--background", "--json")
            assert done(json.loads(handed))["match_rate"] == pytest.approx(10 / 11, abs=1e-3)

        assert instance.reco("export", "rival", "events") == ""
