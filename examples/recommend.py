"""Recommends to each user the items of the users whose sets are most similar.

Pass a JSON Lines file with `id` and `tokens`, or no argument to use a small built-in example.
"""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

from streamdedup import join

users = [
    {"id": "u1", "tokens": ["Alien", "Solaris", "Stalker"]},
    {"id": "u2", "tokens": ["Alien", "Solaris", "Stalker", "Metropolis"]},
    {"id": "u3", "tokens": ["Alien", "Solaris", "Jaws"]},
    {"id": "u4", "tokens": ["Casablanca", "Vertigo", "Jaws"]},
]
if len(sys.argv) > 1:
    users = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]

items_by_user = {user["id"]: set(user["tokens"]) for user in users}
votes_by_user = defaultdict(Counter)
for pair in join(users, threshold=0.2):
    for user, neighbour in ((pair.left, pair.right), (pair.right, pair.left)):
        votes_by_user[user].update(
            dict.fromkeys(
                sorted(items_by_user[neighbour] - items_by_user[user], key=str), pair.score
            )
        )

for user, weights in votes_by_user.items():
    print(json.dumps({"id": user, "recommended": [item for item, _ in weights.most_common(5)]}))
