"""List indexes and wildcards in field paths, and fields that hold lists or chat messages."""

import json
import random

import jsonschema
import numpy as np
import pandas
import polars
import pyarrow
import pytest
from pyarrow import parquet

from streamdedup import Detector, annotate
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.parser.schema import build_record_schema
from streamdedup.parser.values import get_field
from streamdedup.settings import parse_settings
from tests import corpus, http_server
from tests.support import get_statuses

STORY, OTHER_STORY = (corpus.generate_text(random.Random(seed)) for seed in range(2))
RECORD = {
    "entry": [{"text": "a", "tags": ["x", "y"]}, {"text": None}, {"text": "c", "tags": ["z"]}, 7],
    "table": {"0": "key", "*": "star"},
    "entry.9": "literal",
    "array": np.array(["p", "q"], object),
}


def parse_record(record, **settings):
    documents, errors = DocumentParser(parse_settings(settings)).parse_objects([record])
    return errors.get(0) or next(iter(documents))


def add_conversations(*conversations):
    records = [{"messages": messages} for messages in conversations]
    return get_statuses(Detector(text_field="messages").add(records))


def build_turn(content, role="user", **fields):
    return {"role": role, "content": content, **fields}


def build_tool_call(arguments, call_id="call_1"):
    function = {"name": "search", "arguments": arguments}
    calls = [{"id": call_id, "type": "function", "function": function}]
    return build_turn(None, "assistant", tool_calls=calls)


def build_image_turn(url, text=STORY):
    parts = [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": url}}]
    return build_turn(parts)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("entry.0.text", "a"), ("entry.-2.text", "c"), ("entry.0.tags.1", "y"), ("entry.3", 7),
        ("entry.4", None), ("entry.-5", None), ("entry.text", None), ("entry.².text", None),
        ("entry.*.text", ["a", "c"]), ("entry.*.tags.*", ["x", "y", "z"]),
        ("entry.*.tags.0", ["x", "z"]), ("entry.*.tags", [["x", "y"], ["z"]]),
        ("entry.*.absent", None), ("entry.0.text.0", None), ("table.0", "key"),
        ("table.*", "star"), ("entry.9", "literal"), ("array.1", "q"), ("array.*", ["p", "q"]),
    ],
)  # fmt: skip
def test_get_field_selects_from_lists(path, expected):
    assert get_field(RECORD, path) == expected


@pytest.mark.parametrize(
    ("value", "path", "expected"),
    [
        (["a", None, "b"], "v", "a\fb"),
        ([["a", "b"], ("c",)], "v", "a\fb\fc"),
        ([], "v", ""),
        ([], "v.0.text", ""),
        ([{"text": None}], "v.*.text", ""),
        ([{"text": "a"}, {}, {"text": 7.0}], "v.*.text", "a\f7"),
        ([build_turn("s", "system"), build_turn("d", "Developer"), build_turn("q")], "v", "q"),
        ([{"from": "system", "value": "s"}, {"from": "gpt", "value": "a", "weight": 1}], "v", "a"),
        ([{"from": "Ada", "value": "a", "role": None}], "v", "Ada\fa"),
        ([build_turn([{"type": "text", "text": "a"}, "b"]), build_turn(None)], "v", "a\fb"),
        ([build_turn([{"type": "text", "text": "a"}]), build_turn("b")], "v.*.content", "a\fb"),
        ([{"role": "model", "parts": [{"text": "a"}]}], "v.*", "a"),
        ([build_tool_call('{"q": 1}')], "v", 'function\farguments\f{"q": 1}\fname\fsearch'),
    ],
)
def test_compared_text_of_list(value, path, expected):
    assert parse_record({"v": value}, text_field=path).content.decode() == expected


@pytest.mark.parametrize(
    ("record", "settings", "expected_reason"),
    [
        ({"v": [{"text": "a"}]}, {"text_field": "v"}, "as in v.*.text"),
        ({"v": [1, 2]}, {"text_field": "v"}, "use tokens-field"),
        ({"v": [{"text": "a"}]}, {"text_field": "v.*.txet"}, "has no v.*.txet"),
        ({"v": ["a"]}, {"text_field": "v.1"}, "has no v.1"),
        ({"text": "a", "v": [1]}, {"id_field": "v.*"}, "v.* is a list"),
        ({"text": {"a", "b"}}, {}, "text is set"),
    ],
)
def test_unreadable_list_is_rejected(record, settings, expected_reason):
    assert expected_reason in parse_record(record, **settings)


