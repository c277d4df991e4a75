"""A loopback TCP proxy that records what a client sends, and can hold back, slow or cut a server's replies."""

import socket
import threading
import time
from contextlib import suppress


class Proxy:
    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self._sent = bytearray()
        self.port = self._listener.getsockname()[1]
        self.silent = False
        self.seconds_a_byte = 0
        self.cuts = 0  # replies still to be cut short
        self.received = 0
        self.heard = threading.Event()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        for each in [self._listener, *self._sockets]:
            _hang_up(each)
            each.close()

    def hang_up(self):
        """Drop every open connection, as a restarting server or a load balancer does."""
        for each in self._sockets:
            _hang_up(each)

    def take(self):
        """The bytes that clients have sent since the last call."""
        sent, self._sent = bytes(self._sent), bytearray()
        return sent

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._sockets.append(client)
                try:
                    server = socket.create_connection(self._target)
                except OSError:
                    _hang_up(client)
                    continue
                self._sockets.append(server)
                for ends in ((client, server, True), (server, client, False)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, outbound):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if outbound:
                    self._sent += data
                    sink.sendall(data)
                    self.heard.set()
                elif self.cuts and len(data) > 100:
                    self.cuts -= 1
                    sink.sendall(data[:100])
                    break
                elif not self.silent:
                    self.received += len(data)
                    while self.seconds_a_byte and data:
                        time.sleep(self.seconds_a_byte)
                        data = data[sink.send(data[:1]) :]
                    sink.sendall(data)
        _hang_up(sink)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
