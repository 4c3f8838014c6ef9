"""A private Postfix, chrooted as on Debian, with the snippet from config/. Needs root."""

import shutil

from tests.servers.process import CHECKOUT, program, run
from tests.servers.smtp import MailServer

# Accounts that every Debian has stand in for the ones that installing Postfix would make.
USER = GROUP = "daemon"

MAIN = """\
compatibility_level = 3.6
queue_directory = {queue}
data_directory = {folder}/data
meta_directory = {folder}/etc
command_directory = {commands}
mail_owner = {user}
setgid_group = mail
maillog_file = {folder}/log
maillog_file_prefixes = {folder}
myhostname = mx.example.org
mydestination =
mynetworks = 127.0.0.0/8
inet_interfaces = 127.0.0.1
inet_protocols = all
alias_maps =
alias_database =
recipient_delimiter = +
message_size_limit = 50000000
smtpd_peername_lookup = no
smtp_dns_support_level = disabled
lmtp_dns_support_level = disabled
smtpd_authorized_xclient_hosts = 127.0.0.1
default_transport = error:nothing leaves this machine
relay_transport = error:nothing leaves this machine
virtual_mailbox_domains = example.org
virtual_transport = {transport}
in_flow_delay = 0
"""

MASTER = """\
127.0.0.1:{port} inet n - y - - smtpd
pickup unix n - y 60 1 pickup
cleanup unix n - y - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - y - - trivial-rewrite
bounce unix - - y - 0 bounce
defer unix - - y - 0 bounce
trace unix - - y - 0 bounce
flush unix n - y 1000? 0 flush
proxymap unix - - n - - proxymap
error unix - - y - - error
retry unix - - y - - error
discard unix - - y - - discard
lmtp unix - - n - - lmtp
anvil unix - - y - 1 anvil
scache unix - - y - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""

QUEUES = "active bounce corrupt defer deferred flush hold incoming maildrop private public saved trace"


class Postfix(MailServer):
    """Without a Dovecot it discards what it accepts. Keywords are main.cf parameters.

    XCLIENT is open, to give a session another address, name or login.
    """

    group = GROUP

    def __init__(self, dovecot=None, **parameters):
        self.commands = program("usr/sbin/postconf").parent
        super().__init__()
        self.etc, self.queue = self.folder / "etc", self.folder / "queue"
        self.socket = self.queue / "winnow/milter.sock"
        for folder in (self.etc, self.socket.parent, self.queue / "pid"):
            folder.mkdir(parents=True)
        shutil.chown(self.socket.parent, group=GROUP)
        self.socket.parent.chmod(0o2750)
        for folder in (self.folder / "data", *(self.queue / name for name in QUEUES.split())):
            folder.mkdir()
            shutil.chown(folder, USER)
        transport = f"lmtp:inet:[127.0.0.1]:{dovecot.lmtp_port}" if dovecot else "discard:"
        main = MAIN.format(
            folder=self.folder, queue=self.queue, commands=self.commands, user=USER, transport=transport
        )
        (self.etc / "main.cf").write_text(main + (CHECKOUT / "config/postfix.cf").read_text())
        (self.etc / "master.cf").write_text(MASTER.format(port=self.port))
        self.configure(**parameters)

    def configure(self, **parameters):
        """Sets main.cf parameters, for the next start."""
        if parameters:
            lines = (f"{name}={value}" for name, value in parameters.items())
            run(self.commands / "postconf", "-c", self.etc, "-e", *lines)
        # Postfix waits for a main.cf that changed within the last second to settle.
        run("touch", "-d", "1 minute ago", self.etc / "main.cf", self.etc / "master.cf")

    def command(self):
        return [program("usr/lib/postfix/sbin/master"), "-c", self.etc]

    def submit(self, raw, to="alice@example.org", sender="root@example.org"):
        """Hands a message to the sendmail command, which is the way through `non_smtpd_milters`."""
        run(self.commands / "sendmail", "-C", self.etc, "-i", "-f", sender, to, input=raw.decode())
