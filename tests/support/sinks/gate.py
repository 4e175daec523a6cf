"""A TCP proxy on this machine that fails as a network does."""

import asyncio
import contextlib
import socket
import threading
import time

POSTGRES_IS_READY = b"Z\0\0\0\5I"


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


class Gate:
    def __init__(self, target_port):
        self._target, self._sockets, self._trap = target_port, [], None
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._is_down, self._answers = False, threading.Event()
        self._answers.set()
        self.replied_bytes = self.round_trips = 0
        threading.Thread(target=self._accept, daemon=True).start()

    @contextlib.contextmanager
    def outage(self):
        self._is_down = True
        self._cut(*self._sockets)
        yield
        self._is_down = False

    @contextlib.contextmanager
    def stalled(self):
        """Requests arrive, and their replies are held back."""
        self._answers.clear()
        yield
        self._answers.set()

    def lead_to(self, target_port):
        """As a failover does: every connection breaks, and new ones reach another server."""
        self._target = target_port
        self._cut(*self._sockets)

    def trap(self, marker, landed=None, then=lambda: None):
        """Cuts the connection of the next request that holds `marker`, after calling `then`. With `landed`, the
        request is passed on until that is true, and its reply is lost. Returns an event that says it happened."""
        self._trap = (marker.encode(), landed, then, sprung := threading.Event())
        return sprung

    def close(self):
        self._answers.set()
        self._cut(self._listener, *self._sockets)
        for one in [self._listener, *self._sockets]:
            one.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self._listener.accept()[0]:
                if self._is_down:
                    client.close()
                    continue
                server, muted = socket.create_connection(("127.0.0.1", self._target)), threading.Event()
                for one in (client, server):
                    one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.append(one)
                for pump in (self._requests, self._replies):
                    threading.Thread(target=pump, args=(client, server, muted), daemon=True).start()

    def _requests(self, client, server, muted):
        recent = b""
        with contextlib.suppress(OSError):
            while data := client.recv(1 << 16):
                recent = recent[-100:] + data
                if (trap := self._trap) and trap[0] in recent:
                    self._trap = None
                    muted.set()
                    threading.Thread(target=self._spring, args=(client, server, *trap[1:]), daemon=True).start()
                    if trap[1] is None:
                        return
                server.sendall(data)
        self._cut(client, server)

    def _spring(self, client, server, landed, then, sprung):
        if landed:
            eventually(landed)
        then()
        sprung.set()
        self._cut(client, server)

    def _replies(self, client, server, muted):
        with contextlib.suppress(OSError):
            while data := server.recv(1 << 16):
                self._answers.wait()
                self.replied_bytes += len(data)
                self.round_trips += data.count(POSTGRES_IS_READY)
                if not muted.is_set():
                    client.sendall(data)
        self._cut(client, server)

    @staticmethod
    def _cut(*sockets):
        for one in sockets:
            with contextlib.suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def behind_tls(target_port, tls):
    """Yields a port that speaks TLS, and passes what it hears to the target."""

    async def pump(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def relay(reader, writer):
        replies, requests = await asyncio.open_connection("127.0.0.1", target_port)
        await asyncio.gather(pump(reader, requests), pump(replies, writer))

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        server = runner.run(asyncio.start_server(relay, "127.0.0.1", 0, ssl=tls))
        loop = runner.get_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield server.sockets[0].getsockname()[1]
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            server.close()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
