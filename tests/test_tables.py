"""`deduplicate`, `annotate` and `join` on each table library, against `run` and `Detector`."""

import datetime
import io
import json
import random
import tracemalloc
import warnings

import datasets
import narwhals
import numpy as np
import pandas
import polars
import pyarrow
import pytest
from pandas.testing import assert_frame_equal

from streamdedup import Detector, InputError, SettingError, annotate, deduplicate, join
from streamdedup.parser.arrow_columns import parse_columns
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.settings import parse_settings
from tests import corpus

STORY, OTHER_STORY = (corpus.generate_text(random.Random(seed)) for seed in range(2))
TEXTS = [STORY, OTHER_STORY, STORY, None, OTHER_STORY]
STATUSES = ["original", "original", "duplicate", "empty", "duplicate"]


def generate_rows(count=120):
    rng = random.Random(0)
    stories = [
        corpus.generate_text(rng) + rng.choice(["", " naïve", " e\u0301"]) for _ in range(25)
    ]
    texts = [None, "", *(story + " end" * count for story in stories for count in range(3))]
    return [
        {
            "id": f"row-{index}",
            "title": rng.choice([None, None, "", "Harvest", "Обзор"]),
            "text": rng.choice(texts + texts[:2] * 3),
            "note": rng.choice([None, None, "", "see also"]),
            "site": rng.choice("ab"),
            "votes": rng.choice([None, *range(2**60, 2**60 + 9)]),
            "meta": rng.choice([None, *({"body": story} for story in stories[:9])]),
        }
        for index in range(count)
    ]  # fmt: skip


def split_into_chunks(table):
    """Return `table` in chunks that have offsets, including an empty one."""
    return pyarrow.concat_tables([table[:7], table[7:7], table[7:50], table[50:]])


def cast_strings(table, string_type):
    schema = [
        field.with_type(string_type) if field.type == "string" else field for field in table.schema
    ]
    return split_into_chunks(table.cast(pyarrow.schema(schema)))


def build_dataset(table):
    return datasets.Dataset(table, fingerprint="test")  # it cannot hash a table of pyarrow 24


def build_shuffled_dataset(table):
    order = np.random.default_rng(0).permutation(len(table))
    return build_dataset(split_into_chunks(table.take(order))).select(order.argsort())


NULLABLE_DTYPES = {pyarrow.int64(): pandas.Int64Dtype()}
CONVERTERS = {
    "arrow": split_into_chunks,
    "arrow-large": lambda table: cast_strings(table, pyarrow.large_string()),
    "arrow-view": lambda table: cast_strings(table, pyarrow.string_view()),
    "arrow-dictionary": lambda table: cast_strings(table, pyarrow.dictionary("int32", "string")),
    "pandas": lambda table: table.to_pandas(types_mapper=NULLABLE_DTYPES.get),
    "pandas-object": lambda table: pandas.DataFrame(table.to_pydict(), dtype=object),
    "pandas-arrow": lambda table: table.to_pandas(types_mapper=pandas.ArrowDtype),
    "polars": polars.from_arrow,
    "polars-categorical": lambda table: polars.from_arrow(table).cast(
        {polars.String: polars.Categorical}
    ),
    "polars-lazy": lambda table: polars.from_arrow(table).lazy(),
    "dataset": build_dataset,
    "dataset-mapped": lambda table: build_shuffled_dataset(table).with_format("numpy"),
}
LIBRARIES = ["arrow", "pandas", "polars", "dataset"]


def build_table(library, **columns):
    return CONVERTERS[library](pyarrow.table(columns))


