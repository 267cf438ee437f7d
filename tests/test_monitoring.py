"""A worker's metrics, health and logs, and the deployment files that rely on them."""

import json
import re
import socket
import string
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import yaml

from streamdedup import Detector
from streamdedup.monitoring.metrics import METRICS
from streamdedup.monitoring.worker_stats import WorkerStats
from streamdedup.settings import parse_settings
from tests import corpus
from tests.metrics_client import fetch_endpoint, get_metric_values, scrape_metrics
from tests.services.common import reserve_port, wait_until
from tests.support import get_statuses

REPOSITORY_ROOT = Path(__file__).parents[1]
DEPLOY_DIRECTORY = REPOSITORY_ROOT / "deploy"
RECORDS = corpus.generate_documents(100, max_distance=20)


def load_promql_queries():
    dashboard = json.loads((DEPLOY_DIRECTORY / "grafana/dashboard.json").read_text())
    [group] = yaml.safe_load((DEPLOY_DIRECTORY / "prometheus/alerts.yml").read_text())["groups"]
    targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
    return [query["expr"] for query in targets + group["rules"]]


def assert_queries_use_exported_metrics(samples):
    for query in load_promql_queries():
        names = set(re.findall(r"\b(?:streamdedup|process)_\w+", query))
        assert names, query
        assert names <= {sample.name for sample in samples}, query
        labels = [
            label for sample in samples if sample.name in names for label in sample.labels.items()
        ]
        for grouping in re.findall(r"by \((.*?)\)", query):
            assert set(grouping.split(", ")) <= {"job", *dict(labels)}, query
        for label, choices in re.findall(r'(\w+)=~?"([^$"]*)"', query):
            assert {(label, choice) for choice in choices.split("|")} <= set(labels), query


def test_metrics_health_and_json_logs_reflect_redis_outage(pipeline, dedicated_redis):
    port, pipeline.settings["state"] = reserve_port(), dedicated_redis.url
    pipeline.create_topic("input")
    pipeline.produce_records([*RECORDS, (b"unreadable",)])
    Detector(state=dedicated_redis.url, namespace=pipeline.name).add(list(string.ascii_lowercase))
    worker = pipeline.start_worker(metrics_port=port, log_format="json", summary_interval=0.3)
    wait_until(lambda: fetch_endpoint(port, "/readyz") == (200, "ok"))
    wait_until(lambda: get_metric_values(port, "rejections_total") == {None: 1})
    expected = Counter(get_statuses(Detector().add(RECORDS)))
    assert +Counter(get_metric_values(port, "documents_total")) == expected
    assert all(get_metric_values(port, "stage_seconds_total").values())
    assert 0 < get_metric_values(port, "turn_seconds_total")["holding"] < 120
    assert get_metric_values(port, "state_documents")[None] in (26, 126)  # the gauge may be stale
    assert get_metric_values(port, "state_bytes")[None] > 26 * 64
    assert list(get_metric_values(port, "lag_records").values()) == [0]
    assert {metric.name for metric in METRICS} <= {sample.name for sample in scrape_metrics(port)}
    assert_queries_use_exported_metrics(scrape_metrics(port))
    assert fetch_endpoint(port, "/")[0] == 404

    dedicated_redis.stop()
    wait_until(lambda: fetch_endpoint(port, "/readyz") == (503, "waiting for state"))
    assert fetch_endpoint(port, "/livez") == (200, "ok")
    assert get_metric_values(port, "waiting") == {"kafka": 0, "state": 1}
    dedicated_redis.start()
    wait_until(lambda: fetch_endpoint(port, "/readyz") == (200, "ok"))
    worker.stop_process()

    lines = list(map(json.loads, worker.read_log().splitlines()))
    events = [line["event"] for line in lines if line["event"] != "summary"]
    assert list(dict.fromkeys(events)) == ["started", "waiting", "recovered", "stopped"]
    summaries = [line for line in lines if line["event"] == "summary"]
    assert sum(line["original"] for line in summaries) == expected["original"]
    assert lines[-1]["duplicate"] == expected["duplicate"]


