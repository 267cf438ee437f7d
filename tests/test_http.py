import json
import random
import socket
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import msgspec
import pytest
import redis

from streamdedup import Detector
from tests import corpus, http_server
from tests.services.common import wait_until
from tests.support import read_stored_counts

JSON = {"Content-Type": "application/json"}
TOKEN = "correct-horse-battery"


@pytest.fixture(scope="module")
def client():
    with http_server.serve_in_thread(
        max_request_bytes=100_000, max_document_bytes=1000
    ) as http_client:
        yield http_client


def post_json(client, path, body):
    response = client.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def test_responses_match_library_and_openapi_schema():
    records = [
        *corpus.generate_edge_case_records(random.Random(0), 120),
        "a plain text",
        {"id": "x"},
        5,
    ]
    detector = Detector(threshold=0.5)
    with http_server.serve_in_thread(threshold=0.5) as client:
        added = [post_json(client, "/add", record) for record in records[:20]]
        added += post_json(client, "/add", records[20:])
        assert added == msgspec.to_builtins(detector.add(records))
        assert post_json(client, "/check", records) == msgspec.to_builtins(detector.check(records))
        assert post_json(client, "/add", []) == []
        specification = client.get("/openapi.json").json()
    assert set(specification["paths"]) == {"/add", "/check", "/forget", "/health"}
    add_operation = specification["paths"]["/add"]["post"]

    def matches_schema(value, part):
        schema = part["content"]["application/json"]["schema"] | specification
        return jsonschema.Draft202012Validator(schema).is_valid(value)

    request, response = add_operation["requestBody"], add_operation["responses"]["200"]
    assert matches_schema(records[:-2], request) and matches_schema({"text": 5}, request)
    assert not matches_schema({"text": [5]}, request) and not matches_schema({"id": "x"}, request)
    assert matches_schema(added, response) and matches_schema(added[0], response)
    assert not matches_schema(added[0] | {"status": "new"}, response)


def test_python_json_extensions_are_readable(client):
    records = [
        {"id": "\ud83d", "text": "tide \ud83d tables", "low": float("-inf"), "high": float("nan")},
        {"id": "nan", "text": float("nan")},
        {"id": "\udc00", "\ud800": "no text"},
        "tide \ud83d tables",
    ]
    results = client.post("/add", content=json.dumps(records), headers=JSON).json()
    assert [r["status"] for r in results] == ["original", "empty", "rejected", "duplicate"]
    forgotten = client.post("/forget", content=json.dumps({"ids": "\ud83d"}), headers=JSON)
    assert forgotten.json() == {"forgotten": 1}


def test_large_requests_run_one_at_a_time_and_do_not_block_small_ones(monkeypatch):
    started_ids, release = [], threading.Event()

    def check_blocking(detector, records):
        started_ids.append(records[0]["id"])
        assert records[0]["id"] == "small" or release.wait(60)
        return check(detector, records)

    check = Detector.check
    monkeypatch.setattr(Detector, "check", check_blocking)
    with http_server.serve_in_thread() as client, ThreadPoolExecutor(4) as pool:
        address = (client.base_url.host, client.base_url.port)
        with socket.create_connection(address) as stalled:
            stalled.sendall(
                b"POST /check HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
                b"Content-Length: 9000000\r\n\r\n" + b" " * 400_000
            )
            records = [{"id": index, "text": "a", "padding": " " * 400_000} for index in range(4)]
            futures = [pool.submit(post_json, client, "/check", record) for record in records]
            try:
                wait_until(lambda: started_ids, description="the first large request")
                for _ in range(5):
                    post_json(client, "/check", {"id": "small", "text": "a"})
                assert started_ids[1:] == ["small"] * 5
            finally:
                release.set()
            assert [future.result()["id"] for future in futures] == [0, 1, 2, 3]