def get_values(table, name):
    if isinstance(table, datasets.Dataset):
        return list(table.with_format(None)[name])
    frame = narwhals.from_native(table).lazy().collect()
    return pyarrow.chunked_array(frame[name]).to_pylist()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"text_field": ["note", "text"], "title_field": "title", "scope_field": "site"},
        {"text_field": "meta.body", "owner_field": "site"},
        {"keep": "longest", "id_field": "id"},
        {"keep": "max:votes", "keywords": 3},
        {"keep": "last", "protect_numbers": "on"},
    ],
    ids=str,
)
def test_results_equal_those_of_run(settings, cli, tmp_path):
    rows = generate_rows()
    corpus.write_jsonl(tmp_path / "in.jsonl", rows)
    config = "\n".join(
        f"{name.replace('_', '-')} = {json.dumps(v)}" for name, v in settings.items()
    )
    (tmp_path / "settings.toml").write_text(config)
    assert cli("run", "in.jsonl", "--out", "out", "--config", "settings.toml").status == 0
    lines, alerts = (
        list(map(json.loads, (tmp_path / f"out/{name}.jsonl").read_bytes().splitlines()))
        for name in ("keywords", "duplicates")
    )
    scores = {
        alert["id"]: match["score"]
        for alert in alerts
        for match in alert["matches"]
        if match["id"] == alert["cluster"]
    }
    expected = {
        "dedup_status": [line["status"] for line in lines],
        "dedup_cluster": [line["cluster"] for line in lines],
        "dedup_score": [scores.get(line["id"]) for line in lines],
    }
    if "keywords" in settings:
        expected["dedup_keywords"] = [[tag["term"] for tag in line["keywords"]] for line in lines]
    kept_ids = [line["id"] for line in lines if line["status"] != "duplicate"]
    assert 10 < len(kept_ids) < len(rows) - 10
    for index, (name, convert) in enumerate(CONVERTERS.items()):
        table = convert(pyarrow.Table.from_pylist(rows))
        speed = {"batch_size": 40 + index, "threads": 1 + index % 2}
        annotated, kept = (call(table, **settings, **speed) for call in (annotate, deduplicate))
        assert type(annotated) is type(kept) is type(table)
        assert {column: get_values(annotated, column) for column in expected} == expected, name
        assert get_values(kept, "id") == kept_ids, name


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "settings",
    [{}, {"text_field": ["text", "note"], "title_field": "title"}, {"tokens_field": "tokens"},
     {"max_document_bytes": 9, "change_field": "note"}, {"measure": "edit"},
     {"measure": "fields", "text_field": ["text", "note", "title"]}],
)  # fmt: skip
def test_parse_columns_equals_parsing_each_row(settings, seed):
    rng, parser = random.Random(seed), DocumentParser(parse_settings(settings))
    choices = {name: [None, "", "cocoa", "дождь"] for name in ("id", "title", "text", "note")}
    choices["note"] += ["page\fbreak"] * (seed == 1)
    choices["tokens"] = [[None], [None, 7], [None, ["a"]]][seed]
    rows = [{name: rng.choice(values) for name, values in choices.items()} for _ in range(200)]
    table = split_into_chunks(pyarrow.Table.from_pylist(rows))[3:]
    actual = parse_columns(parser, dict(zip(table.column_names, table.columns, strict=True)), 197)
    expected = parser.parse_objects(rows[3:])
    assert actual.errors == expected.errors
    assert list(actual.get_valid_documents()) == list(expected.get_valid_documents())


@pytest.mark.parametrize("call", [deduplicate, annotate])
def test_string_columns_create_no_python_object_per_row(call, monkeypatch):
    texts = [f"text number {index}" for index in range(4000)]
    table = pyarrow.table({"id": texts, "title": texts, "text": texts})
    call(table)
    block_counts = []

    def count_blocks(self):
        block_counts.append(len(tracemalloc.take_snapshot().traces))
        return {}

    monkeypatch.setattr("streamdedup.connectors.dataframe.TableSink.commit_batch", count_blocks)
    tracemalloc.start()
    try:
        call(table, threads=1)
    finally:
        tracemalloc.stop()
    assert len(block_counts) == 1 and block_counts[0] < len(texts) // 2


@pytest.mark.parametrize(
    "index",
    [
        pandas.Index([9, 7, 5, 3, 1], name="number"),
        pandas.Index(list("aabba")),
        pandas.MultiIndex.from_arrays([list("aabba"), [1, 1, 2, 2, 1]], names=["x", "y"]),
        pandas.date_range("2024-01-01", periods=5, tz="UTC"),
    ],
    ids=["integer", "duplicate", "multi-level", "datetime"],
)
def test_pandas_index_dtypes_and_unconvertible_columns_are_preserved(index):
    columns = {
        "text": pandas.array(TEXTS, "string"),
        7: pandas.Categorical(list("xyzyx")),
        ("a", "b"): pandas.array([1, None, 3, 4, 5], "Int8"),
        "objects": [object(), {1}, 2j, b"\xff", len],
    }
    frame = pandas.DataFrame(columns, index=index).rename_axis(columns="field")
    frame.attrs["source"] = "survey"
    original = frame.copy()
    kept, annotated = deduplicate(frame), annotate(frame)
    assert_frame_equal(kept, original.iloc[[0, 1, 3]], check_freq=False)
    assert_frame_equal(annotated.iloc[:, :4], original)
    assert_frame_equal(frame, original)
    assert kept.attrs == annotated.attrs == {"source": "survey"}
    assert annotated["dedup_status"].tolist() == STATUSES
    assert annotated["dedup_cluster"].tolist() == [0, 1, 0, 3, 1]


