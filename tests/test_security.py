"""TLS, authentication and minimal permissions on real Kafka and Redis servers."""

import secrets
from contextlib import closing
from itertools import chain, islice

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import UserScramCredentialUpsertion

from streamdedup import Detector, SettingError, StreamdedupError
from streamdedup.connectors.kafka.clients.kafka_python.config import build_client_options
from streamdedup.connectors.kafka.topic_follower import follow_topic
from streamdedup.connectors.kafka.topics import prepare_topics
from streamdedup.settings import parse_settings
from tests import corpus, permissions
from tests.services import common, local
from tests.support import get_statuses
from tests.topics import build_flags

RECORDS = corpus.generate_documents(60, max_distance=15)
SCRAM_MECHANISMS = ("SCRAM-SHA-256", "SCRAM-SHA-512")


@pytest.fixture(scope="module")
def credentials(kafka_server, certificates):
    """Map each authentication method to its principal and settings."""
    with KafkaAdminClient(bootstrap_servers=kafka_server.address) as admin:
        for mechanism in SCRAM_MECHANISMS:
            admin.alter_user_scram_credentials(
                [UserScramCredentialUpsertion("scram", mechanism, "scram-secret")]
            )

    def build_listener_settings(listener, **settings):
        brokers = f"127.0.0.1:{kafka_server.ports[listener]}"
        return {
            "brokers": brokers,
            "kafka_ca_file": certificates.get_certificate_path("authority"),
            **settings,
        }

    def build_sasl_credentials(mechanism, user):
        sasl_settings = {
            "kafka_sasl": mechanism,
            "kafka_user": user,
            "kafka_password": f"{user}-secret",
        }
        return f"User:{user}", build_listener_settings("PASSWORD", **sasl_settings)

    certificate_settings = {
        "kafka_cert_file": certificates.get_certificate_path("client"),
        "kafka_key_file": certificates.get_key_path("client"),
    }
    return {
        "certificate": (
            "User:CN=client",
            build_listener_settings("CERTIFICATE", **certificate_settings),
        ),
        "PLAIN": build_sasl_credentials("PLAIN", "plain"),
        **{mechanism: build_sasl_credentials(mechanism, "scram") for mechanism in SCRAM_MECHANISMS},
    }


def prepare_pipeline(pipeline, principal, rules):
    permissions.grant_kafka_acls(pipeline.brokers, principal, rules)
    for kind in ("input", "keywords", "duplicates", "rejected", "unique"):
        pipeline.create_topic(kind)
    pipeline.produce_records([*RECORDS, (b"unreadable",)])


def assert_single_line_error(worker, message):
    assert worker.process.wait(120) == 1
    *earlier_lines, last_line = worker.read_log().splitlines()
    assert message in last_line
    assert all("Reading" in line for line in earlier_lines)


@pytest.mark.parametrize("auth_method", ["certificate", "SCRAM-SHA-512"])
def test_minimal_kafka_permissions_are_sufficient(auth_method, credentials, pipeline, tmp_path):
    principal, settings = credentials[auth_method]
    prepare_pipeline(pipeline, principal, permissions.read_kafka_acl_rules(pipeline))
    if password := settings.get("kafka_password"):
        (tmp_path / "password").write_text(f"{password}\r\n")
        settings = settings | {"kafka_password": None, "kafka_password_file": tmp_path / "password"}
    log_output = pipeline.drain_input(kafka_option="compression.type=zstd", **settings).read_log()
    assert len(pipeline.read_messages("keywords")) == len(RECORDS)
    assert "secret" not in log_output
    assert "Waiting" not in log_output


