"""The heap in each format of the report, and in haft top."""
import gzip
import json
import os
import platform
import re
import shutil
import signal
import unittest

from harness import HAFT
from watching import KIBIBYTE, MEBIBYTE, Watching, mark

STEP = 64 * KIBIBYTE


def lines(entries, key="bytes"):
    return [(each["site"]["line"], each[key], each["ranks"]) for each in entries]


def fields(message):
    """The numbers and values of a protocol buffer's fields."""
    stream = iter(message)

    def number(byte):
        return byte if byte < 128 else byte - 128 + 128 * number(next(stream))

    for first in stream:
        key, value = number(first), number(next(stream))
        yield key >> 3, bytes(next(stream) for _ in range(value)) if key & 7 else value


class Heap(Watching):
    def two_ranks(self, *last_steps, heap="heap"):
        for rank in 0, 1:
            self.run_rank(rank, 2, heap, "start=2", "solve=60", *last_steps)

    def test_the_peak_and_growth_outlast_freeing_everything(self):
        self.two_ranks("drop", "finish")
        report = self.report(status=0)
        self.assertEqual(lines(report["heap"]["at_peak"]),
                         [(mark("history"), 180 * STEP, [0, 1]),
                          (mark("mesh"), 2 * MEBIBYTE, [0, 1]),
                          (mark("receive"), MEBIBYTE, [0, 1])])
        self.assertEqual([each.get("call") for each in report["heap"]["at_peak"]],
                         [None, None, "MPI_Recv"])
        self.assertEqual([(each["rank"], each["host"], each["live_bytes"], each["peak_bytes"])
                          for each in report["heap"]["ranks"]],
                         [(rank, platform.node(), 24 * STEP, (24 + 60 * (rank + 1)) * STEP)
                          for rank in (0, 1)])
        self.assertEqual(lines(report["growth"]), [(mark("history"), 180 * STEP, [0, 1])])
        self.assertEqual(report["growth"][0]["final_bytes"], 0)
        text = self.text()
        self.assertRegex(text,
                         rf"growth of memory .* to 11.2 MiB, by .*\n.*grower.c:{mark('history')} ")
        self.assertRegex(text, r"peaked at 14.2 MiB, summed over 2 processes; 9 MiB in rank 1")
        self.assertRegex(text,
                         rf"1 MiB +7% .*grower.c:{mark('receive')} in exchange, inside MPI_Recv")
        self.assertNotIn("estimate", text)

    def test_each_kind_of_memory_at_a_line_has_its_own_peak_and_growth(self):
        for rank in 0, 1:
            self.run_rank(rank, 2, "heap", "start=2", "pool=60", "finish")
        report = self.report(status=0)
        at_peak, growth = report["heap"]["at_peak"], report["growth"]
        self.assertEqual(lines(at_peak), [(mark("pool"), 120 * STEP, [0, 1]),
                                          (mark("pool"), 2 * MEBIBYTE, [0, 1])])
        self.assertEqual([each["kind"] for each in at_peak], ["pool-memory", "memory"])
        self.assertEqual([(each["kind"], each["bytes"]) for each in growth],
                         [("pool-memory", 120 * STEP)])
        self.assertIn("growth of pool-memory ", self.text())

    def test_a_small_rise_in_a_large_heap_is_no_growth(self):
        for held, count in (0, 1), (100, 0):
            self.run_rank(0, 1, "heap", "start=1", f"hold={held}", "creep=60", "finish")
            self.assertEqual(len(self.report()["growth"]), count)

    def test_the_largest_line_may_begin_to_grow_late(self):
        self.run_rank(0, 1, "heap", "start=1", "idle=50", "solve=10", "finish")
        self.assertEqual(lines(self.report()["growth"]), [(mark("history"), 10 * STEP, [0])])

    def test_a_sampled_heap_is_said_to_be_an_estimate(self):
        self.two_ranks("finish", heap="heap=524288")
        self.assertTrue(self.report()["heap"]["estimated"])
        self.assertRegex(self.text(), "peaked at about .*estimated")

    def test_a_suppression_hides_growth(self):
        self.two_ranks("finish")
        (self.folder / "rules").write_text("problem=growth function=keep_step\n")
        report = self.report("--suppressions", "rules")
        self.assertEqual((report["growth"], report["suppressed"]), ([], 120))

    def test_a_kill_is_answered_on_the_first_lines(self):
        self.two_ranks("pending=100", "die=9")
        self.assertEqual([each["live_bytes"] for each in self.report(status=2)["heap"]["ranks"]],
                         [84 * STEP + 100, 144 * STEP + 100])
        self.assertEqual(self.report()["unfinished"], [])
        self.assertRegex(self.text(),
                         r"\Ahaft: rank 1 on \S+ was killed by SIGKILL .* 9 MiB of heap.*\n"
                         rf" +7.5 MiB +\+.*/s +\S*grower.c:{mark('history')} in keep_step\n")

    def test_a_rank_whose_memory_is_not_in_the_heap_is_still_named(self):
        self.run_rank(0, 2, "heap", "start=2", "solve=4", "touch=160", "die=9")
        self.run_rank(1, 2, "heap", "start=2", "solve=60", "die=9")
        self.assertRegex(self.text(), r"(?s)\Ahaft: rank 0 .*most of it is not live heap")

    def test_address_space_counts_only_once_it_is_touched(self):
        self.run_rank(0, 1, "heap", "start=1", "solve=4", "reserve=4096", "finish")
        self.assertEqual(self.report()["heap"]["ranks"][0]["peak_bytes"], 28 * STEP)
        self.assertRegex(self.text(),
                         rf"4 GiB reserved but untouched, .*grower.c:{mark('reserve')} ")
        self.run_rank(0, 1, "heap", "start=1", "solve=4", "reserve=4096", "touch=32", "die=9")
        first = self.report()["heap"]["at_peak"][0]
        self.assertEqual(first["site"]["line"], mark("reserve"))
        self.assertAlmostEqual(first["bytes"] / MEBIBYTE, 32, delta=8)

    def export(self, status):
        with open(self.folder / "heap.pb.gz", "wb") as file:
            return self.haft("report", "--format", "pprof", "out", stdout=file, status=status)

    def test_the_profile_has_each_ranks_bytes_under_its_labels(self):
        self.two_ranks("drop", "finish")
        self.export(0)
        profile = list(fields(gzip.decompress((self.folder / "heap.pb.gz").read_bytes())))
        strings = [value.decode() for number, value in profile if number == 6]
        peaks = {"0": 0, "1": 0}
        for sample in (list(fields(value)) for number, value in profile if number == 2):
            labels = dict([strings[index] for _, index in fields(value)]
                          for number, value in sample if number == 3)
            self.assertEqual(labels["host"], platform.node())
            peaks[labels["rank"]] += [value for number, value in sample if number == 2][-1]
        self.assertEqual(peaks, {"0": 84 * STEP, "1": 144 * STEP})

    @unittest.skipUnless(shutil.which("go"), "pprof comes with Go")
    def test_pprof_shows_the_same_totals(self):
        self.two_ranks("drop", "finish")
        self.export(0)
        for flags, total in (((), 228), (("-tagfocus=rank=^1$",), 144), (("-inuse_space",), 48)):
            shown = self.call("go", "tool", "pprof", "-top", "-unit=B", *flags,
                              "heap.pb.gz", status=0)
            self.assertIn(f"accounting for {total * STEP}B", shown.stdout)
            self.assertRegex(shown.stdout, r" MPI_Recv\n")

    def test_a_profile_needs_the_heap(self):
        self.run_rank(0, 1, "start=1", "finish")
        self.assertIn("--heap", self.export(2).stderr)

    def test_a_damaged_figure_does_no_harm(self):
        self.run_rank(0, 1, "heap", "start=1", "solve=60", "die=9")
        [path] = self.files()
        whole = path.read_bytes()
        for first in range(4):
            for fill in b"\xff" * 8, b"\xff" * 7 + b"\x7f":
                damaged = bytearray(whole)
                # Sizes and types of records are small numbers in both halves of a word.
                for at in range(96 + 8 * first, len(whole), 32):
                    if whole[at + 4:at + 8] == bytes(4) and whole[at:at + 4] != bytes(4):
                        damaged[at:at + 8] = fill
                path.write_bytes(damaged)
                for form in "text", "html", "json":
                    shown = self.haft("report", "--format", form, "out", status=2)
                json.loads(shown.stdout)


