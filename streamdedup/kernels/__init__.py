"""Shared support for Numba kernels: compiler decorators, hashes, arrays and hash tables."""
