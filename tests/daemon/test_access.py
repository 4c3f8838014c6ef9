"""Who can reach the milter's socket, and who owns what it writes."""

import grp
import os
import pwd
import shutil
import subprocess

import pytest

from tests import mail
from tests.servers.milter_client import ask, verdict
from tests.servers.process import listens

pytestmark = pytest.mark.root

MAIL_SERVER, STRANGER = pwd.getpwnam("daemon"), pwd.getpwnam("nobody")


def reaches(user, path):
    """Whether the user may write to the socket, which is what connecting takes."""
    return not subprocess.run(
        ["test", "-w", path], user=user.pw_uid, group=user.pw_gid, extra_groups=[]
    ).returncode


@pytest.mark.parametrize("way", ["setting", "folder", "neither"])
def test_only_the_mail_servers_group_is_let_in(winnow, way):
    group, milter = grp.getgrgid(MAIL_SERVER.pw_gid).gr_name, winnow.serve()
    if way == "setting":
        winnow.configure(milter={"socket_group": group})
    elif way == "folder":
        shutil.chown(milter.folder, group=group)
        milter.folder.chmod(0o2755)
    with milter:
        assert verdict(ask(milter, mail.ham()))
        assert reaches(MAIL_SERVER, milter.socket) == (way != "neither")
        assert not reaches(STRANGER, milter.socket)


def test_an_unknown_group_is_named(winnow, tmp_path):
    winnow.configure(milter={"socket_group": "no-such-group"})
    assert "socket_group no-such-group" in winnow("serve", "--socket", tmp_path / "s", status=1).stderr
    assert not listens(tmp_path / "s")


def test_a_milter_run_by_root_leaves_the_state_to_its_owner(winnow):
    winnow.state.mkdir()
    os.chown(winnow.state, STRANGER.pw_uid, STRANGER.pw_gid)
    with winnow.serve() as milter:
        ask(milter, mail.ham())
    assert any((winnow.state / "activity").iterdir())
    assert {path.stat().st_uid for path in winnow.state.rglob("*")} == {STRANGER.pw_uid}


def test_an_ordinary_user_can_serve_a_mail_server_of_another(winnow):
    milter = winnow.serve()
    os.chown(milter.folder, STRANGER.pw_uid, MAIL_SERVER.pw_gid)
    milter.folder.chmod(0o2750)
    winnow.environment["WINNOW_STATE"] = str(milter.folder / "state")
    del winnow.environment["WINNOW_CONFIG"]
    # The one capability lets it read a Python that is under root's home.
    ids = [f"--reuid={STRANGER.pw_uid}", f"--regid={STRANGER.pw_gid}", "--clear-groups"]
    command = [
        "setpriv",
        *ids,
        "--inh-caps=+dac_read_search",
        "--ambient-caps=+dac_read_search",
        *milter.command(),
    ]
    milter.command = lambda: command
    with milter:
        assert verdict(ask(milter, mail.ham()))
        assert reaches(MAIL_SERVER, milter.socket)
        assert milter.stop() == 0
        assert "error" not in milter.log
