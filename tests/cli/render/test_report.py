"""haft report: merging, source lines, faulty files, and the formats."""
import gzip
import json
import os
import re
import shutil
import struct
import unittest
from urllib.parse import unquote_to_bytes

from harness import (BUILD, FINISHED, HAFT, HERE, RUNNING, SUBJECT, WRITER, Case, SANITIZED,
                     as_rank,
                     brief, line_of)


class Merging(Case):
    def job(self, size=3, leaky=None):
        for rank in range(size):
            leak = [f"leak={rank + 1}"] if leaky is None or rank in leaky else []
            self.record(WRITER, RUNNING, f"size={size}", *leak, FINISHED, env=as_rank(rank, size))

    def test_equal_findings_merge_and_ranks_are_ranges(self):
        self.job(12, leaky={0, 1, 2, 5, 9, 10, 11})
        report = self.report(status=1)
        [finding] = report["findings"]
        self.assertEqual((report["version"], report["processes"], finding["count"]), (1, 12, 45))
        self.assertEqual(finding["ranks"], [0, 1, 2, 5, 9, 10, 11])
        self.assertEqual(finding["site"], {"file": "solver.c", "line": 41, "function": "setup"})
        self.assertEqual(self.haft("report", "out").stdout,
                         "haft[ranks 0-2,5,9-11]: leak of comm: 45 not freed\n"
                         "  created at      solver.c:41 in setup\n"
                         "haft: 1 finding in 12 processes\n")

    def assert_rank_1_lost(self, *words):
        result = self.haft("report", "--format", "json", "out", status=2)
        for word in words:
            self.assertIn(word, result.stderr)
        self.assertEqual(json.loads(result.stdout)["findings"][0]["ranks"], [0, 2])

    def test_a_faulty_file_is_named_and_the_rest_is_reported(self):
        self.job()
        file = self.files()[1]
        good = file.read_bytes()
        for content, words in [(b"", "empty"), (good[:40], "cut short"), (good[:200], "cut short"),
                               (b"\x7fELF" + good[4:], "not a findings file"),
                               (good[:8] + struct.pack("=I", 2) + good[12:], "later haft"),
                               (good[:8] + good[8:12][::-1] + good[12:], "byte order")]:
            file.write_bytes(content)
            self.assert_rank_1_lost(file.name, words)
        file.write_bytes(good)
        os.truncate(file, 2**30 + 1)
        self.assert_rank_1_lost(file.name, "limit of 1024 MiB")
        file.unlink()
        self.assert_rank_1_lost(f"{file.name} is missing", "rank 1 of 3")
        os.mkfifo(file)
        self.assert_rank_1_lost(file.name, "not a regular file")

    @unittest.skipIf(SANITIZED, "a sanitizer needs the address space")
    def test_a_file_too_large_for_the_memory_is_named_and_the_rest_is_reported(self):
        self.job()
        with open(self.files()[1], "r+b") as file:
            file.truncate(2**30)
            file.seek(16)
            file.write(struct.pack("=Q", 2**30))
        result = self.call("prlimit", f"--as={2**29}", HAFT, "report", "out", status=2)
        self.assertRegex(result.stderr, f"{self.files()[1].name}: .*not enough memory")
        self.assertIn("haft[ranks 0,2]: leak", result.stdout)

    def test_a_lost_or_damaged_run_record_loses_no_finding(self):
        self.job()
        record = self.out / "rank-1.haftrun"
        record.write_text("{")
        report = self.report(status=2)
        self.assertIn(record.name, report["errors"][0])
        self.assertEqual(report["findings"][0]["ranks"], [0, 1, 2])
        record.unlink()
        self.assertEqual(self.report(status=1)["findings"][0]["ranks"], [0, 1, 2])

    def test_a_rank_that_saved_nothing_around_a_launcher_is_missing(self):
        result = self.record("env", "PMI_RANK=1", WRITER, RUNNING, "size=5", FINISHED, status=125)
        self.assertIn("ranks 0,2-4 of 5", result.stderr)

    def test_other_files_and_copies_are_named_and_change_nothing(self):
        self.job()
        (self.out / "report.json").touch()
        shutil.copy(self.files()[0], self.out / "saved.haft")
        result = self.haft("report", "out", status=1)
        self.assertIn("report.json", result.stderr)
        self.assertIn("saved.haft", result.stderr)
        self.assertIn("leak of comm: 6 ", result.stdout)

    def test_a_record_type_of_a_later_release_is_skipped(self):
        self.job(1)
        content = bytearray(self.files()[0].read_bytes())
        [length] = struct.unpack_from("=Q", content, 16)
        struct.pack_into("=II3s", content, length, 99, 3, b"new")
        struct.pack_into("=Q", content, 16, length + 16)
        self.files()[0].write_bytes(content)
        self.report(status=1)

    def test_a_report_that_cannot_be_written_fails(self):
        self.job(1, leaky=())
        with open("/dev/full", "w") as full:
            self.assertIn("No space", self.haft("report", "out", stdout=full, status=2).stderr)

    def test_the_merge_benchmark_checks_its_own_job(self):
        result = self.call(HERE.parent.parent / "bench/merge", BUILD, "--ranks", "300", status=0)
        self.assertRegex(result.stdout, r"\b300 +around")


