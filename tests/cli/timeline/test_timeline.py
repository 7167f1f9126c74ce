"""From a running program, through its event log, to the text and JSON reports."""
import json
import os
import resource
import shutil
import signal
import subprocess
import unittest

from support import COMMAND, HERE, InFolder, line_of, read, record, report, states


def only_log(out):
    [log] = out.glob("*.haftlog")
    return log


class Counts(InFolder):
    def test_peak_and_final_counts_equal_the_programs_own(self):
        timeline = self.assert_exact("random", 300000)
        self.assertEqual([kind["kind"] for kind in timeline["kinds"]], ["memory", "request"])
        leaked = {"memory": 0, "request": 0}
        for finding in read(self.out)["findings"]:
            leaked[finding["kind"]] += finding["count"]
        self.assertEqual({kind["kind"]: kind["final"]["objects"] for kind in timeline["kinds"]},
                         leaked)

    def test_they_do_with_stacks(self):
        self.assert_exact("random", 5000, HAFT_STACK_DEPTH="8")

    def test_they_do_with_more_sites_than_a_short_event_can_name(self):
        self.assert_exact("many-sites", 66000)

    def test_they_do_with_more_kinds_than_a_log_can_name(self):
        names = {kind["kind"] for kind in self.assert_exact("many-kinds", 2100)["kinds"]}
        self.assertEqual(names, {f"kind {index}" for index in range(2048)} | {"(further kinds)"})

    def test_a_log_goes_on_after_finalize(self):
        self.assert_exact("finalize-twice")

    def test_a_program_may_close_the_logs_descriptor_and_reuse_its_number(self):
        self.assert_exact("close-all", 30000)
        self.assertEqual((self.out.parent / "own-file").stat().st_size, 0)

    def test_the_time_of_the_peak_is_real_time(self):
        [log] = self.assert_exact("pause", 1000)["logs"]
        self.assertGreater(log["peak_seconds"]["bytes"] - log["peak_seconds"]["objects"], 0.29)
        self.assertLess(log["peak_seconds"]["bytes"], 100)

    def test_each_peak_names_the_sites_that_held_it(self):
        out = self.new_out()
        record(out, "counted", "two-peaks")
        timeline = read(out)["timeline"]
        kept, many, large = (line_of("counted.c", f"LINE {name}")
                             for name in ("kept", "many", "large"))
        held = {peak: [(site["site"]["line"], site["objects"], site["bytes"]) for site in sites]
                for peak, sites in timeline["at_peak"].items()}
        self.assertEqual(held, {"objects": [(many, 9, 9), (kept, 1, 10)],
                                "bytes": [(large, 1, 1000), (kept, 1, 10)]})
        self.assertEqual([(mark["label"], mark["objects"]) for mark in timeline["marks"]],
                         [("many <b>\n", 10), ("", 2)])
        self.assertTrue(timeline["phases"])
        self.assertRegex(report(out, "text").stdout.decode(), r"peak .*10 objects.*1010 B")

    def test_many_marks_are_thinned_evenly_and_long_labels_cut(self):
        out = self.new_out()
        record(out, "counted", "marks", 1000)
        labels = [mark["label"] for mark in read(out)["timeline"]["marks"]]
        self.assertEqual(labels, [f"{step:<255}" for step in range(0, 1000, 4)])

    def test_a_forked_child_has_a_log_of_its_own_objects(self):
        out = self.new_out()
        self.assertEqual(record(out, "counted", "fork", 20, HAFT_LOG_LIMIT="64M").returncode, 0)
        logs = read(out)["timeline"]["logs"]
        children = [(log["state"], log["peak"], log["final"], log["frees"])
                    for log in logs if log["inherited_frees"] == 1]
        self.assertEqual(children, [("complete", {"objects": 3, "bytes": 21},
                                     {"objects": 0, "bytes": 0}, 3)] * 20)
        [parent] = [log for log in logs if log["inherited_frees"] == 0]
        self.assertLessEqual(parent["peak"]["bytes"], 108)

    def test_there_is_no_log_unless_it_is_asked_for(self):
        out = self.new_out()
        record(out, "counted", "two-peaks", HAFT_LOG="0")
        self.assertEqual(list(out.glob("*.haftlog")), [])
        self.assertNotIn("timeline", read(out))


