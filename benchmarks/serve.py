"""Latency of `check` over HTTP against a large state, compared with a request that does no work."""

import argparse
import contextlib
import http.client
import json
import random
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from streamdedup import Detector
from tests import corpus, http_server, services

BATCH_SIZE = 20_000


def populate_state(state, document_count, request_count):
    """Store synthetic documents, and return request bodies: half edited copies, half new texts."""
    rng, queries = random.Random(0), []
    with Detector(state=state) as detector:
        for start in range(0, document_count, BATCH_SIZE):
            texts = [
                corpus.generate_text(rng) for _ in range(min(BATCH_SIZE, document_count - start))
            ]
            detector.add([{"id": start + index, "text": text} for index, text in enumerate(texts)])
            originals = rng.choices(texts, k=request_count * len(texts) // document_count // 2)
            queries += [corpus.edit_text(rng, text) for text in originals]
    queries += [corpus.generate_text(rng) for _ in queries]
    rng.shuffle(queries)
    return [json.dumps({"text": text}).encode() for text in queries]


def time_requests(url, method, path, bodies):
    """Send `bodies` sequentially on one connection, print latencies, and return the responses."""
    latencies, responses = [], []
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        for body in bodies:
            start = time.perf_counter()
            connection.request(method, path, body, {"Content-Type": "application/json"})
            responses.append(connection.getresponse().read())
            latencies.append(time.perf_counter() - start)
    median, p99, maximum = np.percentile(latencies, [50, 99, 100]) * 1000
    print(
        f"{method + ' ' + path:<14}median {median:.2f} ms, p99 {p99:.2f} ms, "
        f"slowest {maximum:.1f} ms"
    )
    return list(map(json.loads, responses))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=1_000_000)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--redis", action="store_true", help="keep the state in Redis, not a file")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        state = directory / "state.db"
        if arguments.redis:
            state = stack.enter_context(services.create_redis_server(directory / "redis")).url
        bodies = populate_state(state, arguments.documents, arguments.requests)
        _, url = stack.enter_context(http_server.serve_in_process(state=state))
        print(f"{len(bodies):,} requests of each kind, against {arguments.documents:,} documents")
        time_requests(url, "GET", "/health", [None] * len(bodies))
        for path in ("/check", "/add"):
            match_count = sum(
                bool(response["matches"]) for response in time_requests(url, "POST", path, bodies)
            )
            print(f"{'':<14}{match_count:,} had a match")


if __name__ == "__main__":
    main()
