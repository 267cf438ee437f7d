"""Binary search and top-k selection for use inside kernels."""

from streamdedup.kernels.compiler import inline
from streamdedup.kernels.types import F64, I32, Array


@inline
def insert_ranked(
    candidate: int, scores: F64, tie_breakers: I32, ranking: I32, ranked_count: int
) -> int:
    """Insert `candidate` into `ranking[:ranked_count]`, and return the new count.

    `candidate` indexes `scores` and `tie_breakers`. The order is by descending score, then by
    ascending tie breaker. The last element of `ranking` is scratch space, so it holds at most
    `len(ranking) - 1` candidates.
    """
    index, score = ranked_count, scores[candidate]
    while index > 0:
        previous = ranking[index - 1]
        if scores[previous] > score or (
            scores[previous] == score and tie_breakers[previous] < tie_breakers[candidate]
        ):
            break
        ranking[index] = previous
        index -= 1
    ranking[index] = candidate
    return min(ranked_count + 1, len(ranking) - 1)


@inline
def count_below(sorted_values: Array, value: int) -> int:
    """Return how many of `sorted_values` are less than `value`, by binary search.

    Numba's `searchsorted` would make every process import SciPy at startup.
    """
    low, high = 0, len(sorted_values)
    while low < high:
        middle = (low + high) // 2
        if sorted_values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def partition_smallest(values: Array, count: int) -> None:
    """Move the `count` smallest values to the front, unordered, by Hoare's quickselect."""
    low, high = 0, len(values) - 1
    while low < count <= high:
        pivot, left, right = values[(low + high) // 2], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        if count <= right:
            high = right
        else:
            low = left