@pytest.mark.parametrize(
    ("names", "text_field"),
    [([0, 1], 1), ([0, 1], [1]), (["n", " Text"], None),
     (pandas.MultiIndex.from_tuples([("n", ""), ("review", "body")]), "review.body")],
)  # fmt: skip
def test_column_names_are_matched_as_strings(names, text_field):
    frame = pandas.DataFrame(list(enumerate(TEXTS)), columns=names)
    assert_frame_equal(deduplicate(frame, text_field=text_field), frame.iloc[[0, 1, 3]])
    annotated = annotate(frame, text_field=text_field)
    assert annotated["dedup_status"].tolist() == STATUSES
    assert annotated.columns.nlevels == frame.columns.nlevels


@pytest.mark.parametrize("prefix_length", [0, 150])  # pandas infers a type from the first values
def test_mixed_object_column_equals_detector(prefix_length):
    values = [f"text {index}" for index in range(prefix_length)]
    values += [7, "7", 7.0, 2**70, True, None, np.nan, pandas.NA, "a\ud800", {"a": 1}, ["x"], "x"]
    annotated = annotate(
        pandas.DataFrame({"text": pandas.Series(values, dtype=object)}), errors="keep"
    )
    expected = Detector().add([{"text": value} for value in values])
    assert annotated["dedup_status"].tolist() == [result.status for result in expected]
    assert get_values(annotated, "dedup_reason") == [result.reason for result in expected]


def test_arrow_schema_survives_types_without_filter_kernels():
    nested_views = pyarrow.array([[str(n)] for n in range(5)], pyarrow.list_(pyarrow.string_view()))
    columns = {"text": TEXTS, "views": nested_views}
    columns["runs"] = pyarrow.compute.run_end_encode(pyarrow.array([1, 1, 2, 2, 3]))
    table = pyarrow.table(columns, metadata={"origin": "survey"})
    kept = deduplicate(table)
    assert kept.schema.equals(table.schema, check_metadata=True)
    assert kept.to_pylist() == [table.to_pylist()[index] for index in (0, 1, 3)]
    assert annotate(table).schema.metadata == table.schema.metadata
    assert len(deduplicate(table, text_field="views", keep="min:runs")) == 5


def test_polars_object_column_is_preserved():
    objects = [object() for _ in TEXTS]
    frame = polars.DataFrame({"text": TEXTS, "item": polars.Series(objects, dtype=polars.Object)})
    assert deduplicate(frame)["item"].to_list() == [objects[index] for index in (0, 1, 3)]


def test_dataset_keeps_features_and_format():
    dataset = build_table("dataset", text=TEXTS, label=[0, 1, 0, 1, 1])
    dataset = dataset.cast_column("label", datasets.ClassLabel(names=["no", "yes"]))
    dataset = dataset.with_format("numpy", columns=["label"])
    for result in (deduplicate(dataset), annotate(dataset)):
        assert result.features["label"] == dataset.features["label"]
        assert result.format["type"] == "numpy" and "text" not in result[0]
    assert dataset.column_names == ["text", "label"]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("keep", ["first", "longest"])
def test_empty_table(library, keep):
    table = build_table(library, text=pyarrow.array([], "string"))
    assert get_values(deduplicate(table, keep=keep), "text") == []
    annotated = annotate(table, keep=keep, keywords=2, errors="keep")
    assert get_values(annotated, "dedup_cluster") == get_values(annotated, "dedup_keywords") == []
    assert list(join(table)) == []


@pytest.mark.parametrize("library", LIBRARIES)
def test_equal_ids_have_no_meaning_unless_id_field_is_given(library):
    table = build_table(library, id=[5, 5, 5, 6], text=[STORY, STORY, OTHER_STORY, OTHER_STORY])
    annotated = annotate(table)
    assert get_values(annotated, "dedup_status") == ["original", "duplicate"] * 2
    assert get_values(annotated, "dedup_cluster") == [0, 0, 2, 2]
    assert [(pair.left, pair.right) for pair in join(table)] == [(5, 5), (5, 6)]
    annotated = annotate(table, id_field="id")
    assert get_values(annotated, "dedup_status") == ["original", "repeat", "original", "duplicate"]
    assert get_values(annotated, "dedup_cluster") == [5, 5, 5, 5]
    with pytest.raises(SettingError, match="cannot reorder revisions"):
        deduplicate(table, id_field="id", keep="last")


def build_invalid_strings(values):
    return pyarrow.array(values, "binary").view("string")


