"""The whole loop on real servers: train, deliver, drag the mistakes, send them again, and restart.

    sudo unshare --net sh -c 'ip link set lo up && .venv/bin/python -m benchmarks.loop CORPUS/index'

The servers are the private ones that scripts/test unpacks. The tests run this loop on mail of their own.
"""

import argparse
import re
import tempfile
from collections import Counter
from contextlib import ExitStack, redirect_stdout
from io import StringIO
from pathlib import Path

from tests import mail
from tests.servers.dovecot import Dovecot
from tests.servers.postfix import Postfix
from tests.servers.process import wait_for
from tests.servers.sendmail import Sendmail
from tests.servers.smtp import crlf
from tests.servers.winnow import Winnow
from winnow_core.reading.mailboxes import read_index

HOME = {"ham": "INBOX", "spam": "Junk"}
PATIENCE = 600


def loop(labelled, winnow, mail_server, dovecot):
    """Counts what happens to the second half of these (label, message) pairs, after training on the first."""
    half, scratch = len(labelled) // 2, winnow.config.parent
    winnow("train", "--index", mail.write_index(scratch / "first", labelled[:half]))
    second = mail.write_index(scratch / "second", labelled[half:]).parent / "data"
    messages = dict(enumerate(labelled[half:]))
    home = {number: HOME[label] for number, (label, _) in messages.items()}
    counts = Counter(trained=half)

    def deliver(numbers, tag):
        """The folder, UID and score of each. The envelope sender tells the copies apart."""
        with mail_server.connect() as client:
            for number in numbers:
                client.sendmail(f"{tag}-{number}@example.net", "alice@example.org", crlf(messages[number][1]))
        return wait_for(lambda: _stored(dovecot, tag, len(numbers)), "delivery", PATIENCE)

    winnow.watches(dovecot)
    with winnow.serve(behind=mail_server) as milter, winnow.watch() as watcher:
        first = deliver(messages, "first")
        counts.update(f"{messages[number][0]} in {folder}" for number, (folder, _, _) in first.items())
        mistakes = [number for number in messages if first[number][0] != home[number]]
        counts["dragged"] = len(mistakes)

        with dovecot.login() as client:
            wait_for(lambda: client.folder_exists("Misfiled"), "the watcher to create Misfiled")
            for number in mistakes:
                client.select_folder(first[number][0])
                client.move(first[number][1], "Misfiled")
            wait_for(lambda: not client.folder_status("Misfiled")[b"MESSAGES"], "the watcher", PATIENCE)
        moved = _stored(dovecot, "first", len(messages))
        counts["moved to the right folder"] = sum(moved[number][0] == home[number] for number in mistakes)
        lessons = winnow.json("lessons", "--limit", len(labelled))
        counts["learned"] = sum(lesson["origin"] == "correction" for lesson in lessons)

        before = deliver(messages, "again"), winnow.json("check", second)
        counts["right when sent again"] = sum(before[0][number][0] == home[number] for number in mistakes)
        counts["other mistakes then"] = sum(before[0][n][0] != home[n] for n in messages.keys() - mistakes)

        servers = (dovecot, milter, watcher, mail_server)
        for server in reversed(servers):
            server.stop()
        for server in servers:
            server.start()
        after = deliver(messages, "later"), winnow.json("check", second)
        counts["same score after the restart"] = sum(
            before[0][number][2] == after[0][number][2] and before[1][number] == after[1][number]
            for number in messages
        )
    return counts


def _stored(dovecot, tag, expected):
    """Nothing until that many have come."""
    found = {}
    with dovecot.login() as client:
        for folder in HOME.values():
            client.select_folder(folder, readonly=True)
            uids = client.search(["HEADER", "Return-Path", f"<{tag}-"])
            for uid, data in client.fetch(uids, "RFC822.HEADER").items():
                number = re.match(rb"Return-Path: <\w+-(\d+)@", data[b"RFC822.HEADER"])[1]
                score = re.search(rb"^X-Spam-Score: (\S+)", data[b"RFC822.HEADER"], re.M)[1]
                found[int(number)] = folder, uid, score
    return found if len(found) == expected else None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("index", type=Path, help="a corpus in the TREC format")
    parser.add_argument("--sendmail", action="store_true", help="in place of Postfix")
    arguments = parser.parse_args()
    labelled = [
        (label, re.sub(rb"\AFrom .*\n", b"", each.raw)) for label, each in read_index(arguments.index)
    ]
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(StringIO()))  # the servers' logs
        winnow = Winnow(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        dovecot = stack.enter_context(Dovecot())
        mail_server = stack.enter_context((Sendmail if arguments.sendmail else Postfix)(dovecot))
        counts = loop(labelled, winnow, mail_server, dovecot)
    for name, count in counts.items():
        print(f"{count:7,}  {name}")


if __name__ == "__main__":
    main()
