"""The findings file, as haft report reads it after each way that a process can end."""
import unittest

from harness import (FINALIZING, FINISHED, RUNNING, SUBJECT, WRITER, Case, brief, line_of,
                     without_coverage)


class Store(Case):
    def test_objects_live_at_a_kill_are_unfinished_and_not_leaks(self):
        self.record(WRITER, RUNNING, "comms=5", "comms=-2", "die=9", status=137)
        report = self.report(status=2)
        self.assertEqual(report["findings"], [])
        self.assertEqual(brief(report["unfinished"]), [("live", "comm", 41, 3)])

    def test_a_missing_finalize_is_said(self):
        self.assertIn("unfinished comm: 1 not freed",
                      self.record(WRITER, RUNNING, "comms=1", status=0).stderr)
        self.report(status=2)

    def test_death_in_finalize_makes_leaks_of_all_but_what_outlives_it(self):
        self.record(WRITER, RUNNING, "comms=2", "infos=1", FINALIZING, "die=9")
        report = self.report(status=1)
        self.assertEqual(brief(report["findings"]), [("leak", "comm", 41, 2)])
        self.assertEqual(brief(report["unfinished"]), [("live", "info", 42, 1)])

    def test_a_leak_counts_once_whether_or_not_the_audit_ends(self):
        for end in "die=9", FINISHED:
            self.record(WRITER, RUNNING, "comms=2", FINALIZING, "leak=2", end)
            self.assertEqual(brief(self.report()["findings"]), [("leak", "comm", 41, 2)])

    def test_counters_still_count_after_the_file_has_grown(self):
        self.record(WRITER, RUNNING, "comms=1", "lines=3000", "comms=6", "die=9")
        report = self.report()
        self.assertEqual(brief(report["unfinished"]), [("live", "comm", 41, 7)])
        self.assertEqual([each["site"]["line"] for each in report["findings"]],
                         list(range(101, 3101)))

    def test_a_child_changes_nothing_of_its_parents(self):
        self.record(WRITER, RUNNING, "comms=2", "leak=4", "child=100", "comms=1", "die=9")
        report = self.report()
        self.assertEqual(brief(report["unfinished"]), [("live", "comm", 41, 3)])
        self.assertEqual(brief(report["findings"]), [("leak", "comm", 41, 4),
                                                     ("stale-use", "comm", 43, 1)])

    def test_a_child_that_exits_does_not_repeat_its_parents_findings(self):
        self.record(SUBJECT, "block", "again", "fork", status=23)
        report = self.report()
        self.assertEqual([each["count"] for each in report["findings"]], [1, 1])
        self.assertEqual((report["processes"], report["cut_short"]), (1, 0))

    def test_repeats_are_counted_and_take_no_room(self):
        self.record(SUBJECT, "again=20000", status=23)
        self.assertEqual(brief(self.report()["findings"]),
                         [("double-free", "widget", line_of("again"), 20000)])
        self.assertLessEqual(self.files()[0].stat().st_size, 32768)

    @without_coverage
    def test_without_room_the_program_goes_on_and_the_report_says_what_is_lost(self):
        result = self.record(WRITER, "limit=8192", RUNNING, "lines=500", "comms=1", FINISHED,
                             status=125)
        self.assertEqual(result.stderr.count("cannot save findings"), 1)
        report = self.report(status=2)
        self.assertEqual(len(report["findings"]), int(result.stdout))
        self.assertIn(len(report["findings"]), range(50, 500))
        self.assertIn("no room", report["errors"][0])

    @without_coverage
    def test_a_file_that_never_got_room_is_not_clean(self):
        self.record(WRITER, "limit=0", RUNNING, "comms=1", FINISHED, status=125)
        self.assertIn("empty", self.report(status=2)["errors"][0])

    def test_a_finding_that_cannot_be_saved_is_printed(self):
        result = self.call(SUBJECT, "again", env={"HAFT_OUT": "/proc/self/no", "HAFT_PRINT": "0"})
        self.assertIn("cannot save findings", result.stderr)
        self.assertIn("double-free of widget", result.stderr)

    def test_a_program_may_close_descriptors_and_change_its_folder(self):
        self.call(WRITER, RUNNING, "reuse=20", "lines=200", FINISHED, env={"HAFT_OUT": "out"},
                  status=0)
        self.assertEqual((self.folder / "mine").stat().st_size, 0)
        self.assertEqual(len(self.report(status=1)["findings"]), 200)


if __name__ == "__main__":
    unittest.main()