class Formats(Case):
    NAME = b'a b\033[2J\n\r"\\%s{0}[x](1)*#?\xff\xc2\x9b\xe2\x80\xae caf\xc3\xa9.c'

    def test_names_stay_text_in_every_format(self):
        outputs = [self.record(SUBJECT, b"named=" + self.NAME, status=23).stderr]
        (self.out / os.fsdecode(self.NAME + b".haft")).touch()
        for name in "text", "json", "sarif", "suppressions":
            result = self.haft("report", "--format", name, "out", status=2)
            outputs += [result.stdout, result.stderr]
        for output in outputs:
            self.assertNotRegex(output, "[\0-\t\v-\x1f\x7f-\x9f\u202e]")
        self.assertIn("a b\\x1b[2J\\x0a\\x0d", outputs[0])
        self.assertIn("café.c:7", outputs[0])
        site = json.loads(outputs[3])["findings"][0]["site"]
        self.assertEqual(site["file"], self.NAME.decode(errors="backslashreplace"))
        [result] = json.loads(outputs[5])["runs"][0]["results"]
        uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
        self.assertRegex(uri, r"^[\w.%-]+$")
        self.assertEqual(unquote_to_bytes(uri), self.NAME)
        self.assertIn("{{0}}\\[x\\](1)", result["message"]["text"])
        (self.folder / "rules").write_text(outputs[7], encoding="utf-8")
        self.assertEqual(self.report("--suppressions", "rules")["suppressed"], 1)

    def test_sarif_names_files_from_the_current_folder(self):
        self.record(SUBJECT, "again=2", "block")
        result = self.call("env", "-C", HERE.parent.parent, HAFT, "report", "--format", "sarif",
                           self.out, status=1)
        log = json.loads(result.stdout)
        [run] = log["runs"]
        misuse, leak = run["results"]
        self.assertEqual(log["version"], "2.1.0")
        self.assertEqual(run["tool"]["driver"]["rules"][leak["ruleIndex"]]["id"], "leak/memory")
        self.assertEqual(misuse["locations"][0]["physicalLocation"], {
            "artifactLocation": {"uri": "tests/cli/subject.c", "uriBaseId": "SRCROOT"},
            "region": {"startLine": line_of("again")}})
        self.assertEqual([
            each["physicalLocation"]["region"]["startLine"] for each in misuse["relatedLocations"]
        ], [line_of("first"), line_of("created")])
        self.assertEqual(misuse["occurrenceCount"], 2)
        links = re.findall(r"\[[^]]*subject.c:(\d+) [^]]*\]\((\d)\)", misuse["message"]["text"])
        self.assertEqual([(int(line), int(target)) for line, target in links],
                         [(line_of("first"), misuse["relatedLocations"][0]["id"]),
                          (line_of("created"), misuse["relatedLocations"][1]["id"])])
        self.assertEqual([step["location"]["physicalLocation"]["region"]["startLine"]
                          for step in misuse["codeFlows"][0]["threadFlows"][0]["locations"]],
                         [line_of("created"), line_of("first"), line_of("act"), line_of("again")])
        rule = run["tool"]["driver"]["rules"][misuse["ruleIndex"]]
        self.assertIn("second time", rule["fullDescription"]["text"])
        self.assertIn("one owner", rule["help"]["text"])
        self.assertTrue(run["invocations"][0]["executionSuccessful"])

    def test_every_json_key_is_documented(self):
        self.record(SUBJECT, "again", "widgets")
        (self.folder / "old").write_text(json.dumps(self.report()))
        (self.folder / "rules").write_text("kind=none")
        text = self.haft("report", "--format", "json", "--baseline", "old", "--suppressions",
                         "rules", "out").stdout
        keys = set(re.findall(r'"(\w+)": ', text))
        self.assertLessEqual({"line_hash", "hidden", "inlined", "gone"}, keys)
        manual = (HERE.parent.parent / "docs/formats.md").read_text()
        self.assertEqual({key for key in keys if f"`{key}`" not in manual}, set())


