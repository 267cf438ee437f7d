"""Test certificates: a CA, a server and a client signed by it, and a self-signed "stranger"."""

from tests.services import common

_OPENSSL_COMMAND = ["openssl", "req", "-x509", "-noenc", "-days", "2", "-newkey", "ec"]
_OPENSSL_COMMAND += ["-pkeyopt", "ec_paramgen_curve:P-256"]


class Certificates:
    def __init__(self, directory):
        common.require_program("openssl", "openssl (version 3)")
        self._directory = directory
        signing_options = [
            "-CA",
            self.get_certificate_path("authority"),
            "-CAkey",
            self.get_key_path("authority"),
        ]
        signing_options += ["-addext", "basicConstraints=CA:FALSE"]
        self._create_certificate("authority", "-addext", "keyUsage=keyCertSign")
        self._create_certificate(
            "server", *signing_options, "-addext", "subjectAltName=IP:127.0.0.1"
        )
        self._create_certificate("client", *signing_options)
        self._create_certificate("stranger")

    def get_certificate_path(self, name):
        return self._directory / f"{name}.crt"

    def get_key_path(self, name):
        return self._directory / f"{name}.key"

    def _create_certificate(self, name, *options):
        output_options = [
            "-out",
            self.get_certificate_path(name),
            "-keyout",
            self.get_key_path(name),
        ]
        common.run_command([*_OPENSSL_COMMAND, "-subj", f"/CN={name}", *output_options, *options])
