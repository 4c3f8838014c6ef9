"""Dovecot's configuration, and the files that give it our Sieve rule and a master login for the watcher.

The files are read as text, as `doveconf` cannot read a tree that is not at /.
"""

import hashlib
import re
import shlex
from pathlib import Path

from winnow_milter.admin.host import Host, shipped

CONFIG = Path("/etc/dovecot/dovecot.conf")
SNIPPET = Path("/etc/dovecot/conf.d/99-winnow.conf")
FOLDER = Path("/etc/dovecot/winnow")
RULE = FOLDER / "junk.sieve"
MASTERS = FOLDER / "master-users"
MASTER = "winnow-watcher"

_INCLUDE = f"!include_try {SNIPPET.relative_to(CONFIG.parent)}\n"
_MOST_NESTED = 10


class Dovecot:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._included: set[Path] = set()
        self._text = self._read(CONFIG)  # all but our snippet
        self.version = "2.4" if self._value("dovecot_config_version") else "2.3"

    @property
    def has_sieve(self) -> bool:
        """Loading a plugin that is not installed would stop all delivery."""
        modules = self._host.glob("/usr/lib*/dovecot/**/lib*_plugin.so")
        return not modules or any("_sieve_plugin" in module.name for module in modules)

    @property
    def has_rule(self) -> bool:
        """Whether ours is in force, or a server-wide script of the site's own that looks at our headers."""
        text = self._text + (self._host.read(SNIPPET) or "") * (SNIPPET in self._included)
        places = re.findall(
            r"^\s*(?:sieve_(?:before|after|default)\d*|path)\s*=\s*(?:file:)?(/[^\s;]+)", text, re.M
        )
        scripts = [
            script for place in places for script in (Path(place), *self._host.glob(f"{place}/*.sieve"))
        ]
        files = (script for script in scripts if self._host.path(script).is_file())
        return any("x-spam" in (self._host.read(file) or "").lower() for file in files)

    def junk(self, chosen: str | None) -> str:
        """The chosen folder's full name, or else of one marked \\Junk, at best one that Dovecot makes."""
        blocks = re.findall(
            r'mailbox\s+"?([^"{\n]+?)"?\s*\{([^}]*special_use\s*=[^\n]*\\Junk[^}]*)\}', self._text
        )
        blocks.sort(key=lambda block: not re.search(r"auto\s*=\s*(create|subscribe)", block[1]))
        prefixes = re.findall(r'^\s*prefix\s*=\s*"?(INBOX[./])', self._text, re.M)
        prefix = "".join(prefixes[:1])
        return prefix + (chosen or (blocks[0][0] if blocks else "Junk")).removeprefix(prefix)

    @property
    def port(self) -> int:
        """Of plain IMAP; 0 if that is turned off."""
        ports = re.findall(r"inet_listener\s+imap\s*\{[^}]*?^\s*port\s*=\s*(\d+)", self._text, re.M)
        return int(ports[-1]) if ports else 143

    @property
    def user_command(self) -> str:
        """It lists the users without reading Dovecot's configuration, which the watcher may not."""
        socket = Path(self._value("base_dir") or "/run/dovecot", "winnow-userdb")
        return shlex.join(["doveadm", "-O", "user", "-a", str(socket), "*"])

    def config(self, included: bool) -> str:
        """dovecot.conf, with a line for our snippet if it takes one."""
        text = self._host.read(CONFIG) or ""
        if not included:
            return text.replace(f"\n{_INCLUDE}", "")
        return text if SNIPPET in self._included else f"{text}\n{_INCLUDE}"

    def snippet(self, sieve: bool, master: bool) -> str | None:
        parts = ["# Written by `winnow setup`, which also changes and removes it.\n"]
        if sieve:
            # 2.3 runs sieve_before, sieve_before2 and so on, up to the first gap.
            names = ("sieve_before", *(f"sieve_before{number}" for number in range(2, 100)))
            free = next(name for name in names if not self._value(name))
            parts.append(self._shipped("dovecot").replace("sieve_before", free))
        if master:
            parts.append(self._shipped("dovecot-master"))
            if not self.port:
                listen = "address" if self.version == "2.3" else "listen"
                listener = f"  inet_listener winnow {{\n    {listen} = 127.0.0.1\n    port = 143\n  }}\n"
                parts.append(f"service imap-login {{\n{listener}}}\n")
        return "".join(parts) if sieve or master else None

    def _shipped(self, name: str) -> str:
        return re.sub(r"\A(#.*\n)*", "", shipped(f"config/{name}-{self.version}.conf"))

    def _value(self, name: str) -> str:
        return "".join(re.findall(rf"^\s*{name}[ \t]*=[ \t]*(\S*)", self._text, re.M)[-1:])

    def _read(self, path: Path, depth: int = 0) -> str:
        def included(line: re.Match[str]) -> str:
            pattern = path.parent / line[1]
            if SNIPPET.match(str(pattern)):
                self._included.add(SNIPPET)
            files = [file for file in self._host.glob(pattern) if file != SNIPPET and depth < _MOST_NESTED]
            return "\n".join(self._read(file, depth + 1) for file in files)

        text = re.sub(r"(^|\s)#.*", r"\1", self._host.read(path) or "")
        return re.sub(r'^\s*!include(?:_try)?\s+"?([^\s"]+)"?', included, text, flags=re.M)


def rule(junk: str) -> str:
    quoted = junk.replace("\\", "\\\\").replace('"', '\\"')
    return shipped("config/junk.sieve").replace('"Junk"', f'"{quoted}"')


def masters(password: str) -> str:
    """The password is long and random, so its hash gives nothing away. It works from loopback only."""
    digest = hashlib.sha256(password.encode()).hexdigest()
    return f"{MASTER}:{{SHA256.HEX}}{digest}::::::allow_nets=127.0.0.0/8\n"