class Unchecked(Case):
    PARTIAL, WHOLE, WHOLE_AT_EXIT = "gap=0", "gap=1", "gap=2"

    def test_only_a_whole_gap_without_findings_changes_the_status(self):
        for steps, run_status, report_status in (([self.PARTIAL], 0, 0), ([self.WHOLE], 125, 2),
                                                 ([self.WHOLE, "leak=1"], 23, 1)):
            job = self.record(WRITER, RUNNING, *steps, FINISHED, status=run_status)
            self.assertIn("haft: unchecked: <threads>: reason", job.stderr)
            self.assertEqual(len(self.report(status=report_status)["unchecked"]), 1)

    def test_a_check_that_is_due_at_exit_is_missing_unless_the_process_failed(self):
        for ending, gaps in ([], 1), (["leave=0"], 1), (["leave=3"], 0), (["die=9"], 0):
            self.record(WRITER, RUNNING, self.WHOLE_AT_EXIT, FINISHED, *ending)
            self.assertEqual(len(self.report()["unchecked"]), gaps, ending)

    def test_ranks_share_a_gap_in_every_format(self):
        for rank in (2, 0, 1):
            self.call(WRITER, RUNNING, "size=3", self.WHOLE, self.WHOLE, FINISHED,
                      env={"HAFT_OUT": "out"} | as_rank(rank, 3))
        self.assertEqual(self.report()["unchecked"], [
            {"what": "<threads>", "why": "reason 1\n", "ranks": [0, 1, 2], "partial": False}])
        for form, text in (("text", "haft[ranks 0-2]: unchecked: <threads>: reason 1\\x0a\n"),
                           ("sarif", "unchecked on ranks 0-2: <threads>: reason 1"),
                           ("html", "unchecked on ranks 0-2: &lt;threads&gt;: reason 1"),
                           ("suppressions",
                            "# unchecked on ranks 0-2: <threads>: reason 1\\x0a\n")):
            self.assertIn(text, self.haft("report", "--format", form, "out", status=2).stdout)
        with open(self.folder / "profile", "wb") as profile:
            self.haft("report", "--format", "pprof", "out", stdout=profile)
        self.assertIn(b"unchecked on ranks 0-2",
                      gzip.decompress((self.folder / "profile").read_bytes()))


class Kept(Case):
    """Files that release 0.1 wrote. Never write them again: later releases must read them."""
    FINDINGS = [("double-free", "widget", 46, 2), ("invalid-write", "memory", 84, 4),
                ("leak", "comm", 41, 1), ("leak", "widget", 24, 3)]

    def setUp(self):
        super().setUp()
        shutil.copytree(HERE / "kept/job", self.out)

    def test_the_files_of_a_job_are_read(self):
        report = self.report(status=1)
        self.assertEqual((report["processes"], report["cut_short"], report["errors"]), (2, 1, []))
        self.assertEqual(brief(report["findings"]), self.FINDINGS)
        self.assertEqual(brief(report["unfinished"]), [("live", "comm", 41, 3)])
        self.assertEqual(report["unfinished"][0]["ranks"], [1])

    def test_the_report_and_the_suppressions_are_read(self):
        self.assertEqual(brief(self.report("--baseline", HERE / "kept/report.json")["known"]),
                         self.FINDINGS)
        report = self.report("--suppressions", HERE / "kept/suppressions")
        self.assertEqual((report["findings"], report["suppressed"]), ([], 13))


if __name__ == "__main__":
    unittest.main()