def test_lag_includes_fetched_uncommitted_records(pipeline):
    port = reserve_port()
    pipeline.create_topic("input")
    pipeline.produce_records(RECORDS)
    hanging_command = (sys.executable, "-m", "tests.crash_runner", "hang-after-append")
    pipeline.start_worker(
        command=hanging_command, batch_size=10, metrics_port=port
    ).wait_for_log_message("hanging")
    assert list(get_metric_values(port, "lag_records").values()) == [80]


def test_stalled_loop_fails_readiness_before_liveness(monkeypatch):
    stats, now = WorkerStats(), 0

    def get_probe_failures():
        return bool(stats.get_readiness_failure()), bool(stats.get_liveness_failure())

    monkeypatch.setattr("streamdedup.monitoring.worker_stats.time.monotonic", lambda: now)
    now = 10_000
    assert get_probe_failures() == (True, False)  # a slow initial state load
    stats.record_heartbeat(True, {})
    probe_failures = []
    for now in (10_001, 10_100, 11_000):  # noqa: B007
        probe_failures.append(get_probe_failures())
    assert probe_failures == [(False, False), (True, False), (True, True)]
    stats.record_outage("kafka")
    assert get_probe_failures() == (True, False)


def test_metrics_port_conflict_logs_single_json_line(pipeline):
    with socket.create_server(("127.0.0.1", reserve_port())) as occupied_socket:
        worker = pipeline.start_worker(
            metrics_port=occupied_socket.getsockname()[1], log_format="json"
        )
        assert worker.process.wait(120) == 1
    line = json.loads(worker.read_log())
    assert (line["level"], line["event"]) == ("error", "failed")
    assert "change metrics-port" in line["message"]


def test_manual_lists_all_metrics_and_alerts():
    page = (REPOSITORY_ROOT / "docs/monitoring.md").read_text()
    for name, labels, description, _ in METRICS:
        assert f"| `{name}` | {', '.join(labels)} | {description} |" in page
    for alert in re.findall(
        r"alert: (\w+)", (DEPLOY_DIRECTORY / "prometheus/alerts.yml").read_text()
    ):
        assert f"`{alert}`" in page


def test_deployment_settings_are_valid_and_ports_match():
    services = yaml.safe_load((REPOSITORY_ROOT / "docker-compose.yml").read_text())["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert all(port.startswith("127.0.0.1:") for port in ports)
    variables = services["worker"]["environment"].items()
    compose_settings = parse_settings(
        {name.removeprefix("STREAMDEDUP_").lower(): value for name, value in variables}
    )
    [job] = yaml.safe_load((DEPLOY_DIRECTORY / "prometheus/prometheus.yml").read_text())[
        "scrape_configs"
    ]
    assert job["dns_sd_configs"][0]["port"] == compose_settings.metrics_port

    text = re.sub(
        r"(?m)^# (?=[\w-]+ = )", "", (DEPLOY_DIRECTORY / "kubernetes/settings.toml").read_text()
    )
    settings = parse_settings(
        {name.replace("-", "_"): value for name, value in tomllib.loads(text).items()}
    )
    deployment, _ = yaml.safe_load_all((DEPLOY_DIRECTORY / "kubernetes/workers.yaml").read_text())
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    assert container["ports"][0]["containerPort"] == settings.metrics_port
    mounts = {mount["mountPath"] for mount in container["volumeMounts"]}
    assert str(Path(settings.kafka_password_file).parent) in mounts


def test_sample_traffic_contains_duplicates_and_repeats():
    command = [sys.executable, DEPLOY_DIRECTORY / "traffic.py", "--rate=1e6", "--count=1500"]
    records = map(json.loads, subprocess.check_output(command).splitlines())
    assert set(get_statuses(Detector().add(records))) >= {"original", "duplicate", "repeat"}