@pytest.mark.parametrize("auth_method", ["PLAIN", "SCRAM-SHA-256"])
def test_send_and_watch_authenticate_with_environment_password(
    auth_method, credentials, pipeline, cli, tmp_path, monkeypatch
):
    principal, settings = credentials[auth_method]
    topic = pipeline.get_topic_name("input")
    permissions.grant_kafka_acls(pipeline.brokers, principal, [("TOPIC", topic, False, "WRITE")])
    pipeline.create_topic("input")
    for name, value in settings.items():
        monkeypatch.setenv(f"STREAMDEDUP_{name.upper()}", str(value))
    assert (
        cli("send", corpus.write_jsonl(tmp_path / "in.jsonl", RECORDS), "--input-topic", topic)[0]
        == 0
    )
    permissions.grant_kafka_acls(pipeline.brokers, principal, [("TOPIC", topic, False, "READ")])
    with closing(follow_topic(parse_settings(settings), topic, from_start=True)) as batches:
        assert len(list(islice(chain.from_iterable(batches), len(RECORDS)))) == len(RECORDS)


@pytest.mark.parametrize(
    ("denied_permission", "message"),
    [
        (("GROUP", "READ"), "Read on group"),
        (("TRANSACTIONAL_ID", "WRITE"), "Write on the transactional ids"),
        (("TOPIC", "READ"), "-input"),
        (("TOPIC", "WRITE"), "Write on the others"),
    ],
)
def test_missing_kafka_permission_prints_single_line_error(
    denied_permission, message, credentials, pipeline
):
    principal, settings = credentials["PLAIN"]
    rules = [
        (*rule[:3], "DESCRIBE") if (rule[0], rule[3]) == denied_permission else rule
        for rule in permissions.read_kafka_acl_rules(pipeline)
    ]
    prepare_pipeline(pipeline, principal, rules)
    assert_single_line_error(pipeline.start_worker(**settings), message)


@pytest.mark.parametrize(
    ("auth_method", "overrides", "message"),
    [
        ("PLAIN", {}, "may neither see nor create topic nobodys"),
        ("PLAIN", {"kafka_password": "wrong-secret"}, "refused the login"),
        ("SCRAM-SHA-512", {"kafka_password": "wrong-secret"}, "refused the login"),
        ("PLAIN", {"kafka_ca_file": ""}, "cannot trust .* check kafka-ca-file"),
        ("PLAIN", {"kafka_tls": False}, "kafka-tls"),
        ("PLAIN", {"kafka_user": "", "kafka_password": ""}, "kafka-user"),
        ("certificate", {"kafka_cert_file": "", "kafka_key_file": ""}, "certificate"),
        ("certificate", "stranger", "certificate"),
        ("certificate", "localhost", "cannot trust .*[Hh]ostname mismatch"),
        ("certificate", {"kafka_user": "a", "kafka_password": "a-secret"}, "check kafka-sasl"),
        ("certificate", {"kafka_key_file": "/nowhere"}, "cannot use kafka-cert-file"),
    ],
)
def test_rejected_kafka_connection_reports_cause(
    auth_method, overrides, message, credentials, certificates
):
    settings = credentials[auth_method][1]
    if overrides == "stranger":
        overrides = {
            "kafka_cert_file": certificates.get_certificate_path(overrides),
            "kafka_key_file": certificates.get_key_path(overrides),
        }
    elif overrides == "localhost":
        overrides = {"brokers": settings["brokers"].replace("127.0.0.1", overrides)}
    with pytest.raises(StreamdedupError, match=message) as raised:
        prepare_topics(parse_settings(settings | overrides), ["nobodys"])
    assert "secret" not in str(raised.value)