@pytest.mark.parametrize(
    ("columns", "settings", "expected_reason"),
    [
        ({"text": build_invalid_strings([b"a", b"\xf7\xbf\xbf\xbf", b"a"])}, {}, "text is not UTF"),
        ({"text": [b"a b", b"\xff", b"a b"]}, {"keep": "longest"}, "text is not UTF-8"),
        ({"id": build_invalid_strings([b"1", b"\xff", b"3"])}, {}, "id is not UTF-8"),
        ({"id": ["1", "x" * 5000, "3"]}, {}, "the id is over"),
        ({"text": ["a b", "a b" * 9, "a b"]}, {"max_document_bytes": 9}, "the document is over"),
        ({"site": ["a", None, "a"]}, {"scope_field": "site"}, "the record has no site"),
    ],
)  # fmt: skip
def test_unreadable_row_raises_or_is_kept(columns, settings, expected_reason):
    table = pyarrow.table({"number": [0, 1, 2], "text": ["a b"] * 3} | columns)
    with pytest.raises(
        InputError, match=f"position 1 of the table cannot be read: {expected_reason}"
    ):
        deduplicate(table, **settings)
    assert get_values(deduplicate(table, errors="keep", **settings), "number") == [0, 1]
    annotated = annotate(table, errors="keep", **settings)
    assert get_values(annotated, "dedup_status") == ["original", "rejected", "duplicate"]
    assert get_values(annotated, "dedup_reason")[1].startswith(expected_reason)
    assert get_values(annotated, "dedup_score") == [None, None, 1.0]


@pytest.mark.parametrize(
    ("table", "settings", "error_type", "message"),
    [
        ([STORY], {}, TypeError, "got list"),
        (pandas.Series(TEXTS), {}, TypeError, "got Series"),
        (datasets.DatasetDict(), {}, TypeError, "got DatasetDict"),
        (pandas.DataFrame({"title": ["t"], "body": ["b"]}), {}, InputError,
         "no column text; its columns are: title, body"),
        (pandas.DataFrame([["a", "b"]], columns=["text"] * 2), {}, InputError, "rename"),
        (pyarrow.table({"text": ["a"]}), {"owner_field": "site"}, InputError, "no column site"),
        (pyarrow.table({"text": ["a"]}), {"keep": "max:date"}, InputError, "no column date"),
        (pyarrow.table({"text": ["a"], "m": [{"a": 1}]}), {"owner_field": "m.b"}, InputError,
         "no record has the field m.b"),
        (pyarrow.table({"text": ["a"]}), {"keep": "max:text"}, InputError, "cannot order"),
        (pyarrow.table({"text": ["a"]}), {"keep": "last", "window": 5}, SettingError, "window"),
        (pyarrow.table({"text": ["a"]}), {"errors": "drop"}, SettingError, "errors cannot be"),
        (pyarrow.table({"text": ["a"], "dedup_score": [1]}), {}, InputError, "already has"),
    ],
)  # fmt: skip
def test_invalid_argument_raises(table, settings, error_type, message):
    with pytest.raises(error_type, match=message):
        annotate(table, **settings)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    "values",
    [[0.5, None, 2.5, 1.0], ["2024-01-09", None, "2024-11-01", "2024-02-01"],
     [datetime.date(2024, month, 1) if month else None for month in (1, 0, 11, 2)],
     pyarrow.array([2**60, None, 2**60 + 9, 2**60 + 2], pyarrow.timestamp("ns", "UTC"))],
    ids=["float", "string", "date", "timestamp"],
)  # fmt: skip
def test_keep_orders_by_column(library, values):
    table = build_table(library, number=range(4), text=[STORY] * 4, rank=values)
    assert get_values(deduplicate(table, keep="max:rank"), "number") == [2]
    assert get_values(annotate(table, keep="min:rank"), "dedup_cluster") == [0] * 4


def test_state_carries_clusters_between_tables_and_failed_call_stores_nothing(tmp_path):
    settings = {"state": tmp_path / "seen.db", "batch_size": 1}
    with pytest.raises(InputError):
        deduplicate(pandas.DataFrame({"id": [1, 2], "text": [STORY, {}]}), **settings)
    assert len(deduplicate(pandas.DataFrame({"id": [1], "text": [STORY]}), **settings)) == 1
    annotated = annotate(polars.DataFrame({"id": [2, 3], "text": [OTHER_STORY, STORY]}), **settings)
    assert annotated.drop("text").rows() == [(2, "original", "2", None), (3, "duplicate", "1", 1.0)]


@pytest.mark.parametrize("library", CONVERTERS)
def test_join_of_tables_equals_join_of_mappings(library):
    rows = generate_rows()
    table = CONVERTERS[library](pyarrow.Table.from_pylist(rows))
    with warnings.catch_warnings(action="error"):
        assert list(join(table, batch_size=50)) == list(join(rows)) != []
        assert list(join(["a", rows[0]], table)) == list(join(["a", rows[0]], rows)) != []


@pytest.mark.parametrize("is_terminal", [True, False])
@pytest.mark.parametrize("call", [deduplicate, lambda table: list(join(table))])
def test_progress_is_shown_only_in_a_terminal(call, is_terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr("streamdedup.api.tables._PROGRESS_DELAY_SECONDS", 0)
    call(pyarrow.table({"text": TEXTS}))
    assert ("rows/s" in stream.getvalue()) == is_terminal