def test_cyclic_list_is_rejected():
    cycle = []
    cycle += [cycle, cycle]
    assert "nested more than" in parse_record({"text": cycle})


def test_every_field_setting_takes_list_paths():
    items = [{"sku": "a", "site": "s", "n": 4}, {"sku": "b"}]
    paths = {"id_field": "v.0.n", "scope_field": "v.0.site", "owner_field": "v.1.sku"}
    flat = {"id_field": "n", "scope_field": "site", "owner_field": "sku"}
    assert parse_record({"v": items}, tokens_field="v.*.sku", **paths) == parse_record(
        {"tokens": ["a", "b"], "n": 4, "site": "s", "sku": "b"}, **flat
    )


@pytest.mark.parametrize(
    "build_message",
    [
        build_tool_call,
        lambda value: build_tool_call({"id": value}),
        lambda value: build_turn(None, "assistant", function_call={"arguments": value}),
        lambda value: build_turn(None, "assistant", refusal=value),
        lambda value: build_turn("", "assistant", reasoning_content=value),
        lambda value: build_turn("", "assistant", future_key={"nested": [value]}),
        lambda value: build_turn(None, "assistant", audio={"id": value}),
        lambda value: build_turn(value, "tool", tool_call_id="call_1"),
        lambda value: build_turn([{"type": "order", "id": value}], "tool"),
        lambda value: build_turn([{"role": "system", "id": value}], "tool"),
        lambda value: build_turn([{"type": value}], "tool"),
        lambda value: build_turn({"id": value}, "tool"),
        lambda value: build_turn([{"type": "tool_use", "id": "1", "input": {"type": value}}]),
        lambda value: build_turn([{"type": "tool_result", "content": [{"text": value}]}]),
        lambda value: build_turn([{"type": "file", "file": {"file_id": value}}]),
        lambda value: build_turn([{"type": "image", "id": value}]),
        lambda value: {"type": "function_call", "call_id": "1", "arguments": value},
        lambda value: {"from": "function_call", "value": value},
        lambda value: {"role": "user", "message": value},
        lambda value: build_turn(value.encode()),
    ],
)
def test_conversations_that_differ_in_any_part_are_not_duplicates(build_message):
    first, second = ([build_turn("Go on"), build_message(value)] for value in ("Paris", "Tokyo"))
    assert add_conversations(first, second, first) == ["original", "original", "duplicate"]


def test_format_system_prompt_and_call_ids_are_not_compared():
    openai = [build_turn(OTHER_STORY, "system"), build_turn("Hi"), build_turn("Hello", "assistant")]
    sharegpt = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]
    calls = [[build_tool_call({"a": 1, "b": 2}, "x")], [build_tool_call({"b": 2, "a": 1}, "y")]]
    assert add_conversations(openai, sharegpt, *calls, openai[:1]) == [
        *["original", "duplicate"] * 2,
        "empty",
    ]


def test_match_requires_equal_attachments_and_similar_text():
    data_url = "data:image/png;base64," + "ab+cd/" * 5000
    turns = [
        build_image_turn("a.png"), build_image_turn("b.png"), build_turn(STORY),
        build_image_turn(data_url), build_image_turn(data_url, OTHER_STORY),
        build_image_turn("a.png", STORY + " Thanks"),
    ]  # fmt: skip
    assert add_conversations(*([turn] for turn in turns)) == ["original"] * 5 + ["duplicate"]


def test_decontamination_finds_quotation_beside_any_attachment():
    detector = Detector(preset="decontamination")
    detector.add([STORY])
    records = [{"text": [turn]} for turn in (build_image_turn("a"), build_turn("<image>" + STORY))]
    assert get_statuses(detector.check(records)) == ["duplicate"] * 2


