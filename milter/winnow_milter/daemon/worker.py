"""One process that scores mail. libmilter's threads do that; the main thread does all that can wait."""

import logging
import select
import socket
import time

import msgspec

from winnow_core.errors import UnavailableError
from winnow_milter.daemon.callbacks import Callbacks
from winnow_milter.daemon.child import Child
from winnow_milter.daemon.engine import Engine
from winnow_milter.daemon.log import Trouble
from winnow_milter.daemon.plan import PROBE, Channels, Plan
from winnow_milter.daemon.policy import Policy
from winnow_milter.daemon.recorder import Recorder

TICK_SECONDS = 0.1
PROBE_SECONDS = 1.0
# While the daemon stops, new mail waits for its successor. A silent connection is not worth more of that.
IDLE_SECONDS = 5.0
REBUILD_SECONDS = 10.0  # at the start, mail waits this long for a missing model to be rebuilt
SENT_BATCH = 20  # Message-IDs in one datagram

_logger = logging.getLogger(__name__)


class Worker:
    def __init__(self, plan: Plan, channels: Channels, listening: socket.socket, child: Child) -> None:
        self._plan, self._channels, self._listening, self._child = plan, channels, listening, child
        self._engine = Engine(listening)
        self._recorder = Recorder(plan.site.state, plan.settings, channels.totals)
        self._policy = Policy(plan.site.settings, plan.recipients, self._recorder, self._engine.wake)
        self._callbacks = Callbacks(self._policy)
        self._opening = Trouble("mail is delivered unscored", "mail is scored again")
        self._probe_at = 0.0

    def run(self) -> None:
        self._open_filter()
        if self._policy.filter and not any(self._policy.filter.classifier.taught.values()):
            select.select([self._channels.synced], [], [], REBUILD_SECONDS)
        self._callbacks.register()
        self._engine.start()
        while not self._child.leave_by:
            if time.monotonic() >= self._probe_at:
                self._probe()
            self._tick()
        self._drain()

    def _tick(self) -> None:
        self._child.pause(TICK_SECONDS)
        if not self._engine.running:
            raise UnavailableError("libmilter has stopped")
        if self._child.is_orphan():
            self._child.dismiss(self._plan.settings.stop_seconds, stopping=True)
        self._hand_over()

    def _open_filter(self) -> None:
        if self._policy.filter is None:
            with self._opening:
                self._policy.filter = self._plan.site.filter(daemon=True)

    def _probe(self) -> None:
        """Sends a message the way that mail comes, and tells the supervisor whether it was scored."""
        self._open_filter()
        before = self._policy.probes
        self._engine.client.send(PROBE, queue_id=self._policy.probe_id)
        self._engine.wake()  # libmilter closes a connection that is never used
        self._child.report(scored=self._policy.probes > before)
        self._probe_at = time.monotonic() + PROBE_SECONDS

    def _hand_over(self) -> None:
        self._recorder.flush()
        sent = self._policy.sent
        while sent:
            batch = [sent.popleft() for _ in range(min(len(sent), SENT_BATCH))]
            try:
                self._channels.to_keeper.send(msgspec.msgpack.encode(batch))
            except BlockingIOError:  # the keeper is busy
                sent.extendleft(reversed(batch))
                return

    def _drain(self) -> None:
        """Takes no more connections, and waits for those that are open."""
        child, callbacks = self._child, self._callbacks
        # A socket that dies with us takes along the connections still queued on it.
        patience = time.monotonic() + 2 * TICK_SECONDS
        while (
            child.stopping and select.select([self._listening], [], [], 0)[0] and time.monotonic() < patience
        ):
            time.sleep(0.001)
        self._engine.stop_accepting()
        child.withdraw()
        begun, active_at = callbacks.begun, time.monotonic()
        while True:
            self._tick()
            now = time.monotonic()
            if callbacks.busy or callbacks.begun != begun:
                begun, active_at = callbacks.begun, now
            remaining = self._engine.connections()
            if not remaining or now > child.leave_by or (child.stopping and now > active_at + IDLE_SECONDS):
                break
        self._hand_over()
        if remaining:
            _logger.warning(
                "closed %d connections, %d of them within a message", remaining, len(callbacks.busy)
            )
