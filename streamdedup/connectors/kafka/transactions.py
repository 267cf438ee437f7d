"""Decides whether a transactional id can be reused after a failure.

With KAFKA-20734, a broker ends a transaction without writing its marker to a partition that has no
leader. The same producer's next marker there would commit the aborted batch.
"""

from contextlib import closing

from streamdedup.connectors.kafka.clients.factory import create_client
from streamdedup.core.errors import StreamdedupError
from streamdedup.settings import Settings


def check_transactions_ended(settings: Settings, topics: list[str], producer_id: int) -> bool:
    """Raise if `producer_id` has an open transaction on `topics` after its id was reopened.

    Returns False if the client lacks the Read permission that the check needs.
    """
    with closing(create_client(settings).open_admin()) as admin:
        start_offsets = admin.find_open_transactions(topics, producer_id)
    if start_offsets is None:
        return False
    open_transactions = [
        f"{partition} from offset {offset}" for partition, offset in sorted(start_offsets.items())
    ]
    if open_transactions:
        raise StreamdedupError(
            f"Kafka ended a transaction of producer {producer_id} but left it open on "
            f"{', '.join(open_transactions)} (KAFKA-20734), which blocks read_committed consumers: "
            'abort it with kafka-transactions.sh, as "Kafka versions" in docs/worker.md describes'
        )
    return True
