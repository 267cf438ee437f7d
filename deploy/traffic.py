"""Prints synthetic news as JSON Lines at a fixed rate.

The records are new stories, edited copies, repeats and a few invalid records:

python deploy/traffic.py | streamdedup send -
"""

import argparse
import json
import random
import secrets
import time
from collections import deque

COMMODITIES = (
    "cocoa",
    "coffee",
    "copper",
    "cotton",
    "wheat",
    "sugar",
    "rubber",
    "timber",
    "nickel",
)
COUNTRIES = ("Ghana", "Brazil", "Chile", "India", "Canada", "Kenya", "Norway", "Peru", "Vietnam")
ACTORS = ("growers", "traders", "exporters", "banks", "ports", "unions", "shippers", "insurers")
PRICE_CHANGES = ("rose", "fell", "doubled", "stalled", "recovered", "slipped", "steadied", "jumped")
CAUSES = ("drought", "floods", "strikes", "tariffs", "frost", "storms", "mergers", "subsidies")


def generate_story(rng: random.Random) -> dict[str, str]:
    commodity, country = rng.choice(COMMODITIES), rng.choice(COUNTRIES)
    sentences = [
        f"{rng.choice(ACTORS).title()} in {rng.choice([country, *COUNTRIES])} said that "
        f"{commodity} prices {rng.choice(PRICE_CHANGES)} by {rng.randrange(2, 90)} points "
        f"after {rng.choice(CAUSES)}."
        for _ in range(rng.randrange(5, 12))
    ]
    return {
        "title": f"{commodity.title()} {rng.choice(PRICE_CHANGES)} in {country}",
        "text": " ".join(sentences),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, default=5, help="records per second")
    parser.add_argument("--count", type=int, default=18_000, help="total number of records")
    options = parser.parse_args()
    rng, run_id = random.Random(), secrets.token_hex(2)
    recent_records: deque[dict[str, str]] = deque(maxlen=200)
    for index in range(options.count):
        record_id, random_value = f"sample-{run_id}-{index}", rng.random()
        if not recent_records or random_value > 0.2:
            recent_records.append(record := {"id": record_id} | generate_story(rng))
        elif random_value > 0.03:
            source = rng.choice(recent_records)
            record = source | {
                "id": record_id,
                "text": f"{source['text']} Reprinted with permission.",
            }
        elif random_value > 0.005:
            record = rng.choice(recent_records)
        else:
            record = {"id": record_id, "body": "This one has no text field."}
        print(json.dumps(record), flush=True)
        time.sleep(1 / options.rate)


if __name__ == "__main__":
    main()