def test_large_request_gets_503_without_temporary_directory(monkeypatch, tmp_path):
    with http_server.serve_in_thread() as client:
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
        response = client.post("/check", json="a" + " " * 400_000)
        assert (response.status_code, "TMPDIR" in response.json()["error"]) == (503, True)
        assert post_json(client, "/check", "a")["status"] == "original"


def test_forget_respects_scope():
    records = [{"id": name, "text": f"about {name}", "by": {"site": "x"}} for name in "abc"]
    with http_server.serve_in_thread(scope_field="by.site") as client:
        post_json(client, "/add", records)
        assert post_json(client, "/forget", {"ids": "a", "scope": "x"}) == {"forgotten": 1}
        response = post_json(client, "/forget", {"ids": ["a", "b", 7], "scope": ["x"]})
        assert response == {"forgotten": 1}
        results = post_json(client, "/check", records)
        assert [bool(result["matches"]) for result in results] == [False, False, True]
        unscoped = client.post("/forget", json={"ids": ["c"]})
        assert (unscoped.status_code, "by.site" in unscoped.text) == (400, True)
        document = client.get("/openapi.json").json()["components"]["schemas"]["Document"]
        is_valid = jsonschema.Draft202012Validator(document).is_valid
        assert is_valid(records[0]) and not is_valid(records[0] | {"by": {}})


INVALID_REQUESTS = [
    ("/add", b"", {}, 400, "not JSON"),
    ("/add", b'{"text": "a"}\n{"text": "b"}', {}, 400, "array"),
    ("/add", '"café"'.encode("cp1252"), {}, 400, "UTF-8"),
    ("/add", b'"\xed\xa0\x80"', {}, 400, "UTF-8"),
    ("/add", b"[NaN, nan]", {}, 400, "not JSON"),
    ("/forget", b'{"\\ud800": 1}', {}, 400, "the body"),
    ("/add", b"[" * 50_000, {}, 400, "nested"),
    ("/add", b"17", {}, 400, "wrong shape"),
    ("/add?threshold=1", b'"a"', {}, 400, "query"),
    ("/forget", b'{"id": "a"}', {}, 400, "unknown field `id`"),
    ("/forget", b'{"ids": "%s"}' % (b"a" * 5000), {}, 400, "4,096 bytes"),
    ("/add", b'{"body": "a"}', {}, 422, "its fields are: body"),
    ("/check", b'"%s"' % (b"a" * 1001), {}, 422, "max-document-bytes"),
    ("/add", b" " * 100_001, {}, 413, "max-request-bytes"),
    ("/add", [b" " * 60_000] * 2, {}, 413, "max-request-bytes"),
    ("/add", b"[%s0]" % (b"0," * 10_000), {}, 413, "10,000 items"),
    ("/add", b'"a"', {"Content-Type": "text/plain"}, 415, "Content-Type"),
    ("/add", b'"a"', {"Content-Encoding": "gzip"}, 415, "compressed"),
    ("/add", b'"a"', {"Origin": "https://other.invalid"}, 403, "Origin"),
    ("/add", b'"a"', {"Host": "other.invalid:8080"}, 403, "Host"),
    ("/add", b'"a"', {"Host": "127.0.0.1.other.invalid"}, 403, "Host"),
    ("/documents", b'"a"', {}, 404, "/add"),
    ("/health", b'"a"', {}, 405, "/add"),
]


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "cause"), INVALID_REQUESTS, ids=lambda _: ""
)
def test_invalid_request_reports_cause_and_stores_nothing(
    client, path, body, headers, status, cause
):
    before = post_json(client, "/add", "before")["seq"]
    response = client.post(path, content=body, headers=JSON | headers)
    assert (response.status_code, cause in response.json()["error"]) == (status, True)
    assert post_json(client, "/add", "after")["seq"] == before + 1


@pytest.mark.parametrize("host", ["localhost:1", "LOCALHOST", "[::1]:8080", "[::1]", "127.0.0.1"])
def test_loopback_host_header_is_accepted(client, host):
    headers = {"Host": host, "Content-Type": "Application/JSON; charset=utf-8"}
    assert client.post("/check", content='"é"'.encode("utf-8-sig"), headers=headers).is_success