def test_kafka_options_are_passed_to_supporting_clients():
    options = ["client.rack=7", "linger_ms=5", "check-crcs=false", "client_id=a=b"]
    settings = parse_settings({"kafka_option": options})
    consumer = build_client_options(KafkaConsumer, settings)
    producer = build_client_options(KafkaProducer, settings, linger_ms=1000)
    assert (consumer["client_rack"], consumer["check_crcs"]) == ("7", False)
    assert (producer["linger_ms"], producer["client_id"]) == (5, "a=b")
    assert "linger_ms" not in consumer


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kafka_option": "a-secret"}, "as name=value"),
        ({"kafka_option": "ssl_pasword=a-secret"}, "did you mean ssl_password"),
        ({"kafka_option": "isolation.level=read_uncommitted"}, "is set by streamdedup"),
        ({"kafka_option": "linger_ms=a-secret"}, "must be of type int"),
        ({"kafka_option": "compression_type=rar"}, "must be gzip or"),
        ({"kafka_option": "security_protocol=TLS"}, "security_protocol"),
        ({"kafka_password": "a-secret"}, "set both kafka-user and kafka-password"),
        ({"kafka_password": "a-secret", "kafka_password_file": "x"}, "both given"),
        ({"kafka_password_file": "a-secret"}, "cannot read kafka-password-file"),
    ],
)
def test_invalid_kafka_setting_error_omits_its_value(settings, message, pipeline, cli, tmp_path):
    settings = settings | {
        "brokers": pipeline.brokers,
        "input_topic": pipeline.get_topic_name("input"),
    }
    result = cli("send", corpus.write_jsonl(tmp_path / "in.jsonl", RECORDS), *build_flags(settings))
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert message in result.err
    assert "secret" not in result.err + repr(parse_settings(settings | {"kafka_password_file": ""}))


def test_redis_connects_over_tls_with_client_certificate(certificates, tmp_path):
    port, authority = common.reserve_port(), certificates.get_certificate_path("authority")
    options = ["--tls-port", port, "--tls-ca-cert-file", authority]
    options += ["--tls-cert-file", certificates.get_certificate_path("server")]
    options += ["--tls-key-file", certificates.get_key_path("server")]

    def build_url(ca_name="authority", client_name="client"):
        files = f"&ssl_certfile={certificates.get_certificate_path(client_name)}"
        files += f"&ssl_keyfile={certificates.get_key_path(client_name)}"
        return f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificates.get_certificate_path(ca_name)}{files}"

    with local.Redis(tmp_path, *map(str, options)):
        assert get_statuses(Detector(state=build_url()).add(["a", "a"])) == [
            "original",
            "duplicate",
        ]
        for invalid_url, message in [
            (build_url(ca_name="stranger"), "cannot trust Redis .*ssl_ca_certs"),
            (build_url(client_name="stranger"), "certificates|ssl_certfile"),
            (build_url().replace("client.key", "missing.key"), "cannot read ssl_keyfile"),
            (f"redis://127.0.0.1:{port}", "with rediss://"),
        ]:
            with pytest.raises(StreamdedupError, match=message):
                Detector(state=invalid_url)


@pytest.mark.parametrize("kind", ["server", "cluster"])
def test_minimal_redis_permissions_are_sufficient(kind, request, cli, tmp_path):
    deployment = request.getfixturevalue("redis_cluster" if kind == "cluster" else "sentinels")
    url = deployment.url if kind == "cluster" else deployment.nodes[0].url
    name, clients = (
        f"test-{secrets.token_hex(4)}",
        [node.create_client() for node in deployment.nodes],
    )
    for client in clients:
        client.execute_command("ACL", "SETUSER", name, "on", ">a-secret")
        client.execute_command("ACL", "SETUSER", name, *permissions.read_redis_acl_rules(name))
    (tmp_path / "password").write_text("a-secret\n")
    settings = {"state": url.replace("//", f"//{name}@"), "namespace": name}
    settings |= {"redis_password_file": tmp_path / "password"}
    with Detector(window=30, batch_size=10, replicas=int(kind == "server"), **settings) as detector:
        detector.add(RECORDS)
        assert detector.forget([RECORDS[-1]["id"]]) == 1
    assert cli("stats", *build_flags(settings)).status == 0
    denied = [entry for client in clients for entry in client.acl_log(100)]
    assert [e for e in denied if e["username"] == name and "client|" not in e["object"]] == []

    with pytest.raises(StreamdedupError, match=r"refused access .*permissions.*grant it"):
        Detector(**settings | {"namespace": "another"})
    with pytest.raises(StreamdedupError, match="check the user and password"):
        Detector(state=settings["state"], redis_password="wrong")
    with pytest.raises(SettingError, match="both given"):
        Detector(**settings, redis_password="a-secret")
