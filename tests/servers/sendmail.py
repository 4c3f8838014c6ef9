"""A private Sendmail, with the snippet from config/. Needs root."""

from tests.servers.process import CHECKOUT, program, run
from tests.servers.smtp import MailServer

MC = """\
include(`{macros}/m4/cf.m4')dnl
OSTYPE(`linux')dnl
define(`confDOMAIN_NAME', `mx.example.org')dnl
define(`QUEUE_DIR', `{folder}/queue')dnl
define(`confPID_FILE', `{folder}/pid')dnl
define(`confSERVICE_SWITCH_FILE', `{folder}/switch')dnl
define(`confDONT_BLAME_SENDMAIL', `TrustStickyBit')dnl
define(`confDONT_PROBE_INTERFACES', `True')dnl
define(`confTO_IDENT', `0s')dnl
define(`confQUEUE_LA', `1000')define(`confREFUSE_LA', `1000')dnl
define(`confMAX_HEADERS_LENGTH', `1000000')define(`confMAX_HOP', `100')dnl
define(`ALIAS_FILE', `')define(`STATUS_FILE', `')dnl
define(`SMART_HOST', `relay:[127.0.0.1]')dnl
define(`RELAY_MAILER_ARGS', `TCP $h {lmtp_port}')dnl
define(`RELAY_MAILER_FLAGS', `z')dnl
FEATURE(`no_default_msa')FEATURE(`nocanonify')dnl
FEATURE(`accept_unresolvable_domains')FEATURE(`accept_unqualified_senders')dnl
DAEMON_OPTIONS(`Name=MTA, Addr=127.0.0.1, Port={port}')dnl
{snippet}
{extra}
MAILER(`smtp')dnl
"""


class Sendmail(MailServer):
    """`extra` is more lines for sendmail.mc. It logs only to syslog, so `log` says little."""

    group = "root"

    def __init__(self, dovecot, extra=""):
        self.macros = program("usr/share/sendmail/cf")
        super().__init__()
        self.socket = self.folder / "winnow/milter.sock"
        self.socket.parent.mkdir()
        (self.folder / "queue").mkdir(0o700)
        (self.folder / "switch").write_text("hosts files\naliases files\n")
        snippet = (CHECKOUT / "config/sendmail.mc").read_text()
        self.mc = self.folder / "sendmail.mc"
        self.mc.write_text(
            MC.format(
                macros=self.macros,
                folder=self.folder,
                port=self.port,
                lmtp_port=dovecot.lmtp_port,
                snippet=snippet.replace("/run/winnow/milter.sock", str(self.socket)),
                extra=extra,
            )
        )

    def command(self):
        cf = self.folder / "sendmail.cf"
        cf.write_text(run("m4", f"-D_CF_DIR_={self.macros}/", self.mc))
        # Sendmail sleeps for a minute if the host's name has no dot, and asks the C library to look that
        # name up. So it gets a name of its own, and a C library that asks neither the DNS nor, in /run, nscd.
        (self.folder / "hosts").write_text("127.0.0.1 mx.example.org localhost\n")
        (self.folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        mounts = 'mount --bind "$0/hosts" /etc/hosts && mount --bind "$0/nsswitch.conf" /etc/nsswitch.conf'
        script = f'hostname mx.example.org && {mounts} && mount -t tmpfs run /run && exec "$@"'
        sendmail = [program("usr/libexec/sendmail/sendmail"), "-C", cf, "-bD"]
        return ["unshare", "--uts", "--mount", "sh", "-c", script, self.folder, *sendmail]
