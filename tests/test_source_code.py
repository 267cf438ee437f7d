"""Preset `code`: its tokens, and the reading of source trees."""

import json
import random
import re
import string
import unicodedata
from pathlib import Path

import pytest

from streamdedup import Detector, SettingError
from streamdedup.settings import parse_settings
from streamdedup.text.folds import TextNormalizer
from tests.support import get_statuses

PROGRAM = "def scale(x, y):\n    return [x * y, x - y]  # größer\n"
OTHER_PROGRAM = "int main(void) { return argc > 1 ? 0 : 1; }\n"


def write_tree(content_by_name):
    for name, content in content_by_name.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def run_code(cli, *arguments, command="run"):
    """Return the kept paths, the dropped paths and the terminal output."""
    status, _, errors = cli(command, *arguments, "--preset", "code", "--out", "out", "--force")
    assert status == 0, errors
    alerts = map(json.loads, Path("out/duplicates.jsonl").read_text().splitlines())
    return Path("out/unique.txt").read_text().splitlines(), [a["id"] for a in alerts], errors


def test_code_tokens_equal_regular_expression_tokens():
    rng, alphabet = random.Random(0), [*string.printable, *"aA_ éÉßЖж≠→«", "e\u0301"]
    texts = ["".join(rng.choices(alphabet, k=rng.randrange(200))) for _ in range(200)]
    normalizer = TextNormalizer(parse_settings({"preset": "code"}))
    tokens = normalizer.tokenize_texts([text.encode() for text in texts])
    expected = [
        t for text in texts for t in re.findall(r"\w+|\S", unicodedata.normalize("NFC", text))
    ]
    assert [token.decode() for token in tokens.get_strings(slice(None))] == expected
    pairs = set(zip(expected, tokens.hashes.tolist(), strict=True))
    assert len(pairs) == len(set(expected)) == len(set(tokens.hashes.tolist()))


@pytest.mark.parametrize("keywords", [0, 5])
def test_case_and_punctuation_are_significant_and_layout_is_not(keywords):
    variants = ["f(a)", "F(a)", "f[a]", "f(*a)", "f(&a)", "f('a')", "f(a);", "f(_a)", "f.a", "f|a"]
    results = Detector(preset="code", keywords=keywords).add([*variants, "f (\r\n\ta )"])
    assert get_statuses(results) == ["original"] * len(variants) + ["duplicate"]


def test_state_keeps_code_tokens_and_ignores_licence(tmp_path):
    licence = " ".join(f"# Term {index}, as-is." for index in range(100))
    (tmp_path / "licence.txt").write_text(licence)
    texts = [f"{licence}\n{PROGRAM}", f"{licence}\n{PROGRAM.upper()}"]
    assert get_statuses(Detector(preset="code").add(texts)) == ["original", "duplicate"]
    Detector(preset="code", ignore=tmp_path / "licence.txt", state=tmp_path / "s.db").close()
    with Detector(state=tmp_path / "s.db") as detector:
        assert get_statuses(detector.add([*texts, PROGRAM])) == ["original"] * 2 + ["duplicate"]


@pytest.mark.parametrize("settings", [{"fold": "stems"}, {"measure": "cosine"}])
def test_code_preset_rejects_settings_that_fold_case(settings):
    with pytest.raises(SettingError, match="does not apply"):
        Detector(preset="code", **settings)


@pytest.mark.parametrize("pattern", ["src", "src/**/*"])
def test_only_source_files_of_tree_are_read(pattern, cli):
    write_tree({
        "src/a.py": PROGRAM, "src/lib/b.py": PROGRAM, "src/lib/__init__.py": "",
        "src/main.C": OTHER_PROGRAM, "src/Makefile": "all: main", "src/package.json": "{}",
        "src/notes.md": PROGRAM, "src/a.pyc": b"\xa7\r\r\n\0\0", "src/video.ts": b"G@\0\x10",
        "src/.git/hooks/c.py": PROGRAM, "src/CVS/Base/a.py": PROGRAM,
    })  # fmt: skip
    Path("src/0-link.py").symlink_to("a.py")
    Path("src/broken.py").symlink_to("missing.py")
    kept, dropped, errors = run_code(cli, pattern)
    assert kept == ["src/Makefile", "src/a.py", "src/lib/__init__.py", "src/main.C"]
    assert dropped == ["src/lib/b.py"]
    assert "Left out 6 file(s)" in errors and "rejected" not in errors


@pytest.mark.parametrize(
    "arguments",
    [["src/**/*.xyz"], ["src/a.xyz", "src/lib/b.xyz"], ["src", "--format", "source"]],
)
def test_unlisted_suffix_is_read_on_request(arguments, cli):
    write_tree({"src/a.xyz": PROGRAM, "src/lib/b.xyz": PROGRAM, "src/a.o": b"\x7fELF\0"})
    assert run_code(cli, *arguments)[:2] == (["src/a.xyz"], ["src/lib/b.xyz"])


def test_encodings_are_detected_per_file(cli):
    declared = "#!/bin/python\n# -*- coding: koi8-r -*-\nname = 'привет'\n"
    write_tree({
        "src/a.py": PROGRAM, "src/b.py": PROGRAM.encode("utf-16"),
        "src/c.py": PROGRAM.encode("utf-8-sig"), "src/d.py": PROGRAM.encode("latin-1"),
        "src/e.py": declared, "src/f.py": declared.encode("koi8-r"),
        "src/g.py": b"# coding: hex\n'\xff'", "src/h.py": b"# coding: unknown\n'\xff'",
    })  # fmt: skip
    kept, dropped, _ = run_code(cli, "src/*.py", "--threshold", 1)
    assert kept == [f"src/{name}.py" for name in "aegh"]
    assert dropped == [f"src/{name}.py" for name in "bcdf"]


def test_named_binary_file_is_rejected(cli):
    write_tree({"a.py": PROGRAM, "b.c": OTHER_PROGRAM, "c.so": b"\x7fELF\0"})
    kept, _, errors = run_code(cli, "a.py", "b.c", "c.so")
    assert kept == ["a.py", "b.c"] and "c.so: it has a NUL byte" in errors


def test_code_preset_reads_shards_of_code(cli):
    lines = "".join(json.dumps({"text": t}) + "\n" for t in (PROGRAM, PROGRAM.upper(), PROGRAM))
    write_tree({"shards/part-0.jsonl": lines})
    status, output, _ = cli("run", "shards", "--preset", "code")
    assert (status, [json.loads(line)["seq"] for line in output.splitlines()]) == (0, [3])


@pytest.mark.parametrize("extra_files", [{}, {"src/notes.md": "Notes"}])
@pytest.mark.parametrize("pattern", ["src", "src/*"])
def test_source_tree_without_preset_suggests_it(pattern, extra_files, cli):
    write_tree({"src/a.py": PROGRAM, "src/b.py": PROGRAM, **extra_files})
    assert "--preset code" in cli("run", pattern)[2]