def test_changed_attachment_is_a_revision_of_the_same_id():
    detector = Detector()
    records = [{"id": 1, "text": [build_image_turn(url)]} for url in ("a.png", "b.png", "b.png")]
    assert [(result.status, result.revision) for result in detector.add(records)] == [
        ("original", False), ("original", True), ("repeat", False),
    ]  # fmt: skip
    assert detector.forget([1]) == 1


@pytest.mark.parametrize(
    "content",
    [[{"type": "image", "index": 0, "text": None}, STORY], "<image>\n" + STORY,
     [{"type": "image", "image": object()}, STORY]],
)  # fmt: skip
def test_conversation_with_unidentified_media_is_never_dropped(content):
    assert add_conversations([build_turn(content)], [build_turn(content)]) == ["original"] * 2


@pytest.mark.parametrize("path", ["messages", "messages.*.content", "messages.-1.content"])
def test_every_interface_equals_detector(path, cli, tmp_path):
    endings = [build_turn(STORY), build_turn(OTHER_STORY), build_turn(STORY), build_tool_call("{}")]
    rows = [{"messages": [build_turn("Be brief", "system"), turn]} for turn in endings * 2]
    rows += [{"messages": []}, {"messages": None}]
    expected = get_statuses(Detector(text_field=path).add(rows))
    assert expected[:3] == ["original", "original", "duplicate"]
    corpus.write_jsonl(tmp_path / "in.jsonl", rows)
    table = pyarrow.Table.from_pylist(rows)
    parquet.write_table(table, tmp_path / "in.parquet")
    for suffix in ("jsonl", "parquet"):
        cli("run", f"in.{suffix}", "--out", suffix, "--text-field", path)
        lines = (tmp_path / suffix / "keywords.jsonl").read_bytes().splitlines()
        assert [json.loads(line)["status"] for line in lines] == expected
    for frame in (table.to_pandas(), pandas.DataFrame(rows), polars.from_arrow(table)):
        assert list(annotate(frame, text_field=path)["dedup_status"]) == expected
    with http_server.serve_in_thread(text_field=path) as client:
        assert [result["status"] for result in client.post("/add", json=rows).json()] == expected
    messages = [json.dumps(row).encode() for row in rows]  # as a worker parses them
    parser = DocumentParser(parse_settings({"text_field": path}))
    assert list(parser.parse_json(messages).documents) == list(parser.parse_objects(rows).documents)


@pytest.mark.parametrize("level", ["list", "message", "content"])
def test_arrow_json_type_is_decoded(level):
    contents = ["Paris", [{"type": "text", "text": "Tokyo"}], "Tokyo"]
    rows = [[build_turn(STORY, "system"), build_turn(content)] for content in contents]
    json_type = pyarrow.json_()
    if level == "list":
        column = pyarrow.array(map(json.dumps, rows), json_type)
    elif level == "message":
        column = pyarrow.array([list(map(json.dumps, row)) for row in rows])
        column = column.cast(pyarrow.list_(json_type))
    else:
        rows = [[turn | {"content": json.dumps(turn["content"])} for turn in row] for row in rows]
        message_type = pyarrow.struct({"role": pyarrow.string(), "content": json_type})
        column = pyarrow.array(rows).cast(pyarrow.list_(message_type))
    statuses = annotate(pyarrow.table({"text": column}))["dedup_status"].to_pylist()
    assert statuses == ["original", "original", "duplicate"]


@pytest.mark.parametrize("path", ["v", "v.0", "v.1.text", "v.-1.text", "v.*", "v.*.text"])
def test_schema_accepts_what_the_parser_accepts(path):
    schema = build_record_schema(parse_settings({"text_field": path}))
    jsonschema.Draft202012Validator.check_schema(schema)
    values = [
        [], ["a", None], [{"text": "a"}], [{"text": "a"}, {"text": ["b"]}], [{"other": 1}] * 2,
        [{"text": {}}] * 2, [[build_turn("a")]], {"0": "a", "1": {"text": "b"}},
    ]  # fmt: skip
    for record in [{"v": value} for value in values] + [{"v": [build_turn("a")]}, {}]:
        is_accepted = not isinstance(parse_record(record, text_field=path), str)
        is_valid = jsonschema.Draft202012Validator(schema).is_valid(record)
        assert is_valid or not is_accepted, record
        assert is_valid == is_accepted or path in ("v.-1.text", "v.*"), record
