"""A tree of shards comes out as the same tree, with its partitions and its compression."""

import gzip
import io
import json
import zlib
from pathlib import Path

import pyarrow
import pytest
from pyarrow import dataset, ipc, parquet
from xopen import xopen

from streamdedup import formats as sources
from streamdedup.formats import arrow_table
from streamdedup.settings import parse_settings
from tests import corpus, formats
from tests.formats import MULTI_RECORD_FORMATS, write_file

RECORDS = [
    {"id": "a", "text": "one two three"},
    {"id": "b", "text": "One, two, three!"},
    {"id": "c", "text": "four five six"},
]
TABLE = pyarrow.Table.from_pylist(RECORDS)


def list_files(directory):
    return sorted(str(p.relative_to(directory)) for p in Path(directory).rglob("*") if p.is_file())


def run_successfully(cli, *arguments):
    status, _, errors = cli("run", *arguments, "--out", "out", "--force")
    assert status == 0, errors
    return errors


def encode_ipc(table, create_writer, codec=None):
    options = ipc.IpcWriteOptions(compression=codec)
    with create_writer(file := io.BytesIO(), table.schema, options=options) as writer:
        writer.write_table(table)
    return file.getvalue()


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ("data", ["lang=en/0.csv", "lang=en/x/0.csv", "lang=fr/0.csv"]),
        ("data/*/0.csv", ["lang=en/0.csv", "lang=fr/0.csv"]),
        ("data/lang=fr", ["lang=fr/0.csv"]),
        ("data/lang=en/0.csv data/lang=en/x/0.csv", ["lang=en/0.csv", "lang=en/x/0.csv"]),
        ("data/lang=fr more", ["data/lang=fr/0.csv", "more/link.csv"]),
        ("data/*/x/../../../m*/*.csv data/lang=fr", ["lang=fr/0.csv", "more/link.csv"]),
        ("more", ["link.csv"]),
    ],
)
def test_unique_mirrors_tree_below_common_root(inputs, expected, cli):
    for name in ("data/lang=en/0.csv", "data/lang=en/x/0.csv", "data/lang=fr/0.csv", "blob"):
        write_file(name, "text\none")
    Path("more").mkdir()
    Path("more/link.csv").symlink_to("../blob")
    run_successfully(cli, *inputs.split())
    assert list_files("out/unique") == expected


@pytest.mark.parametrize("file_format", ["parquet", "arrow"])
def test_partitioned_output_is_read_as_dataset(file_format, cli):
    table = pyarrow.Table.from_pylist(
        [record | {"lang": lang} for lang in ("a/b=c", "en", None) for record in RECORDS]
    )
    dataset.write_dataset(
        table, "data", format=file_format, partitioning=["lang"], partitioning_flavor="hive"
    )
    for name in ("dataset_info.json", "README.md", "_SUCCESS", "_delta_log/0.json"):
        write_file(f"data/{name}", '{"text": "metadata"}')
    errors = run_successfully(cli, "data", "--scope-field", "lang")
    assert ("Left out" in errors, "has no column" in errors) == (False, False)
    kept = dataset.dataset("out/unique", format=file_format, partitioning="hive").to_table()
    assert kept.equals(table.take([0, 2, 3, 5]))
    reasons = {line["reason"] for line in corpus.read_jsonl(Path("out/rejected.jsonl"))}
    assert reasons == {"the record has no lang, which scope-field requires"}


@pytest.mark.parametrize("suffix", [*MULTI_RECORD_FORMATS, "txt"])
def test_partition_column_is_parsed_and_sent_in_every_format(suffix, cli):
    data = formats.encode_records(RECORDS[:1], suffix) or RECORDS[0]["text"]
    for lang in ("en", "fr"):
        write_file(f"data/title={lang}/lang={lang}/0.{suffix}", data)
    assert cli("run", "data").out.count("\n") == 1  # a title that no setting names is not compared
    assert cli("run", "data", "--scope-field", "lang")[:2] == (0, "")
    settings = parse_settings({"scope_field": "lang"})
    batches = sources.read_raw_batches(sources.find_inputs(["data"], settings), settings)
    messages = [b.format.encode_message(record) for b in batches for record in b.records]
    assert [json.loads(message)["lang"] for message in messages] == ["en", "fr"]
    assert not any("title" in json.loads(message) for message in messages)


def test_field_of_record_overrides_partition_column(cli):
    write_file("data/lang=en/0.jsonl", '{"text": "one"}\n{"text": "one", "lang": "fr"}\n[]')
    write_file("data/lang=fr/0.jsonl", '{"text": "one"}')
    alert = json.loads(cli("run", "data", "--scope-field", "lang").out)
    assert alert["cluster"] == "data/lang=en/0.jsonl:2"


def test_readme_and_state_are_documents_outside_a_dataset(cli):
    for name in ("README.md", "_posts/a.md", "state.json"):
        write_file(f"site/{name}", '{"text": "one"}')
    assert "3 records" in run_successfully(cli, "site")
    Path("site/_posts/a.md").unlink()
    assert "2 records" in run_successfully(cli, "site", "--format", "text")


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz", "zstd"])
def test_each_file_keeps_its_compression(compression, cli):
    Path("data").mkdir()
    for suffix in MULTI_RECORD_FORMATS:
        records = [record | {"text": record["text"] + f" {suffix}" * 3} for record in RECORDS]
        with xopen(f"data/0.{suffix}.{compression}", "wb", 1, 0, format=compression[:3]) as file:
            file.write(formats.encode_records(records, suffix))
    run_successfully(cli, "data")
    assert list_files("out/unique") == list_files("data")
    for path in Path("out/unique").iterdir():
        assert path.read_bytes()[:2] == Path("data", path.name).read_bytes()[:2]
        with xopen(path, "rb", threads=0) as file:
            kept = formats.read_records(write_file(path.stem, file.read()))
        assert [record["id"] for record in kept] == ["a", "c"]


