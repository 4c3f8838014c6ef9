"""Two watchers with one PostgreSQL."""

from tests.servers.postgresql import PostgreSQL
from tests.servers.process import wait_for
from tests.servers.winnow import Winnow
from tests.watcher.person import missed
from winnow_core import Filter


def test_one_watcher_acts_the_other_takes_over_and_corrections_wait_for_the_database(newcomer, tmp_path):
    alice = newcomer()

    def node(name):
        (tmp_path / name).mkdir()
        winnow = Winnow(tmp_path / name)
        winnow.configure(
            journal=url, imap={"accounts": [alice.account], "poll_seconds": 0.2, "timeout_seconds": 6}
        )
        return winnow.watch()

    def logged(watcher, text):
        wait_for(lambda: text in watcher.log, f"{text!r} in the log")

    def filed(count):
        wait_for(lambda: len(alice.uids("Junk")) == count, "the move")

    with PostgreSQL() as database:
        url = database.database()
        with node("first") as first:
            logged(first, "created the folder")
            with node("second") as second:
                logged(second, "stands by")
                alice.has(missed(1), "Misfiled")
                filed(1)
                first.process.kill()
                alice.has(missed(2), "Misfiled")
                filed(2)

                database.stop()
                dragged, pressed = alice.has(missed(3), "Misfiled"), alice.receives(missed(4))
                alice.moves(pressed, "INBOX", "Junk")
                logged(second, "corrections wait in their folders")
                assert alice.finds(dragged) == ["Misfiled"]
                database.start()
                filed(4)
                assert "Traceback" not in second.log
        with Filter(tmp_path / "third", journal=url) as alice.filter:
            assert alice.taught() == ["spam"] * 4
