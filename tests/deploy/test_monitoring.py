"""The alert rules and the dashboard, against promtool and the metrics of a running server."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from ct2serve.config.schema import Config
from ct2serve.service import Service
from tests.servers import eventually, serve
from tests.speech.conftest import TINY

FOLDER = Path(__file__).parents[2] / "deploy" / "monitoring"
RULES = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"][0]["rules"]
PANELS = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", ())]

needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="no promtool")

# For each alert, series with a step a minute. `{}` takes a bad value, and then a good one.
CASES = {
    "Down": ({'up{job="ct2serve"}': "{}+0x30"}, 0, 1),
    "NotReady": ({"ct2serve_ready": "{}+0x30"}, 0, 1),
    "ModelFailed": (
        {
            'ct2serve_model_state{model="m",state="failed"}': "1 0 " * 15,
            'ct2serve_model_state{model="m",state="ready"}': "{}+0x30",
        },
        0,
        1,
    ),
    "Errors": (
        {
            'ct2serve_requests_total{route="/v1/translate",status="500"}': "0+{}x30",
            'ct2serve_requests_total{route="/v1/translate",status="200"}': "0+100x30",
            'ct2serve_requests_total{route="/ready",status="503"}': "0+100x30",
        },
        10,
        1,
    ),
    "Refusing": (
        {
            'ct2serve_requests_total{route="/v1/translate",status="429"}': "0+{}x30",
            'ct2serve_requests_total{route="/v1/translate",status="200"}': "0+100x30",
        },
        20,
        5,
    ),
    "Slow": (
        {
            'ct2serve_model_request_seconds_bucket{model="m",le="10"}': "0+{}x30",
            'ct2serve_model_request_seconds_bucket{model="m",le="30"}': "0+60x30",
            'ct2serve_model_request_seconds_bucket{model="m",le="+Inf"}': "0+60x30",
            'ct2serve_model_request_seconds_count{model="m"}': "0+60x30",
        },
        20,
        40,
    ),
    "LiveLag": (
        {
            'ct2serve_live_lag_seconds_bucket{model="m",le="3"}': "0+{}x30",
            'ct2serve_live_lag_seconds_bucket{model="m",le="5"}': "0+100x30",
            'ct2serve_live_lag_seconds_bucket{model="m",le="+Inf"}': "0+100x30",
        },
        90,
        99,
    ),
    "OutOfMemory": ({'ct2serve_events_total{model="m",event="out_of_memory"}': "3+{}x30"}, 1, 0),
    "JobsWaiting": ({"ct2serve_jobs_oldest_queued_seconds": "{}+60x30"}, 3600, 0),
    "JobsFailing": ({'ct2serve_jobs_ended_total{status="failed"}': "9+{}x30"}, 1, 0),
    "JobsNearlyFull": (
        {"ct2serve_jobs_bytes": "{}+0x30", "ct2serve_jobs_limit_bytes": "100+0x30"},
        95,
        85,
    ),
}


def promtool(*arguments, **options):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_metric_and_label_that_a_query_names_exists():
    with serve(Service(Config.model_validate({"models": {"whisper": TINY}}))) as server:
        server.service.wait_until_started()
        eventually(lambda: "ct2serve_requests_total{" in server.get("/metrics").text)
        families = text_string_to_metric_families(server.get("/metrics").text)
    labels = {one.name: set(one.labels) for family in families for one in family.samples}
    for query in (*QUERIES, *(rule["expr"] for rule in RULES if "up{" not in rule["expr"])):
        names = set(re.findall(r"\b(?:ct2serve|process)_\w+", query))
        assert names and names <= labels.keys(), query
        grouped = ",".join(re.findall(r"\b(?:by|on) \((.*?)\)", query))
        used = {*re.findall(r'(\w+)(?:=|!=|=~|!~)"', query), *re.findall(r"\w+", grouped)}
        assert used <= {"instance"}.union(*(labels[name] for name in names)), query


@needs_promtool
def test_the_rules_the_scrape_configuration_and_the_dashboards_queries_parse(tmp_path):
    promtool("check", "rules", "--lint-fatal", FOLDER / "alerts.yaml")
    promtool("check", "config", "--syntax-only", FOLDER / "prometheus.yaml")
    queries = [query.replace("$__rate_interval", "1m") for query in QUERIES]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules").write_text(yaml.safe_dump({"groups": [{"name": "a", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules")


@needs_promtool
def test_each_alert_fires_on_its_fault_and_not_without_it(tmp_path):
    tests = []
    for name in (rule["alert"] for rule in RULES):
        series, bad, good = CASES[name.removeprefix("Ct2serve")]
        firing = f'count(ALERTS{{alertname="{name}",alertstate="firing"}}) or vector(0)'
        for value, count in ((bad, 1), (good, 0)):
            inputs = [
                {"series": key, "values": its.format(value).strip()} for key, its in series.items()
            ]
            expected = [{"labels": "{}", "value": count}]
            check = {"expr": firing, "eval_time": "25m", "exp_samples": expected}
            tests.append({"interval": "1m", "input_series": inputs, "promql_expr_test": [check]})
    suite = {"rule_files": [str(FOLDER / "alerts.yaml")], "tests": tests}
    (tmp_path / "tests").write_text(yaml.safe_dump(suite))
    promtool("test", "rules", tmp_path / "tests")
