"""The milter protocol: callbacks that collect a message, ask the policy, and apply its decision.

They run on libmilter's threads, any callback on any thread, and all but the last send no reply.
"""

import logging
from typing import Any

import milter
from milter import NOREPLY

from winnow_milter.daemon.policy import Policy
from winnow_milter.daemon.threadstate import ThreadState
from winnow_milter.daemon.transaction import Peer, Transaction

_ACTIONS = milter.ADDHDRS | milter.CHGHDRS | milter.SETSYMLIST
_SKIPPED = milter.P_NODATA | milter.P_NOEOH | milter.P_NOUNKNOWN
_SILENT = (
    milter.P_NR_CONN
    | milter.P_NR_HELO
    | milter.P_NR_MAIL
    | milter.P_NR_RCPT
    | milter.P_NR_HDR
    | milter.P_NR_BODY
)
# DKIM signs the space after a header's colon, so it must reach us as it was sent.
_OPTIONS = _SKIPPED | _SILENT | milter.P_HDR_LEADSPC

_logger = logging.getLogger(__name__)


class _Connection:
    transaction: Transaction  # from MAIL to the message's end

    def __init__(self, keeps_space: bool) -> None:
        self.peer = Peer()
        self.keeps_space = keeps_space


class Callbacks:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._thread_state = ThreadState()

    def register(self) -> None:
        milter.set_connect_callback(self._connect)
        milter.set_helo_callback(self._helo)
        milter.set_envfrom_callback(self._mail)
        milter.set_envrcpt_callback(self._recipient)
        milter.set_header_callback(self._header)
        milter.set_body_callback(self._body)
        milter.set_eom_callback(self._end)
        milter.set_abort_callback(self._reset)
        # Accepting at an error would let a sender skip the filter with a bad HELO.
        milter.set_exception_policy(milter.CONTINUE)
        milter.set_flags(_ACTIONS)
        milter.register("winnow", negotiate=self._negotiate)

    def _negotiate(self, context: "milter.Context", offer: list[int]) -> int:
        self._thread_state.clear()
        actions, options = offer[0] & _ACTIONS, offer[1] & _OPTIONS
        offer[:] = actions, options, 0, 0
        context.setpriv(_Connection(bool(options & milter.P_HDR_LEADSPC)))
        if actions & milter.SETSYMLIST:
            # Sendmail gives the queue id at the start of a message, and Postfix at its end.
            context.setsymlist(milter.M_ENVFROM, "{auth_authen} i")
            context.setsymlist(milter.M_EOM, "i")
        return milter.CONTINUE

    def _connect(self, context: "milter.Context", host: str, family: int, origin: Any) -> int:
        if isinstance(origin, tuple):
            # Both mail servers put the address in brackets when the client has no verified name.
            context.getpriv().peer = Peer(origin[0], origin[1], "" if host.startswith("[") else host)
        return NOREPLY

    def _helo(self, context: "milter.Context", name: str) -> int:
        context.getpriv().peer.helo = name
        return NOREPLY

    def _mail(self, context: "milter.Context", sender: bytes, *parameters: bytes) -> int:
        connection: _Connection = context.getpriv()
        authenticated = bool(_macro(context, "{auth_authen}"))
        connection.transaction = Transaction(
            connection.peer, authenticated, b":" if connection.keeps_space else b": "
        )
        if not authenticated:
            self._policy.look_up(connection.transaction, sender)
        return NOREPLY

    def _recipient(self, context: "milter.Context", address: bytes, *parameters: bytes) -> int:
        context.getpriv().transaction.recipient(address)
        return NOREPLY

    def _header(self, context: "milter.Context", name: str, value: bytes) -> int:
        if context.getpriv().transaction.header(name, value):
            self._read(context)
        return NOREPLY

    def _body(self, context: "milter.Context", chunk: bytes) -> int:
        if context.getpriv().transaction.body(chunk):
            self._read(context)
        return NOREPLY

    def _read(self, context: "milter.Context") -> None:
        with self._thread_state:
            context.getpriv().transaction.read()

    def _end(self, context: "milter.Context") -> int:
        connection: _Connection = context.getpriv()
        queue_id = _macro(context, "i") or "NOQUEUE"
        try:
            with self._thread_state:
                decision = self._policy.decide(connection.transaction, queue_id)
            if decision.refusal:
                context.setreply("550", "5.7.1", decision.refusal)
                return milter.REJECT
            if decision.cleans:
                # From the last: Postfix renumbers the later ones at each removal, and is slow to pass a gap.
                for name, place in reversed(connection.transaction.forged):
                    context.chgheader(name, place, None)
            space = " " if connection.keeps_space else ""
            # At the top, no number of other headers can push ours out of a reader's sight.
            for name, value in reversed(decision.added):
                context.addheader(name, space + value, 0)
            return milter.CONTINUE
        except milter.error:
            _logger.warning("%s: the mail server left before it had the verdict", queue_id)
            return milter.CONTINUE
        finally:
            self._reset(context)

    def _reset(self, context: "milter.Context") -> int:
        vars(context.getpriv()).pop("transaction", None)  # an idle session holds no message
        return milter.CONTINUE


def _macro(context: "milter.Context", name: str) -> str | None:
    try:
        return context.getsymval(name)
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")