class EarlyEnds(InFolder):
    def test_a_log_keeps_to_its_size_bound_and_says_so(self):
        for limit in (30, 1000, 100000, 1000000):
            with self.subTest(limit=limit):
                out = self.new_out()
                ran = record(out, "counted", "mutex", 100000, HAFT_LOG_LIMIT=str(limit))
                self.assertEqual(ran.returncode, 0)
                self.assertTrue(limit / 2 < only_log(out).stat().st_size <= limit)
                self.assertEqual(states(read(out)["timeline"]), ["limit"])
                self.assertIn(b"stopped at HAFT_LOG_LIMIT", report(out, "text").stderr)

    def test_a_failing_write_cuts_the_log_and_spares_the_program(self):
        def limit_files():
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_FSIZE, (100000, 100000))

        out = self.new_out()
        self.assertEqual(record(out, "counted", "random", 300000, before=limit_files).returncode, 0)
        timeline = read(out)["timeline"]
        self.assertEqual(states(timeline), ["cut"])
        self.assertIn(b"last whole record", report(out, "text").stderr)
        # What is left is just what a shorter run would have counted.
        events = timeline["allocations"] + timeline["frees"]
        self.assertGreater(events, 5000)
        own = json.loads(record(self.new_out(), "counted", "random", events).stdout)
        self.assertEqual({key: timeline[key] for key in own}, own)

    def test_a_killed_process_leaves_most_of_its_events(self):
        for count in (1, 10, 1000, 100000):
            with self.subTest(count=count):
                out = self.new_out()
                self.assertEqual(record(out, "counted", "killed", count).returncode, -9)
                timeline = read(out)["timeline"]
                self.assertEqual(states(timeline), ["cut"])
                self.assertTrue(0.75 * count <= timeline["final"]["objects"] <= count)

    def test_a_log_that_went_on_after_finalize_is_not_taken_for_complete(self):
        out = self.new_out()
        record(out, "counted", "killed-after-finalize")
        self.assertEqual(states(read(out)["timeline"]), ["cut"])

    def test_an_unreadable_log_is_an_error_that_names_it_and_keeps_the_findings(self):
        out = self.new_out()
        record(out, "counted", "random", 100)
        findings = read(out)["findings"]
        log = only_log(out)
        for damage, cause in ((lambda: log.write_bytes(b"haftlog\x09"), "format version"),
                              (lambda: log.write_bytes(b"something else"), "not an event log"),
                              (lambda: (log.unlink(), os.mkfifo(log)), "not a regular file")):
            with self.subTest(cause):
                damage()
                done = report(out, "json")
                self.assertEqual(done.returncode, 2)
                self.assertEqual(json.loads(done.stdout)["findings"], findings)
                self.assertRegex((done.stdout + done.stderr).decode(), f"{log.name}.*{cause}")

    def test_memory_does_not_grow_with_the_number_of_events(self):
        def kibibytes(events):
            out = self.new_out()
            record(out, "counted", "mutex", events // 4)
            # A child of this script would start with the script's own peak.
            done = subprocess.run(["time", "-f", "%M", COMMAND, "report", out], capture_output=True)
            self.assertEqual(done.returncode, 1)
            return int(done.stderr.split()[-1])

        if os.environ["SANITIZED"] == "true" or not shutil.which("time"):
            self.skipTest("needs GNU time, and no sanitizer holding freed memory back")
        self.assertLess(kibibytes(6000000) - kibibytes(100000), 4096)


class Growth(InFolder):
    def growth(self, shape, steps, churn):
        self.out = self.new_out()
        self.assertEqual(record(self.out, "shapes", shape, steps, churn).returncode, 0)
        return read(self.out)["growth"]

    def test_a_line_that_keeps_rising_is_named_though_all_is_freed(self):
        for shape in ("linear", "slow", "stairs", "quadratic", "noisy", "late", "on-a-pool",
                      "on-a-large-pool", "then-freed"):
            for steps, churn in ((1000, 3), (1400, 40)):
                with self.subTest(shape, steps=steps):
                    self.assertEqual([(each["site"]["line"], each["final"])
                                      for each in self.growth(shape, steps, churn)],
                                     [(line_of("shapes.c", "LINE shaped"), 0)])

    def test_no_other_shape_is(self):
        for shape in ("constant", "warm-up", "cache", "saw", "two-teeth", "taller-teeth",
                      "one-step", "falling", "few"):
            for steps, churn in ((1000, 3), (1400, 40)):
                with self.subTest(shape, steps=steps):
                    self.assertEqual(self.growth(shape, steps, churn), [])

    def test_a_pool_that_is_built_at_once_and_then_only_used_is_not(self):
        self.assertEqual(self.growth("built-then-used", 100, 0), [])

    def test_growth_is_in_the_text_report_and_does_not_fail_it(self):
        [growth] = self.growth("linear", 5001, 0)
        self.assertEqual((growth["kind"], growth["from"], growth["count"], growth["bytes"]),
                         ("memory", 0, 5000, 80000))
        done = report(self.out, "text")
        self.assertEqual(done.returncode, 0)
        self.assertRegex(done.stdout.decode(), r"growth of memory from 0 to 5,000 .*\n"
                                               rf".*shapes.c:{growth['site']['line']} in hold")

    def test_a_suppression_hides_growth(self):
        self.growth("linear", 101, 0)
        rules = self.out.parent / "rules"
        rules.write_text("problem=growth function=hold\n")
        hidden = json.loads(report(self.out, "json", "--suppressions", rules).stdout)
        self.assertEqual((hidden["growth"], hidden["suppressed"]), ([], 100))

    def test_ranks_are_merged(self):
        out = self.new_out()
        record(out, "solver", "leaky", 3, 100)
        [growth] = read(out)["growth"]
        self.assertEqual((growth["ranks"], growth["count"]), ([0, 1, 2], 300))


class KeptFormat(InFolder):
    def test_a_log_of_format_1_is_still_read(self):
        out = self.new_out()
        shutil.copytree(HERE / "kept-1", out)
        timeline = read(out)["timeline"]
        own = json.loads((HERE / "kept-1.json").read_text())
        self.assertEqual({key: timeline[key] for key in own}, own)
        self.assertEqual(states(timeline), ["complete"])
        self.assertEqual([kind["kind"] for kind in timeline["kinds"]], ["memory", "request"])
        self.assertEqual([mark["label"] for mark in timeline["marks"]], ["threads", "alone"])
        self.assertEqual(timeline["at_peak"]["objects"][0]["site"]["function"], "toggle")


if __name__ == "__main__":
    unittest.main()
