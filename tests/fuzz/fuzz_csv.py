"""Fuzz the CSV parser: python -m tests.fuzz.fuzz_csv -max_total_time=600 -max_len=400

The kernels run as plain Python, so that atheris sees their branches and an index error raises.
"""

import os
import sys

import atheris
import numpy as np

os.environ["NUMBA_DISABLE_JIT"] = "1"

with atheris.instrument_imports(include=["streamdedup"]):
    from streamdedup.kernels import intrinsics

    def match_bytes_between(text, index, low, high):
        block = text[index : index + intrinsics.BLOCK_BYTES]
        assert index >= 0 and len(block) == intrinsics.BLOCK_BYTES, (
            "the vector load is out of bounds"
        )
        mask = np.packbits((low <= block) & (block <= high), bitorder="little")
        return int.from_bytes(mask.tobytes(), "little")

    # Intrinsics exist only in compiled code.
    intrinsics.mask_bytes_in_range, intrinsics.count_bits = match_bytes_between, int.bit_count
    intrinsics.find_lowest_bit = lambda bits: (
        (bits & -bits).bit_length() - 1 if bits else intrinsics.BLOCK_BYTES
    )

    from streamdedup.formats.cells import Dialect
    from tests.fuzz.table_oracles import check_csv_rows, check_table_lines


def check_input(data):
    if len(data) >= 2:
        separator, chunk_bytes, text = b",\t"[data[0] & 1], data[1] + 8, data[2:]
        check_csv_rows(text, Dialect(separator, bool(data[0] & 2)), chunk_bytes)
        check_table_lines(text, bytes([separator]), chunk_bytes)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check_input)
    atheris.Fuzz()