class Top(Watching):
    def setUp(self):
        super().setUp()
        self.pids = [self.start_rank(rank, 2, "heap", "start=2", "comms=3", "solve=60", "wait")[1]
                     for rank in (0, 1)]

    def test_off_a_terminal_it_prints_one_frame(self):
        frame = self.haft("top", "out", status=0).stdout
        self.assertRegex(frame, r"\Ahaft top: 2 running")
        self.assertIn("Live objects: 6 comm\n", frame)
        self.assertRegex(frame, r"RANK.*\n +1 running +9 MiB .*\n +0 running +5.25 MiB ")
        self.assertRegex(frame, rf"LINE\n *11.2 MiB .* grower.c:{mark('history')} in keep_step\n")
        self.assertIn("No such file", self.haft("top", "nowhere", status=2).stderr)

    def tmux(self, *command):
        return self.call("tmux", "-S", "socket", "-f", "/dev/null", *command, status=0).stdout

    def see(self, pattern):
        self.until(lambda: re.search(pattern, self.tmux("capture-pane", "-p")),
                   lambda: self.tmux("capture-pane", "-p"))

    @unittest.skipUnless(shutil.which("tmux") and os.environ["TEST_NCURSES"] == "true",
                         "it needs tmux and ncurses")
    def test_on_a_terminal_it_follows_the_job(self):
        self.tmux("new-session", "-d", "-x", "100", "-y", "24", "sh", "-c",
                  f'before=$(stty -g); {HAFT} top out; echo "left with $?"; '
                  '[ "$before" = "$(stty -g)" ] && echo restored; read line')
        self.addCleanup(self.tmux, "kill-server")
        self.see("2 running")
        self.tmux("send-keys", "Down", "Enter")
        self.see(rf"created at .*grower.c:{mark('mesh')} in solve\n +called from .* in main")
        self.tmux("send-keys", "Enter", "Tab", "Down", "Enter")
        self.see("rank 0 on .*, running: 5.25 MiB of heap")
        self.tmux("send-keys", "Enter")
        self.tmux("resize-window", "-x", "40", "-y", "12")
        self.see(r"\A(.{0,40}\n){11}q quit.*\n\Z")
        self.tmux("resize-window", "-x", "3", "-y", "1")
        self.tmux("resize-window", "-x", "120", "-y", "40")
        os.kill(self.pids[1], signal.SIGKILL)
        self.see("1 running, 1 killed.*\nrank 1 on .* was killed by SIGKILL")
        self.tmux("send-keys", "q")
        self.see(r"\Aleft with 0\nrestored\n")

    def test_the_command_does_not_load_ncurses(self):
        self.assertNotIn("curses", self.call("ldd", HAFT, status=0).stdout)


if __name__ == "__main__":
    unittest.main()
