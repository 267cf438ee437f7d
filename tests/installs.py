"""`python -m tests.installs` tests the installed package. It needs a package index.

It installs the wheel, alone and with each extra, and a git URL, each in a new environment outside
the checkout. Then it runs the tests that need no server with every dependency at its lower bound.
`--lowest` does only that, and passes any further arguments to pytest.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
import urllib.request
import venv
from pathlib import Path

from packaging.requirements import Requirement

from tests import formats

ROOT = Path(__file__).parents[1]
TEXT = "Fog closed the harbour for three hours and the ferries stayed in"
RECORDS = [{"id": "a", "text": TEXT}, {"id": "b", "text": TEXT.upper()}]
LIBRARY_SCRIPT = f"""
from streamdedup import Detector
first, second = Detector().add({RECORDS})
assert (second.status, second.cluster) == ("duplicate", "a") and first.keywords
"""
DEVELOPMENT_EXTRAS = {"dev", "bench", "fuzz"}
DOCUMENT_ENCODERS = {
    "html": lambda text: f"<p>{text}",
    "docx": formats.encode_word,
    "pdf": formats.encode_pdf,
}


def run_command(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def assert_duplicate_is_detected(bin_directory, directory, format_name):
    if format_name in DOCUMENT_ENCODERS:
        for record in RECORDS:
            formats.write_file(
                directory / format_name / f"{record['id']}.{format_name}",
                DOCUMENT_ENCODERS[format_name](record["text"]),
            )
    else:
        formats.write_file(
            directory / format_name / f"in.{format_name}",
            formats.encode_records(RECORDS, format_name),
        )
    run_command(
        bin_directory / "streamdedup",
        "run",
        format_name,
        "--out",
        f"{format_name}-out",
        cwd=directory,
    )
    assert (
        json.loads((directory / f"{format_name}-out/summary.json").read_text())["duplicate"] == 1
    ), format_name


def assert_server_detects_duplicate(bin_directory, directory):
    command = [bin_directory / "streamdedup", "serve", "--port=0"]
    with subprocess.Popen(command, cwd=directory, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr if "Serving on" in line).split()[-1]
            body, headers = json.dumps(RECORDS).encode(), {"Content-Type": "application/json"}
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            results = json.load(opener.open(urllib.request.Request(f"{url}/add", body, headers)))
            assert results[1]["status"] == "duplicate"
        finally:
            server.kill()


def verify_installation(requirement, extras, directory):
    """Install `requirement` and exercise the library, the CLI and each of `extras`.

    Every installation reuses one path in `directory`, so that the kernels are compiled only once.
    """
    start_time, bin_directory = time.monotonic(), directory / "environment/bin"
    venv.create(bin_directory.parent, clear=True, with_pip=True)
    run_command(
        bin_directory / "pip", "install", "--quiet", "--disable-pip-version-check", requirement
    )
    working_directory = Path(tempfile.mkdtemp(dir=directory))
    run_command(bin_directory / "python", "-c", LIBRARY_SCRIPT, cwd=working_directory)
    for feature in ("jsonl", *extras):
        if feature == "serve":
            assert_server_detects_duplicate(bin_directory, working_directory)
        else:
            assert_duplicate_is_detected(bin_directory, working_directory, feature)
    run_command(
        bin_directory / "streamdedup", "report", "jsonl-out", "jsonl", cwd=working_directory
    )
    print(f"Verified: {requirement} ({time.monotonic() - start_time:.0f} s)", flush=True)


def pin_lower_bounds(project, extras):
    """Return `name==version` for each requirement of the package and of `extras`."""
    optional = (line for extra in extras for line in project["optional-dependencies"][extra])
    pins = []
    for requirement in map(Requirement, [*project["dependencies"], *optional]):
        is_applicable = requirement.marker is None or requirement.marker.evaluate()
        if is_applicable and requirement.name != project["name"]:
            bounds = [bound.version for bound in requirement.specifier if bound.operator == ">="]
            assert bounds, f"{requirement} has no lower bound in pyproject.toml"
            pins.append(f"{requirement.name}=={bounds[0]}")
    return pins


def run_tests_at_lower_bounds(wheel, pins, directory, pytest_arguments):
    """Test tools and indirect dependencies get the newest versions that `pins` allow."""
    bin_directory = directory / "lowest/bin"
    venv.create(bin_directory.parent, with_pip=True)
    run_command(
        bin_directory / "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
        f"{wheel}[dev]",
        *pins,
    )
    print(f"Testing with {' '.join(pins)}", flush=True)
    command = [bin_directory / "python", "-m", "pytest", "-p", "tests.without_servers", "-rfE"]
    subprocess.run([*command, *pytest_arguments], check=True, cwd=ROOT)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lowest", action="store_true", help="only test the lower bounds")
    arguments, pytest_arguments = parser.parse_known_args()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = sorted(project["optional-dependencies"].keys() - {"all", *DEVELOPMENT_EXTRAS})
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        # The new environments must neither import the checkout nor write to the user's cache.
        os.environ.pop("PYTHONPATH", None)
        os.environ["NUMBA_CACHE_DIR"] = str(directory / "kernels")
        run_command(
            sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", directory, ROOT
        )
        [wheel] = directory.glob("*.whl")
        if not arguments.lowest:
            verify_installation(str(wheel), [], directory)
            for extra in extras:
                verify_installation(f"{wheel}[{extra}]", [extra], directory)
            # Older versions of pip require a host in the URL.
            verify_installation(f"streamdedup[all] @ git+file://localhost{ROOT}", extras, directory)
        pins = pin_lower_bounds(project, extras)
        run_tests_at_lower_bounds(wheel, pins, directory, pytest_arguments)


if __name__ == "__main__":
    main()
