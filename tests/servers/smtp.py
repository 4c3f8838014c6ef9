"""What Postfix and Sendmail have in common: an SMTP port, and a socket where they look for the milter."""

import re
import smtplib

from tests.servers.process import Server, free_port, listens


class MailServer(Server):
    """Takes mail for example.org on `port`, asks the milter at `socket`, and delivers to a Dovecot."""

    def __init__(self):
        super().__init__()
        self.port = free_port()

    def ready(self):
        return listens(self.port)

    def connect(self):
        client = smtplib.SMTP("127.0.0.1", self.port, local_hostname="client.example.net", timeout=60)
        client.ehlo()
        return client

    def send(self, raw, to="alice@example.org", sender="sender@example.net"):
        """Sends one message. A refusal raises smtplib's error, such as SMTPDataError."""
        with self.connect() as client:
            client.sendmail(sender, to, crlf(raw))


def crlf(raw):
    return re.sub(rb"\r?\n", b"\r\n", raw)
