"""`python -m benchmarks.rensa_script INPUT OUTPUT` writes the lines that rensa finds unique."""

import sys
from itertools import compress

import msgspec
from rensa import RMinHashDeduplicator

from benchmarks.shingling import THRESHOLD, compute_shingles, get_text


def main(input_path, output_path):
    index, decode = RMinHashDeduplicator(THRESHOLD, 128, True), msgspec.json.Decoder().decode
    with open(input_path, "rb") as lines, open(output_path, "wb") as output:  # noqa: PTH123
        while batch := lines.readlines(1 << 20):
            pairs = (
                (str(record["id"]), compute_shingles(get_text(record)))
                for record in map(decode, batch)
            )
            output.writelines(compress(batch, index.add_pairs(pairs)))


if __name__ == "__main__":
    main(*sys.argv[1:])
