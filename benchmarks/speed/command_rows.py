"""The commands: beside bogofilter, at start-up, and on a journal of ten times the usual size."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from threading import Event

from benchmarks.accuracy_rows import Table
from benchmarks.speed.bench import USUAL_MBOX, Bench
from benchmarks.speed.meters import Cost, cost
from benchmarks.speed.milter_rows import ROUNDS, SCORED
from benchmarks.speed.replay import replay, script
from benchmarks.speed.rivals import bogofilter
from tests.servers.winnow import Winnow

_VERDICTS = (0, 1, 2)  # bogofilter's exit status


def commands(bench: Bench) -> Table:
    count = bench.count(2 * USUAL_MBOX)
    spam, ham = mboxes = bench.mboxes("large", bench.repeated(count))
    rounds = []
    for _ in range(ROUNDS):
        winnow = bench.untrained()
        rival = bogofilter(winnow.config.parent)
        rounds.append(
            (
                _cost(winnow, "train", "--spam", spam, "--ham", ham).cpu,
                cost([*rival, "-s", "-I", spam]).cpu + cost([*rival, "-n", "-I", ham]).cpu,
                _cost(winnow, "check", spam, ham).cpu,
                sum(cost([*rival, "-M", "-T", "-I", each], allowed=_VERDICTS).cpu for each in mboxes),
            )
        )
    train, register, check, classify = (count / median(each) for each in zip(*rounds, strict=True))
    table = [["Command", "Winnow", "Beside", "", "Ratio"]]
    for name, ours, other, theirs in [
        ("check", check, "`bogofilter -M`", classify),
        ("train", train, "`bogofilter -s`, `-n`", register),
    ]:
        what = f"`winnow {name}`, {count:,} messages, per CPU-second"
        table.append([what, f"{ours:,.0f}", other, f"{theirs:,.0f}", f"{ours / theirs:.2f}"])
    return table + _start_up(bench, winnow)


def _start_up(bench: Bench, winnow: Winnow) -> Table:
    message = bench.folder / "one.eml"
    message.write_bytes(sorted(bench.unseen, key=len)[len(bench.unseen) // 2])
    winnow.configure(reject_score=15)
    check = [Path(sys.executable).with_name("winnow"), "--state", winnow.state, "check", message]
    runs = [
        ([sys.executable, "-c", "import numpy"], None),
        (check, None),
        (check, os.environ | {"WINNOW_CONFIG": str(winnow.config)}),
    ]
    rounds = [[cost(*each).seconds * 1e3 for each in runs] for _ in range(bench.count(21, 7))]
    numpy, *ours = map(median, zip(*rounds, strict=True))
    return [
        [
            f"`winnow check`, one message{how}, ms",
            f"{each:.0f}",
            "`import numpy`",
            f"{numpy:.0f}",
            f"{each / numpy:.2f}",
        ]
        for how, each in zip(["", ", with a settings file"], ours, strict=True)
    ]


def journal(bench: Bench) -> Table:
    small, large = bench.count(USUAL_MBOX), 10 * bench.count(USUAL_MBOX)
    costs = []
    for count in (small, large):
        winnow = bench.untrained()
        spam, ham = bench.mboxes("journal", bench.repeated(count))
        train = _cost(winnow, "train", "--spam", spam, "--ham", ham)
        costs.append((_cost(winnow, "check", spam, ham), train, _cost(winnow, "rebuild")))
    table = [["Command", f"{small:,} messages", f"{large:,} messages", "Ratio of CPU"]]
    for name, few, many in zip(["check", "train", "rebuild"], *costs, strict=True):
        table.append([f"`winnow {name}`", _described(few), _described(many), f"{many.cpu / few.cpu:.1f}"])
    table.append(
        ["`rebuild` against `check`, CPU", *(f"{rebuild.cpu / check.cpu:.2f}" for check, _, rebuild in costs)]
    )

    with winnow.serve() as daemon, ThreadPoolExecutor(1) as pool:
        scripts, done = [script(daemon.socket, raw) for raw in bench.unseen], Event()
        sending = pool.submit(replay, daemon.socket, scripts, done, expect=SCORED)
        try:
            (rebuilt,) = winnow.json("rebuild")
        finally:
            done.set()
        waits = sending.result()
    during = f"{len(waits):,} messages scored, the slowest in {waits[-1] * 1e3:.0f} ms"
    table.append([f"The milter, while {rebuilt['lessons']:,} lessons are rebuilt", "", during])
    shutil.rmtree(winnow.state)
    return table


def _cost(winnow: Winnow, *arguments: object) -> Cost:
    return cost(winnow.command(*arguments), winnow.environment)


def _described(each: Cost) -> str:
    heap = f", {each.heap:.0f} MB" if each.heap else ""
    return f"{each.cpu:.1f} CPU-s in {each.seconds:.1f} s{heap}"
