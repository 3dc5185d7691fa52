"""The Grafana dashboard's queries, asked of a real Prometheus that scrapes a daemon."""

import json
import math
import re
from contextlib import suppress

import requests

from geventpush.sandbox.apple import apns_error
from tests.support.audiences import devices
from tests.support.docs import ROOT
from tests.support.servers import Server, find_program
from tests.support.waiting import eventually

DASHBOARD = json.loads((ROOT / "deploy/grafana.json").read_text())


class Prometheus(Server):
    def __init__(self, target):
        super().__init__()
        self.target = target

    def command(self):
        job = {"job_name": "geventpush", "static_configs": [{"targets": [self.target]}]}
        config = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}
        (self.folder / "prometheus.yml").write_text(json.dumps(config))
        return [
            find_program("prometheus"),
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address=127.0.0.1:{self.port}",
        ]

    def is_ready(self):
        with suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{self.port}/-/ready", timeout=10).ok
        return False

    def series(self, query):
        query = query.replace("$app", "shop").replace("$__rate_interval", "1m")
        url = f"http://127.0.0.1:{self.port}/api/v1/query"
        reply = requests.get(url, {"query": query}, timeout=10).json()
        assert reply["status"] == "success", (query, reply)
        return [each for each in reply["data"]["result"] if not math.isnan(float(each["value"][1]))]


def test_every_query_has_data_and_the_labels_of_its_legend(site, sandbox):
    api = site.serve()
    with Prometheus(f"127.0.0.1:{api.port}") as prometheus:
        rows, busy = list(devices(3000, ["apns"])), [apns_error(429, "TooManyRequests")]
        rows[0]["token"] = "dead"
        sandbox.script = lambda _: busy.pop() if len(sandbox.pushes) > 10 and busy else None
        site.send(rows, rate="20/s")
        for panel in DASHBOARD["panels"]:
            for target in panel["targets"]:
                query = target["expr"]
                found = eventually(lambda q=query: prometheus.series(q), explain=lambda q=query: q)
                labels = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
                assert all(labels <= each["metric"].keys() for each in found), query

        apps = DASHBOARD["templating"]["list"][1]["query"]
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", apps).groups()
        assert [each["metric"][label] for each in prometheus.series(metric)] == ["shop"]
