"""Stands between the watcher and a Dovecot's plain port, to count what passes and to break it."""

import socket
import threading
from contextlib import suppress

from tests.servers.process import free_port


class Proxy:
    """`on_command(line)` sees each line from the client first, and cuts the connection by giving True.

    A connection falls silent when it sends the bytes `hang_on`.
    """

    def __init__(self, dovecot):
        self.dovecot, self.port = dovecot, free_port()
        self.commands, self.on_command = [], lambda line: False
        self.hang_on = None
        self.connections = self.most_at_once = 0
        self._open, self._silent, self._sockets = set(), set(), []
        self._listener = socket.create_server(("127.0.0.1", self.port), backlog=100)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *error):
        self._close(self._listener, *self._sockets)

    def account(self, user="alice"):
        return self.dovecot.account(user) | {"port": self.port, "tls": "none"}

    def count(self, word):
        return sum(word in line for line in self.commands)

    def drop(self):
        """Closes the connections that are open now."""
        self._close(*self._open)

    def silence(self):
        """Passes nothing more on the connections that are open now, as a NAT does that has forgotten them."""
        self._silent |= self._open

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self.dovecot.port))
                self._sockets += [client, server]
                self._open.add(client)
                self.connections += 1
                self.most_at_once = max(self.most_at_once, len(self._open))
                for job in (self._ask, self._answer):
                    threading.Thread(target=job, args=(client, server), daemon=True).start()

    def _ask(self, client, server):
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), client.makefile("rb") as lines:
            for line in lines:
                self.commands.append(line)
                if line.endswith(b" LOGOUT\r\n"):
                    self._open.discard(client)
                if self.on_command(line):
                    break
                if self.hang_on and self.hang_on in line:
                    self._silent.add(client)
                if client not in self._silent:
                    server.sendall(line)
        self._open.discard(client)
        self._close(client, server)

    def _answer(self, client, server):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while data := server.recv(1 << 16):
                if client not in self._silent:
                    client.sendall(data)
        if client not in self._silent:
            self._close(client)

    def _close(self, *sockets):
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
