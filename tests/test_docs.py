"""The documentation's examples run, and its tables match the code."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from benchmarks import chart
from streamdedup.settings import DECLARATIONS
from streamdedup.settings.declaration import format_value, to_flag_name

REPOSITORY_ROOT = Path(__file__).parents[1]
DOC_PAGES = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/**/*.md"))]


def extract_code_blocks(language, pages=DOC_PAGES):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [block for page in pages for block in pattern.findall(page.read_text("utf-8"))]


@pytest.mark.parametrize("code", extract_code_blocks("python"), ids=lambda _: "")
def test_python_examples_run(code, monkeypatch):
    monkeypatch.chdir(REPOSITORY_ROOT)
    namespace = {}
    exec(code, namespace)
    assert {"detector", "join", "deduplicate", "annotate"} & set(namespace)


def test_readme_run_commands_produce_documented_alert(cli, tmp_path):
    shutil.copytree(REPOSITORY_ROOT / "examples", tmp_path / "examples")
    lines = "".join(extract_code_blocks("sh", DOC_PAGES[:1])).splitlines()
    commands = [
        shlex.split(line, comments=True) for line in lines if line.startswith("streamdedup run")
    ]
    stdout_result, directory_result = (cli(*command[1:]) for command in commands)
    assert stdout_result.out.startswith(extract_code_blocks("json", DOC_PAGES[:1])[0])
    assert (directory_result.status, Path("out/news/duplicates.jsonl").read_text()) == (
        0,
        stdout_result.out,
    )


def render_settings_table():
    rows = []
    for name, declaration in DECLARATIONS.items():
        default = format_value(declaration.default)
        cell = default if default == "none" else f"`{default}`"
        marker = " ●" * declaration.is_persisted
        rows.append(f"| `{to_flag_name(name)}`{marker} | {cell} | {declaration.description} |\n")
    return "".join(rows)


def test_settings_page_matches_declarations():
    assert render_settings_table() in (REPOSITORY_ROOT / "docs/settings.md").read_text("utf-8")


def test_relative_links_and_anchors_resolve():
    for page in DOC_PAGES:
        for relative_path, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            target = page.parent / relative_path if relative_path else page
            assert target.exists(), (page.name, relative_path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
                anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in anchors, (page.name, anchor)


def test_recommend_example_prints_recommendations(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["recommend.py"])
    runpy.run_path(REPOSITORY_ROOT / "examples/recommend.py")
    assert '{"id": "u1", "recommended": ["Metropolis", "Jaws"]}' in capsys.readouterr().out


def test_chart_matches_benchmarks_page():
    page = (REPOSITORY_ROOT / "docs/benchmarks.md").read_text("utf-8")
    assert len(list(chart.parse_throughput_tables(page))) >= 3
    assert (REPOSITORY_ROOT / "docs/speed.svg").read_text("utf-8") == chart.render_chart(page)
