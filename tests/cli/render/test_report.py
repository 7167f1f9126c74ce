"""haft report: merging, source lines, faulty files, and the formats."""
import json
import os
import re
import shutil
import struct
import unittest
from urllib.parse import unquote_to_bytes

from harness import (BUILD, FINISHED, HAFT, HERE, RUNNING, SUBJECT, WRITER, Case, as_rank, brief,
                     line_of, without_coverage)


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
                         "haft[ranks 0-2,5,9-11]: leak of 45 comm objects\n"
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
        self.assertIn("leak of 6 comm", result.stdout)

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


class Lines(Case):
    def stack(self, *flags):
        [finding] = self.report(*flags, status=1)["findings"]
        return finding["stack"]

    def assert_full_stack(self, stack):
        self.assertEqual([(each["function"], each["line"], each.get("inlined")) for each in stack],
                         [("make_widget", line_of("widget"), True),
                          ("leak_widgets", line_of("inlined"), None),
                          ("main", line_of("act"), None)])

    def test_inlined_calls_are_frames(self):
        self.record(SUBJECT, "widgets")
        self.assert_full_stack(self.stack())

    def test_each_compiler_and_kind_of_executable_gives_lines_and_qualified_names(self):
        (self.folder / "app.cpp").write_text("""#include <haft/haft.h>
            namespace grid { struct Halo { void *block; void open(int size); }; }
            void grid::Halo::open(int size) {
                block = haft_malloc_at(size, HAFT_MEM_OTHER, nullptr, 0, nullptr); }
            grid::Halo halo;
            int main() { haft_init(); halo.open(8);
                return haft_finalize(); }""")
        for compiler, *flags in (["g++", "-gdwarf-4", "-no-pie"], ["g++", "-g", "-O2", "-gz"],
                                 ["clang++", "-g", "-O2"]):
            if not shutil.which(compiler):
                continue
            self.call(compiler, *flags, "app.cpp", f"-I{HERE.parent.parent}/include", f"-L{BUILD}",
                      f"-Wl,-rpath,{BUILD}", "-lhaft", status=0)
            self.record("./a.out", status=23)
            self.assertEqual([(each["file"], each["line"], each["function"])
                              for each in self.stack()],
                             [("app.cpp", 4, "grid::Halo::open"), ("app.cpp", 6, "main")], flags)

    def test_a_misuse_names_each_of_its_sites(self):
        self.record(SUBJECT, "again")
        [finding] = self.report()["findings"]
        self.assertEqual([clue["site"]["line"] for clue in finding["clues"]],
                         [line_of("again"), line_of("first"), line_of("created")])

    def test_a_call_that_was_compiled_to_a_jump_keeps_its_line(self):
        self.record(WRITER, RUNNING, "jump=1", FINISHED)
        self.assertEqual([each["line"] for each in self.stack()[:2]],
                         [line_of("jump", "writer.c"), line_of("before-jump", "writer.c")])

    @without_coverage
    def test_a_stripped_binary_gives_module_and_offset_until_its_debug_file_is_named(self):
        self.call("strip", "-o", "bare", WRITER, status=0)
        result = self.record("./bare", RUNNING, "jump=1", FINISHED, status=23)
        self.assertRegex(result.stderr, r"created at +bare\+0x[0-9a-f]+, by MPI_Stand_in\n")
        self.assertEqual([set(each) for each in self.stack()], [{"module", "offset"}] * 2)
        (self.folder / "debug").mkdir()
        self.call("objcopy", "--only-keep-debug", WRITER, "debug/bare.debug", status=0)
        self.assertEqual(self.stack("--debug-dir", "debug")[0]["line"], line_of("jump", "writer.c"))

    def test_a_rebuilt_binary_gives_no_wrong_lines(self):
        shutil.copy(WRITER, self.folder / "app")
        self.record("./app", RUNNING, "jump=1", FINISHED)
        shutil.copy(HAFT, self.folder / "app")
        self.assertNotIn("line", self.stack()[0])
        self.assertIn("app is gone or was rebuilt", self.haft("report", "out").stderr)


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
