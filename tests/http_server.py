"""Runs the HTTP service on a free loopback port, in a thread or as a subprocess."""

import contextlib
import subprocess
import sys
import threading

import httpx

from streamdedup.server.server import Server, bind_socket, get_url
from streamdedup.server.service import Service
from streamdedup.settings import parse_settings
from streamdedup.settings.declaration import to_flag_name


def create_client(url):
    return httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60)


@contextlib.contextmanager
def serve_in_thread(**values):
    """Run the service in a thread with the settings `values`, and yield a client."""
    settings = parse_settings({"port": 0} | values)
    with bind_socket(settings) as listener, Service(settings) as service:
        listener.listen()
        server, url = Server(service), get_url(listener)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with create_client(url) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextlib.contextmanager
def serve_in_process(**values):
    """Run the `serve` command, and yield the process and its URL once it is listening."""
    flags = [f"--{to_flag_name(name)}={value}" for name, value in ({"port": 0} | values).items()]
    command = [sys.executable, "-m", "streamdedup", "serve", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            log_text = ""
            while "Serving on " not in log_text:
                line = process.stderr.readline()
                assert line, f"serve has stopped: {log_text}"
                log_text += line
            yield process, log_text.split()[-1]
        finally:
            process.kill()
