"""A loopback Redis proxy that can drop the reply to a request that Redis has executed."""

import contextlib
import socket
import threading
from urllib.parse import urlsplit


class LossyProxy:
    def __init__(self, url):
        self._target = ("127.0.0.1", urlsplit(url).port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        self.dropped_reply_count = 0
        self._drop_callbacks = []
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def drop_next_append_reply(self, on_drop=lambda: None):
        """Drop one append's reply, calling `on_drop` before the client is disconnected."""
        self._drop_callbacks.append(on_drop)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _close_socket(self._listener)

    def _accept_connections(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._forward_replies, args=[client], daemon=True).start()

    def _forward_replies(self, client):
        with contextlib.suppress(OSError), socket.create_connection(self._target) as server:
            for connection in (client, server):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            append_event = threading.Event()
            threading.Thread(
                target=_forward_requests, args=[client, server, append_event], daemon=True
            ).start()
            while reply := server.recv(1 << 20):
                if append_event.is_set() and reply.endswith(b":1\r\n") and self._drop_callbacks:
                    self._drop_callbacks.pop()()
                    self.dropped_reply_count += 1
                    break
                if not reply.endswith(b"+QUEUED\r\n"):
                    append_event.clear()
                client.sendall(reply)
        _close_socket(client)


def _forward_requests(client, server, append_event):
    with contextlib.suppress(OSError):
        while request := client.recv(1 << 20):
            if b"add_entry()" in request:
                append_event.set()
            server.sendall(request)
    _close_socket(server)


def _close_socket(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