def test_configured_token_is_required():
    with http_server.serve_in_thread(token=TOKEN) as client:
        for authorization in (
            b"Bearer",
            b"Bearer \xff",
            f"Bearer {TOKEN}x",
            f"Basic {TOKEN}",
            TOKEN,
        ):
            assert (
                client.post("/add", json="a", headers={"Authorization": authorization}).status_code
                == 401
            )
        assert client.get("/openapi.json").headers["WWW-Authenticate"] == "Bearer"
        assert client.get("/health").json() == {"status": "ok"}
        client.headers.update({"Authorization": f"bearer {TOKEN}", "Host": "proxy.invalid"})
        assert post_json(client, "/add", "a")["seq"] == 1
        specification = client.get("/openapi.json")
        assert specification.json()["security"] and TOKEN not in specification.text


def test_serve_rejects_unsafe_or_unusable_configuration(cli, monkeypatch):
    exposed = cli("serve", "--host", "0.0.0.0", "--port", 0)
    assert (exposed.status, "STREAMDEDUP_TOKEN" in exposed.err) == (2, True)
    spaced = cli("serve", "--port", 0, "--token", f"{TOKEN} x")
    assert (spaced.status, TOKEN in spaced.err) == (2, False)
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        busy = cli("serve", "--port", occupied_socket.getsockname()[1])
    assert (busy.status, "another host or port" in busy.err) == (1, True)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "pip install 'streamdedup[serve]'" in cli("serve", "--port", 0).err


def test_window_advances_without_requests(tmp_path):
    settings = {"state": tmp_path / "state.db"}
    with Detector(**settings) as earlier:
        earlier.add(["cocoa harvest"])
    assert read_stored_counts(settings)
    with http_server.serve_in_thread(**settings, window="1s") as client:
        wait_until(lambda: not read_stored_counts(settings), description="the words to expire")
        assert client.get("/health").is_success


def test_service_shares_redis_order_with_another_process(dedicated_redis):
    texts = [record["text"] for record in corpus.generate_documents(12, duplicate_rate=0)]
    with (
        http_server.serve_in_process(state=dedicated_redis.url) as (process, url),
        http_server.create_client(url) as client,
        Detector(state=dedicated_redis.url) as detector,
        ThreadPoolExecutor(6) as pool,
    ):

        def add_record(index):
            record = {"id": index, "text": texts[index // 6]}
            if index % 3:
                return post_json(client, "/add", record)
            return msgspec.to_builtins(detector.add([record])[0])

        results = sorted(
            pool.map(add_record, range(6 * len(texts))), key=lambda result: result["seq"]
        )
        process.terminate()
        assert (process.wait(), process.stderr.read()) == (0, "")
    sequential_results = Detector().add(
        [{"id": r["id"], "text": texts[r["id"] // 6]} for r in results]
    )
    assert results == msgspec.to_builtins(sequential_results)
    assert sum(result["status"] == "original" for result in results) == len(texts)


def test_service_survives_outage_and_exits_on_data_loss(dedicated_redis):
    with (
        http_server.serve_in_process(state=dedicated_redis.url) as (process, url),
        http_server.create_client(url) as client,
    ):
        post_json(client, "/add", "cocoa harvest")
        dedicated_redis.stop()
        outage_response = client.post("/check", json="cocoa harvest")
        assert (outage_response.status_code, outage_response.headers["Retry-After"]) == (503, "1")
        wait_until(
            lambda: client.get("/health").status_code == 503, description="a failing health check"
        )
        dedicated_redis.start()
        wait_until(lambda: client.get("/health").is_success, description="a passing health check")
        assert post_json(client, "/add", "cocoa harvest")["status"] == "duplicate"
        with redis.from_url(dedicated_redis.url) as store:
            store.flushall()
        assert (process.wait(30), "has lost" in process.stderr.read()) == (1, True)
