"""`winnow check` as a user runs it."""

import gzip
import subprocess

from tests import mail


def test_a_large_mbox_gives_a_line_for_each_message_in_order(trained, tmp_path):
    labelled = mail.mixed(20) * 50
    path = mail.write_mbox(tmp_path / "all.mbox", [raw for _, raw in labelled])
    lines = trained.json("check", path)
    assert [line["source"] for line in lines] == [f"{path}:{number}" for number in range(1, 1001)]
    assert [line["verdict"] == "spam" for line in lines] == [label == "spam" for label, _ in labelled]
    assert [line["score"] for line in lines] == [line["score"] for line in lines[:20]] * 50


def test_a_message_scores_the_same_from_a_file_and_from_a_pipe(trained, tmp_path):
    (tmp_path / "a.eml").write_bytes(mail.spam())
    [line] = trained.json("check", tmp_path / "a.eml")
    piped = trained("check", input=gzip.compress(mail.spam().replace(b"\n", b"\r\n")), text=False)
    assert piped.stdout.decode().split() == ["spam", f"{line['score']:.1f}", "stdin"]


def test_a_text_is_scored_and_an_untrained_filter_says_so(winnow):
    done = winnow("check", "--text", "Claim your prize")
    assert done.stdout.split()[::2] == ["ham", "text"]
    assert "winnow train" in done.stderr


def test_a_bad_path_is_named_and_the_others_are_scored(trained, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "a\x1b[2J.eml").write_bytes(mail.ham())
    done = trained("check", tmp_path / "gone", tmp_path / "a\x1b[2J.eml", tmp_path / "empty", status=1)
    assert done.stdout.split()[::2] == ["ham", f"{tmp_path}/a\ufffd[2J.eml"]
    assert "gone: No such file" in done.stderr
    assert "empty is empty" in done.stderr


def test_a_closed_pipe_ends_it_quietly(trained, tmp_path):
    path = mail.write_mbox(tmp_path / "all.mbox", [mail.ham()] * 5000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(trained.command("check", path), env=trained.environment, **pipes) as process:
        assert process.stdout.readline().startswith(b"ham")
        process.stdout.close()
        assert process.stderr.read() == b""
