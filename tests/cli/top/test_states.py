"""Running, finished, crashed and killed processes, their memory and limits.

BUSY_SECONDS=60 keeps the reader against the busy writer for that long."""
import os
import platform
import signal
import struct
import unittest

from harness import HAFT, brief
from watching import GROWER, MEBIBYTE, Watching, unsanitized

KERNEL_OFFSET, FLAGS_OFFSET, PARENT_FLAG = 64, 88, 2
OUT = {"HAFT_OUT": "out"}


class States(Watching):
    def move_to_another_host(self):
        with open(self.files()[0], "r+b") as file:
            file.seek(KERNEL_OFFSET)
            file.write(b"far away")

    def test_each_end_is_told_apart(self):
        ends = ["finish", "die=9", "die=11", "die=6", "die=15", "comms=1"]
        for rank, end in enumerate(ends):
            self.run_rank(rank, len(ends), f"start={len(ends)}", end)
        report = self.report(status=2)
        self.assertEqual([(each["state"], each.get("signal")) for each in report["ranks"]],
                         [("finished", None), ("killed", 9), ("crashed", 11), ("crashed", 6),
                          ("killed", 15), ("exited", None)])
        self.assertEqual(report["cut_short"], 5)
        self.assertRegex(self.text(), r"\Ahaft: rank [23] on \S+ crashed with SIG")

    def test_a_program_without_mpi_has_no_finalize_to_miss(self):
        for end, state, status in (("heap", "finished", 0), ("leave", "gone", 0),
                                   ("die=9", "killed", 2)):
            self.record(GROWER, "heap", "solve=4", end)
            self.assertEqual([each["state"]
                              for each in self.report(status=status)["heap"]["ranks"]],
                             [state])

    def test_a_rank_that_waits_or_is_stopped_still_runs(self):
        job, pid = self.start_rank(0, 1, "start=1", "comms=3", "close=64", "wait", "finish")
        os.kill(pid, signal.SIGSTOP)
        report = self.report(status=2)
        os.kill(pid, signal.SIGCONT)
        self.assertEqual((report["ranks"][0]["state"], report["cut_short"]), ("running", 0))
        self.assertEqual(report["findings"] + report["errors"], [])
        self.assertNotIn("ended", self.text())
        self.assertRegex(self.text(), rf"1 running\nhaft: rank 0 on {platform.node()} holds most")
        job.communicate("\n")
        self.assertEqual(self.states(), ["finished"])

    def test_a_run_does_not_pass_while_its_process_goes_on_in_the_background(self):
        os.mkfifo(self.folder / "ready")
        job, _ = self.start(HAFT, "run", "--out", "out", "--", "sh", "-c",
                            f"exec 3<&0; {GROWER} start=1 comms=1 wait <&3 >ready & head -1 ready")
        self.assertEqual(job.wait(), 125)

    @unittest.skipIf(os.geteuid(), "only root may choose its groups")
    def test_memory_is_known_for_a_user_in_very_many_groups(self):
        self.record(GROWER, "start=1", "touch=8", "finish", extra_groups=range(60000, 60700))
        self.assertGreater(self.report()["ranks"][0]["resident_bytes"], 8 * MEBIBYTE)

    def test_a_process_is_followed_after_its_main_thread_has_ended(self):
        job, pid = self.start_rank(0, 1, "start=1", "hand-over", "wait", "touch=64", "wait")
        print(file=job.stdin, flush=True)
        self.until(lambda: self.report()["ranks"][0]["resident_bytes"] > 64 * MEBIBYTE)
        self.assertEqual(self.states(), ["running"])

    def test_from_another_host_the_lock_shows_life_and_nothing_is_guessed(self):
        job, _ = self.start(GROWER, "start=1", "close=64", "wait", env=OUT)
        self.move_to_another_host()
        self.assertEqual(self.states(), ["running"])
        job.kill()
        job.wait()
        self.assertEqual(self.states(), ["unknown"])
        self.assertEqual(self.report(status=2)["cut_short"], 0)

    def test_a_forked_child_does_not_keep_its_parent_alive(self):
        job, _ = self.start(GROWER, "start=1", "child", "die=9", env=OUT)
        job.wait()
        self.assertEqual(self.states(), ["ended"])

    def test_a_rank_that_is_killed_with_its_haft_run(self):
        job, _ = self.start_rank(0, 1, "start=1", "wait")
        self.until(lambda: struct.unpack_from("I", self.files()[0].read_bytes(),
                                              FLAGS_OFFSET)[0] & PARENT_FLAG)
        job.kill()
        job.wait()
        self.until(lambda: self.states() == ["killed"])

    def test_the_end_of_a_grandchild_is_recorded_where_the_kernel_tells_it(self):
        self.record("sh", "-c", f"{GROWER} start=1 touch=100 die=11; true")
        tells = tuple(map(int, platform.release().split(".")[:2])) >= (6, 15)
        self.assertIn(self.states()[0], ["crashed"] if tells else ["crashed", "ended"])

    def test_a_kill_without_the_heap_says_what_is_known_and_names_the_flag(self):
        self.run_rank(0, 2, "start=2", "die=9")
        self.run_rank(1, 2, "start=2", "touch=64", "die=9")
        small, large = (each["resident_bytes"] for each in self.report()["ranks"])
        self.assertGreater(large - small, 48 * MEBIBYTE)
        text = self.text()
        self.assertRegex(text,
                         r"\Ahaft: rank 1 on \S+ was killed by SIGKILL .* resident, growing by")
        self.assertIn("haft run --heap", text)
        self.assertNotIn("out of memory", text)
        self.assertNotIn("heap", self.report())

    def test_out_of_memory_is_said_on_evidence(self):
        self.run_rank(0, 2, "heap", "start=2", "solve=200", "die=11")
        self.run_rank(1, 2, "start=2", "refuse=1048576", "die=6")
        self.assertEqual([each.get("out_of_memory") for each in self.report()["ranks"]],
                         [None, True])
        self.assertRegex(self.text(), r"\Ahaft: rank 1 .*\n  out of memory: an allocation of 1 MiB")
        self.run_rank(1, 2, "start=2", "refuse=1048576", "finish")
        self.assertRegex(self.text(), r"\Ahaft: rank 1 .* ended itself .*\n  out of memory")

    @unsanitized
    def test_the_limit_and_the_time_left(self):
        job, _ = self.start(HAFT, "run", "--out", "out", "--", "sh", "-c",
                            f"ulimit -v 1048576; exec {GROWER} start=1 wait touch=900")
        [rank] = self.report()["ranks"]
        self.assertEqual((rank["limit"], rank["limit_bytes"]), ("ulimit -v", 1024 * MEBIBYTE))
        self.assertGreater(rank["limit_used_bytes"], rank["resident_bytes"])
        print(file=job.stdin, flush=True)
        self.until(lambda: "of the 1 GiB that ulimit -v allows; full in " in self.text(), self.text)

    @unsanitized
    def test_findings_are_saved_where_files_cannot_be_mapped(self):
        refusing = {"LD_PRELOAD": os.path.abspath(os.environ["TEST_NO_MAPPING"])}
        result = self.record(os.environ["TEST_WRITER"], "phase=1", "leak=4", "lines=300", "die=9",
                             env=refusing)
        self.assertNotIn("cannot save", result.stderr)
        report = self.report(status=1)
        self.assertEqual(len(report["findings"]), 301)
        self.assertIn("refuses shared mappings", report["notes"][0])
        self.record(os.environ["TEST_WRITER"], "phase=1", "comms=2", "phase=2", "die=9",
                    env=refusing)
        self.assertEqual(brief(self.report()["findings"]), [("leak", "comm", 41, 2)])

    def test_a_reader_sees_no_torn_figure_of_a_busy_writer(self):
        job, _ = self.start_rank(0, 1, "heap", "start=1", "busy=200")
        print(file=job.stdin, flush=True)
        print(self.call(os.environ["TEST_BUSY_READER"], "out", os.environ.get("BUSY_SECONDS", "2"),
                        status=0).stdout)


if __name__ == "__main__":
    unittest.main()