def test_warc_has_a_gzip_member_for_each_record(cli):
    write_file("data/0.warc.gz", gzip.compress(formats.encode_records(RECORDS, "warc")))
    run_successfully(cli, "data")
    first_member = zlib.decompressobj(31).decompress(Path("out/unique/0.warc.gz").read_bytes())
    assert first_member == formats.encode_records(RECORDS[:1], "warc")


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_parquet_keeps_its_codec(codec, cli):
    parquet.write_table(TABLE, "in.parquet", compression=codec)
    run_successfully(cli, "in.parquet")
    source, kept = map(parquet.read_metadata, ("in.parquet", "out/unique.parquet"))
    assert kept.row_group(0).column(1).compression == source.row_group(0).column(1).compression


@pytest.mark.parametrize("codec", [None, "lz4", "zstd"])
@pytest.mark.parametrize("create_writer", [ipc.new_file, ipc.new_stream])
def test_ipc_keeps_its_layout_codec_and_schema(create_writer, codec, cli):
    table = TABLE.append_column("kind", pyarrow.array(["x", "y", "x"]).dictionary_encode())
    table = table.replace_schema_metadata({"source": "test"})
    for source, kept in ((table, table.take([0, 2])), (table[:0], table[:0])):
        run_successfully(cli, write_file("in.arrow", encode_ipc(source, create_writer, codec)))
        data = Path("out/unique.arrow").read_bytes()
        reader = ipc.open_file(data) if create_writer is ipc.new_file else ipc.open_stream(data)
        assert reader.read_all().equals(kept, check_metadata=True)
        magic_numbers = {"lz4": b"\x04\x22\x4d\x18", "zstd": b"\x28\xb5\x2f\xfd"}
        codecs = [name for name, magic in magic_numbers.items() if magic in data]
        assert codecs == [codec] * bool(codec and len(kept))


def test_ipc_views_do_not_retain_dropped_strings(cli):
    view, texts = pyarrow.string_view(), [record["text"] for record in RECORDS]
    table = pyarrow.table({
        "text": pyarrow.array(texts, view),
        "turns": pyarrow.array(
            [[{"content": text}] for text in texts],
            pyarrow.large_list(pyarrow.struct({"content": view})),
        ),
        "pair": pyarrow.array([[text] * 2 for text in texts], pyarrow.list_(view, 2)),
        "by_name": pyarrow.array([[("a", t)] for t in texts], pyarrow.map_(view, view)),
    })  # fmt: skip
    run_successfully(cli, write_file("in.arrow", encode_ipc(table, ipc.new_file)))
    data = Path("out/unique.arrow").read_bytes()
    assert ipc.open_file(data).read_all().equals(pyarrow.concat_tables([table[:1], table[2:]]))
    assert texts[1].encode() not in data


def test_ipc_with_invalid_utf8_rejects_row_and_with_invalid_offsets_fails(cli):
    texts = pyarrow.array([b"one", b"caf\xe9", b"two"]).view(pyarrow.string())
    data = encode_ipc(pyarrow.table({"text": texts}), ipc.new_stream)
    assert "in.arrow:2: text is not UTF-8" in run_successfully(cli, write_file("in.arrow", data))
    damaged = data.replace(b"\3\0\0\0\7\0\0\0", b"\3\0\0\0\7\0\0\7")
    status, _, errors = cli("run", write_file("in.arrow", damaged))
    assert (status, "is it damaged" in errors) == (1, True)


def test_saved_dataset_gets_metadata_of_its_output(cli):
    shard_name, info = "data-00000-of-00001.arrow", {"features": {"text": {}}, "license": "mit"}
    state = {"_data_files": [{"filename": shard_name}], "_fingerprint": "0", "_split": "train"}
    write_file("data/dataset_dict.json", '{"splits": ["train"]}')
    write_file("data/train/state.json", json.dumps(state))
    write_file("data/train/dataset_info.json", json.dumps(info | {"splits": {"train": {}}}))
    for name in (shard_name, "cache-0123.arrow"):
        write_file(f"data/train/{name}", encode_ipc(TABLE, ipc.new_stream))
    for _ in range(2):  # the second run replaces the metadata
        assert "3 records" in run_successfully(cli, "data")
    assert list_files("out/unique") == [n for n in list_files("data") if "cache-" not in n]
    written_state = json.loads(Path("out/unique/train/state.json").read_text())
    assert written_state != state == written_state | {"_fingerprint": "0"}
    assert json.loads(Path("out/unique/train/dataset_info.json").read_text()) == info
    run_successfully(cli, "data", "--annotate")
    assert "features" not in Path("out/annotated/train/dataset_info.json").read_text()


@pytest.mark.parametrize("row_count", [1, 20], ids=["at the end", "during the run"])
def test_error_of_background_write_fails_the_run(row_count, cli, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(arrow_table._Rows, "build_arrow_batch", raise_disk_full)
    table = pyarrow.table({"text": [f"word{index}" for index in range(row_count)]})
    name = write_file("in.parquet", formats.encode_parquet(table))
    status, _, errors = cli("run", name, "--out", "out", "--batch-size", 1, "--threads", 2)
    assert (status, "No space left" in errors, list_files("out")) == (1, True, [])
