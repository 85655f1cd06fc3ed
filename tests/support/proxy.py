"""A TCP proxy on loopback, for the faults that a healthy network will not show."""

import socket
import socketserver
import threading
from contextlib import suppress


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, plane):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"https://127.0.0.1:{self.server_address[1]}"
        self.connections = 0
        # While "hang", bytes vanish; while "refuse", new connections are closed at once.
        self.mode = "pass"
        self._upstream = (plane.address, plane.port)
        self._open = set()
        self._silenced = set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.cut()
        self.server_close()

    def cut(self):
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def silence(self):
        """The connections that are open now go dead without a word. New ones work."""
        self._silenced |= set(self._open)

    def finish_request(self, client, _):
        self.connections += 1
        if self.mode == "refuse":
            return
        with suppress(OSError), socket.create_connection(self._upstream) as server:
            self._open |= {client, server}
            back = threading.Thread(target=self._pump, args=[server, client], daemon=True)
            back.start()
            self._pump(client, server)
            back.join()
            self._open -= {client, server}

    def _pump(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(65536):
                if self.mode != "hang" and source not in self._silenced:
                    sink.sendall(chunk)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
