"""The settings file: as people save it, and what they are told about a mistake in it."""

import codecs
import re
from itertools import pairwise
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.servers.process import CHECKOUT
from winnow_core.errors import InputError
from winnow_milter.settings import Settings
from winnow_milter.settings.loading import load, names, parse

FILE = Path("/etc/winnow/winnow.yaml")
SHIPPED = (CHECKOUT / "config/winnow.yaml").read_text()
SAMPLE = """\
reject_score: 15  # für später
milter:
  shadow: true
imap:
  folders:
    misfiled: Fälschlich
  accounts:
    - host: 127.0.0.1
      user: alice
      password_file: alice.password
"""


def parsed(text):
    return parse(text.encode(), FILE)


def dotted(tree, prefix=""):
    for name, value in tree.items():
        yield prefix + name
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{name}.")


def test_the_shipped_file_holds_every_setting_with_its_default():
    live = re.sub(r"^( *)#(?=\w)", r"\1", SHIPPED, flags=re.M)
    assert parsed(SHIPPED) == parsed(live) == Settings()
    entries = {name for name in names() if name.startswith(("imap.accounts.", "dns.lists."))}
    assert set(dotted(yaml.safe_load(live))) == set(names()) - entries
    assert set(re.findall(r"#   (\w+)  +\S", SHIPPED)) == {name.rpartition(".")[2] for name in entries}


def test_every_default_in_the_shipped_file_is_explained():
    lines = SHIPPED.splitlines()
    bare = [line for above, line in pairwise(lines) if re.match(r" *#\w", line) and "# " not in above]
    assert bare == []


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(SAMPLE.replace("\n", "\r\n").encode(), id="CRLF"),
        pytest.param(SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"), id="Notepad"),
        pytest.param(SAMPLE.replace("\n", "\r\n").encode("utf-16"), id="PowerShell"),
        pytest.param(codecs.BOM_UTF16_BE + SAMPLE.encode("utf-16-be"), id="big-endian"),
        pytest.param(SAMPLE.replace("\n", "  \n").rstrip().encode(), id="trailing blanks"),
        pytest.param(f"---\n{SAMPLE}...\n".encode(), id="document marks"),
        pytest.param(SAMPLE.replace("true", "Yes").replace("15", '"15"').encode(), id="other spellings"),
    ],
)
def test_a_file_means_the_same_however_it_is_saved(saved):
    settings = parse(saved, FILE)
    assert settings == parsed(SAMPLE)
    assert (settings.reject_score, settings.milter.shadow) == (15, True)
    assert settings.imap.folders.misfiled == "Fälschlich"
    assert settings.imap.accounts[0].password_file == FILE.parent / "alice.password"


@pytest.mark.parametrize("name", ["007", "No", "1e3", "12:30", "2026-01-05"])
def test_a_name_that_looks_like_something_else_stays_text(name):
    assert parsed(SAMPLE.replace("user: alice", f"user: {name}")).imap.accounts[0].user == name


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("reject_score", "reject_scroe", 1, "Did you mean 'reject_score'?"),
        ("reject_score", "Reject-Score", 1, "Did you mean 'reject_score'?"),
        ("  shadow", "shadow", 3, "belongs indented under 'milter'"),
        ("  shadow: true", "  spam_score: 4", 3, "belongs at the top"),
        ("15", "high", 1, "must be a number, not 'high'"),
        ("15", "15,5", 1, "must be a number, not '15,5'"),
        ("15", "nan", 1, "must be a number"),
        ("15", "3", 1, "at least spam_score"),
        ("true", "maybe", 3, "true or false"),
        ("shadow: true", "workers: 0", 3, "at least 1"),
        ("shadow: true", "socket: 8891", 3, "write unix:PATH or inet:HOST:PORT"),
        ("shadow: true", "shadow:true", 3, "`name: value`"),
        ("  shadow", "\tshadow", 3, "not tabs"),
        ("  shadow", "\xa0\xa0shadow", 3, "ordinary spaces"),
        (": 15  # für später", ":\xa015", 1, "no-break space"),
        ("milter:\n", "reject_score: 20\nmilter:\n", 2, "also set on line 1"),
        ("alice\n", "alice\n      tls: startls\n", 10, "Did you mean 'starttls'?"),
        ("alice\n", "alice\n      password: hunter2\n", 10, "Did you mean 'password_file'?"),
        ("      user: alice\n", "", 8, "imap.accounts.user is missing"),
        ("- host", "  host", 8, "`- ` before each entry"),
        ("Fälschlich", '"Fälschlich', 6, "quote"),
    ],
)
def test_a_mistake_gets_file_line_and_cure(old, new, line, said):
    with pytest.raises(InputError) as caught:
        parsed(SAMPLE.replace(old, new, 1))
    assert str(caught.value).startswith(f"{FILE}:{line}: ")
    assert said in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_windows_code_page_is_refused_by_line():
    with pytest.raises(InputError, match=r":1: .*Save the file as UTF-8"):
        parse(SAMPLE.encode("cp1252"), FILE)


@pytest.mark.parametrize(
    "text", ["a: " + "[" * 100_000, "milter: &a {<<: *a}", "milter: {<<: 3}", "--- 1\n--- 2"]
)
def test_odd_yaml_is_no_crash(text):
    try:
        assert parsed(text) == Settings()
    except InputError as error:
        assert str(error).startswith(f"{FILE}:")


@given(st.integers(0, len(SAMPLE)), st.integers(0, 5), st.text(":-[]{}&*!|>'\"%@`,?# \n\ta1.", max_size=4))
def test_any_slip_of_the_fingers_gives_settings_or_one_line(at, dropped, typed):
    try:
        assert isinstance(parsed(SAMPLE[:at] + typed + SAMPLE[at + dropped :]), Settings)
    except InputError as error:
        assert re.fullmatch(rf"{FILE}:\d+: .+", str(error))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml: No such file"):
        load(tmp_path / "absent.yaml")


def test_a_command_reports_the_mistake_without_a_traceback(winnow):
    winnow.config.write_text("\nalgorithm: adaptiv\n")
    said = winnow("check", "--text", "hello", status=1).stderr
    assert said.startswith(f"Error: {winnow.config}:2: ")
    assert said.endswith("Did you mean 'adaptive'?\n")
