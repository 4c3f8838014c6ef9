"""Writes varied ham and spam. The same seed gives the same message; other seeds give others."""

import random
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from email.policy import default
from email.utils import format_datetime

START = datetime(2026, 1, 5, 9, tzinfo=UTC)

COMMON = "the a to of and for with your our this that is will be on in we you please today now more here new"
TOPICS = {
    "ham": [
        "meeting agenda minutes budget review draft quarter planning schedule room slides deadline notes",
        "patch branch compiler regression commit merge kernel release build failure trace bisect test",
        "dinner weekend garden grandma recipe picnic birthday photos train station cousin soup bicycle",
        "choir rehearsal concert tenor score piano hall tickets programme conductor interval encore",
    ],
    "spam": [
        "pills pharmacy discount prescription cheap miracle dosage shipping discreet potency generic",
        "winner lottery prize claim million transfer beneficiary urgent funds inheritance barrister",
        "account suspended verify password immediately unusual billing confirm locked security click",
        "casino jackpot bonus spins crypto profit guaranteed wealth investment exclusive unlimited",
    ],
}
DOMAINS = {"ham": ["example.org", "example.com"], "spam": ["deals.example", "prizes.test", "secure.invalid"]}
SENDERS = {"ham": ["office", "builds", "family", "choir"], "spam": ["offers", "claims", "support", "vip"]}


def message(subject="Hello", body="Hello there.", *, html=None, seed=0, **headers):
    """One message, as bytes with LF line ends. A keyword sets a header: `From=...`, `In_Reply_To=...`."""
    mail = EmailMessage(default)
    usual = {
        "From": "sender@example.net",
        "To": "alice@example.org",
        "Subject": subject,
        "Date": format_datetime(START + timedelta(minutes=seed)),
        "Message_ID": f"<{random.Random(f'{subject} {body} {seed}').getrandbits(64):x}@example.net>",
    }
    for name, value in (usual | headers).items():
        mail[name.replace("_", "-")] = value
    mail.set_content(body)
    if html is not None:
        mail.add_alternative(html, subtype="html")
        mail.set_boundary("next-part")
    return mail.as_bytes()


def write(label, seed=0, **headers):
    chance = random.Random(f"{label} {seed}")
    topic = chance.randrange(len(TOPICS[label]))
    vocabulary = TOPICS[label][topic].split() * 2 + COMMON.split()
    domain = chance.choice(DOMAINS[label])

    def words(least, most):
        return " ".join(chance.choices(vocabulary, k=chance.randint(least, most))).capitalize()

    lines = [f"{words(5, 9)}." for _ in range(chance.randint(3, 9))]
    html = None
    if chance.random() < (0.6 if label == "spam" else 0.2):
        link = f'<a href="https://www.{domain}/{chance.choice(vocabulary)}">{words(1, 3)}</a>'
        html = "".join(f"<p>{line}</p>\n" for line in [*lines, link])
    headers = {"From": f"{SENDERS[label][topic]}@{domain}"} | headers
    return message(words(3, 6), "\n".join(lines), html=html, seed=seed, **headers)


def ham(seed=0, **headers):
    return write("ham", seed, **headers)


def spam(seed=0, **headers):
    return write("spam", seed, **headers)


def mixed(count, seed=0):
    """(label, message) pairs, ham and spam by turns, in the order of their dates."""
    labels = ["ham", "spam"]
    return [(labels[number % 2], write(labels[number % 2], seed + number)) for number in range(count)]


def write_mbox(path, messages):
    path.write_bytes(b"".join(b"From - Mon Jan  5 09:00:00 2026\n" + raw + b"\n" for raw in messages))
    return path


def write_index(folder, labelled):
    """A corpus in the TREC format. Gives the path of its index."""
    (folder / "data").mkdir(parents=True)
    for number, (_, raw) in enumerate(labelled):
        (folder / f"data/{number}").write_bytes(raw)
    index = folder / "index"
    index.write_text("".join(f"{label} data/{number}\n" for number, (label, _) in enumerate(labelled)))
    return index
