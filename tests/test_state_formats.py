"""States of every released format open. Newer, damaged and foreign states are not modified."""

import sqlite3
from contextlib import closing

import pytest
import redis

from streamdedup import Detector, StateError
from streamdedup.state.format import VERSION
from tests import fixtures
from tests.fixtures import presets


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_stored_state_of_each_version_matches_fresh_state(version, persistent_state_settings):
    fixtures.restore_state(version, persistent_state_settings)
    with (
        Detector(**persistent_state_settings) as stored,
        Detector(**fixtures.SETTINGS[version]) as fresh,
    ):
        fixtures.populate_state(fresh)
        later_records = [
            *fixtures.RECORDS,
            *(record | {"id": "new"} for record in fixtures.RECORDS),
        ]
        results = stored.add(later_records), fresh.add(later_records)
    if version == 1:
        # Version 1 counted neither numeric tokens nor Chinese words, so their IDF differs.
        for result in (*results[0], *results[1]):
            result.keywords = [
                keyword for keyword in result.keywords if keyword.term not in ("1", "2", "可可")
            ]
    assert results[0] == results[1]


@pytest.mark.parametrize("name", presets.SETTINGS)
@pytest.mark.parametrize("version", range(2, VERSION + 1))
def test_stored_preset_state_matches_exact_copies_and_repeats(
    version, name, persistent_state_settings
):
    fixtures.restore_state(f"{version}-{name}", persistent_state_settings)
    latest_records = list({record["id"]: record for record in presets.RECORDS}.values())
    with Detector(**persistent_state_settings, **presets.SETTINGS[name]) as detector:
        copies = detector.check(list(presets.TEXTS.values()))
        repeats = detector.add(latest_records)
    assert [(copy.status, copy.cluster) for copy in copies] == [
        ("duplicate", text_id) for text_id in presets.TEXTS
    ]
    assert name == "cosine" or {copy.matches[0].score for copy in copies} == {1}
    assert {repeat.status for repeat in repeats if repeat.id != "both"} == {"repeat"}


def alter_state(path, statement):
    """Create a state at `path`, then run the SQL `statement` on it."""
    with Detector(state=path) as detector:
        detector.add(["one two three"])
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def create_truncated_state(path):
    alter_state(path, "SELECT 1")
    path.write_bytes(path.read_bytes()[:20_000])


def create_foreign_database(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE state (name)")


@pytest.mark.parametrize(
    ("create_file", "message"),
    [
        (lambda p: alter_state(p, """UPDATE state SET header = x'7B2276657273696F6E223A39397D'"""),
         f"format version 99, and this release reads up to {VERSION}: upgrade"),
        (lambda p: alter_state(p, "UPDATE state SET header = x'00'"), "damaged or foreign header"),
        (lambda p: alter_state(p, "UPDATE state SET head = x'00'"), "checksum fails"),
        (lambda p: alter_state(p, "UPDATE entries SET data = zeroblob(99)"), "checksum fails"),
        (lambda p: alter_state(p, "UPDATE pages SET data = zeroblob(99)"), "checksum fails"),
        (lambda p: alter_state(p, "DELETE FROM entries"), "has lost log entry 1"),
        (lambda p: alter_state(p, "DELETE FROM pages"), "has lost the records of log entry 1"),
        (lambda p: alter_state(p, "DELETE FROM state"), "is damaged"),
        (lambda p: alter_state(p, "DROP TABLE counters"), "is damaged"),
        (create_truncated_state, "is damaged"),
        (create_foreign_database, "is not a streamdedup state"),
        (lambda p: p.write_text('{"text": "a"}\n' * 99), "is not a streamdedup state"),
        (lambda p: p.write_text("x"), "is not a streamdedup state"),
    ],
)  # fmt: skip
def test_invalid_state_file_is_rejected_and_unmodified(create_file, message, tmp_path):
    path = tmp_path / "state.db"
    create_file(path)
    original_bytes = path.read_bytes()
    with pytest.raises(StateError, match=message), Detector(state=path) as detector:
        detector.add(["one two three"])
    assert path.read_bytes() == original_bytes
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (("SET", "x:{x}:header", '{"version": 99}'), "format version 99"),
        (("SET", "x:{x}:header", "hello"), "damaged or foreign header"),
        (("LPUSH", "x:{x}:header", "hello"), "WRONGTYPE"),
        (("SET", "x:{x}:df", "hello"), "has lost its header"),
    ],
)
def test_invalid_redis_keys_are_rejected_and_unmodified(command, message, dedicated_redis):
    client = redis.Redis.from_url(dedicated_redis.url)
    client.execute_command(*command)
    with pytest.raises(StateError, match=message):
        Detector(state=dedicated_redis.url, namespace="x")
    assert client.keys() == [command[1].encode()]
