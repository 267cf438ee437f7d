"""Fuzz the JSON array parser: python -m tests.fuzz.fuzz_json_array -max_total_time=600"""

import sys

import atheris

with atheris.instrument_imports(include=["streamdedup.formats"]):
    from tests.fuzz.table_oracles import check_json_values

# Python's decoder is compiled, so coverage cannot lead the fuzzer to these by itself.
TOKENS = [
    b'{"text":', b'"\\ud800"', b'"\\ud83d\\ude00"', b"NaN", b"-Infinity", b"null", b"true",
    b"1.5e+3", b'{"a":[1,"]"]}', b'"\\""', '"北😀"'.encode(), b"[", b"]", b"}", b",", b"1" * 1500,
    b"[" * 400,
]  # fmt: skip
EXPANSIONS = [bytes([byte]) for byte in range(256)]
EXPANSIONS[1:9], EXPANSIONS[14 : 6 + len(TOKENS)] = TOKENS[:8], TOKENS[8:]


def check_input(data):
    if data:
        text = b"".join(EXPANSIONS[byte] for byte in data[1:])
        check_json_values(text, data[0] % 16 + 1 + len(text) // 64)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check_input)
    atheris.Fuzz()
