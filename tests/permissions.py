"""Parses the minimum permissions from docs/security.md, so that the documented ACLs are tested."""

import re
import shlex
from pathlib import Path

from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

_SECURITY_DOC_PATH = Path(__file__).parents[1] / "docs/security.md"


def read_redis_acl_rules(namespace):
    command = re.search(
        r"ACL SETUSER dedup on '>PASSWORD' (.*?)```", _SECURITY_DOC_PATH.read_text(), re.DOTALL
    )
    arguments = shlex.split(command[1].replace("streamdedup", namespace))
    return [argument for argument in arguments if argument.strip()]


def read_kafka_acl_rules(pipeline):
    """Return a `(resource_type, name, is_prefix, operation)` tuple for each documented ACL."""
    output_topics = map(pipeline.get_topic_name, ("keywords", "duplicates", "rejected", "unique"))
    resources = {
        "Each input topic": [("TOPIC", pipeline.get_topic_name("input"), False)],
        "Each output topic": [("TOPIC", topic, False) for topic in output_topics],
        "The group": [("GROUP", pipeline.name, False)],
        "Transactional ids with the prefix `<group>-`": [
            ("TRANSACTIONAL_ID", f"{pipeline.name}-", True)
        ],
    }
    operations_by_row = dict(
        re.findall(r"(?m)^\| (.*?) \| (.*?) \|$", _SECURITY_DOC_PATH.read_text())
    )
    return [
        (*resource, operation.replace("Configs", "_Configs").upper())
        for row, row_resources in resources.items()
        for resource in row_resources
        for operation in operations_by_row[row].split(", ")
    ]


def grant_kafka_acls(brokers, principal, rules):
    def build_acl(resource_type, name, is_prefix, operation):
        pattern_type = ACLResourcePatternType["PREFIXED" if is_prefix else "LITERAL"]
        resource = ResourcePattern(ResourceType[resource_type], name, pattern_type)
        return ACL(principal, "*", ACLOperation[operation], ACLPermissionType.ALLOW, resource)

    with KafkaAdminClient(bootstrap_servers=brokers) as admin:
        assert not admin.create_acls([build_acl(*rule) for rule in rules])["failed"]
