"""haft diff, on real runs and on reports whose figures are chosen."""
import json
import os
import re
import shlex
import unittest

from harness import HERE, SANITIZED, Case

MIB = 1 << 20
RISE = r"(?m)^ +(\S+ \S+) +(\S+ \S+) +[-+]\S+ \S+ +(.*\.c:.*)$"


class Diffs(Case):
    def diff(self, *arguments, status=0):
        return self.haft("diff", *arguments, status=status)

    def lines(self, *arguments):
        return re.findall(RISE, self.diff(*arguments).stdout)


@unittest.skipIf(SANITIZED or os.environ["TEST_AUDITOR"] != "true", "--heap is not available")
class Runs(Diffs):
    def version(self, name, *lines, command=("run", "--heap")):
        (self.folder / "app.c").write_text("\n".join([
            "#include <stdlib.h>", "#include <string.h>", "void *kept[9];",
            "#define take(size) memset(malloc(size << 20), 1, size << 20)", *lines, ""]))
        self.call(*shlex.split(os.environ["TEST_CC"]), "-g", "-fno-builtin", "app.c", "-o", "app",
                  status=0)
        self.haft(*command, "--out", name, "./app", status=0)
        (self.folder / f"{name}.json").write_text(
            self.haft("report", "--format", "json", name, status=0).stdout)

    def test_of_lines_that_moved_only_those_that_changed_are_named(self):
        first, second = "kept[0] = take(SIZE);", "kept[1] = take(8);"
        self.version("old", "#define SIZE 4", "int main(void) {", first, second,
                     "kept[2] = take(2); }")
        self.version("new", "#define SIZE 6", "int main(void) {", second, first, "}",
                     "__attribute__((constructor)) void more(void) { kept[3] = take(3); }")
        self.assertEqual(self.lines("old.json", "new"), [
            ("0 B", "3 MiB", "app.c:10 in more (new)"),
            ("4 MiB", "6 MiB", "app.c:8 in main (was line 7)"),
            ("2 MiB", "0 B", "app.c:9 in main (gone)")])
        self.assertEqual(self.diff("old.json", "new").stdout,
                         self.diff("old.json", "new.json").stdout)
        self.diff("--fail-above", "21%", "old.json", "new", status=1)
        self.diff("--fail-above", "22%", "old.json", "new", status=0)
        # The old folder has lost its lines with its binary.
        rebuilt = self.diff("old", "new")
        self.assertRegex(rebuilt.stderr, r"\Ahaft: old: .*rebuilt.*\n\Z")
        self.assertNotIn("8 MiB", rebuilt.stdout.split("Lines")[1])

    def test_behind_an_allocator_the_caller_is_named(self):
        for name, size in ("old", 0), ("new", 12):
            self.version(name, *[""] * size, "void *get(int size) { return take(size); }",
                         "void mesh(void) { kept[0] = get(20); }",
                         f"void factor(void) {{ kept[1] = get({size}); }}",
                         "int main(void) { mesh(); factor(); }", command=["record"])
        self.assertEqual(self.lines("old.json", "new"), [
            ("20 MiB", "32 MiB", "app.c:17 in get (was line 5)"),
            ("0 B", "12 MiB", "from app.c:19 in factor")])

    def test_static_data_fails_by_the_resident_memory(self):
        for name, size in ("old", 1), ("new", 40):
            self.version(name, f"char table[{size} << 20];",
                         "int main(void) { memset(table, 1, sizeof table); }")
        self.assertIn("resident memory rose",
                      self.diff("--fail-above=30M", "old.json", "new", status=1).stdout)


class Reports(Diffs):
    def write(self, name, *heaps, resident=50, lines=(), **more):
        ranks = [{"peak_bytes": heap * MIB, "peak_resident_bytes": resident * MIB}
                 for heap in heaps or [0]]
        at_peak = [{"kind": "memory", "bytes": size * MIB,
                    "site": {"file": file, "line": line, "function": "f"}}
                   for file, line, size in lines]
        report = {"version": 1, "findings": [], "ranks": ranks, **more}
        if heaps:
            report["heap"] = {"ranks": ranks, "at_peak": at_peak}
        (self.folder / name).write_text(json.dumps(report))

    def test_limits_as_people_type_them(self):
        self.write("old", 1000)
        self.write("new", 1512)
        for below, at in (("51%", "51.2%"), (" +51.1 % ", "200%"), ("511M", "512m"),
                          ("0.49GiB", ".5 GB"), ("524287K", "536870912B"), ("0", "1T")):
            self.diff("--fail-above", below, "old", "new", status=1)
            self.diff("--fail-above", at, "old", "new", status=0)
        self.diff("--fail-above", "0%", "new", "old", status=0)
        self.diff("old", "new", status=0)
        self.assertIn("needs a unit", self.diff("--fail-above=10", "old", "new", status=2).stderr)
        for bad in "-5%", "1,5%", "%", "1.2.3M", "5 parsecs", "1e3%", "nan%", "5%%", ".%":
            self.assertIn(f"not '{bad}'",
                          self.diff(f"--fail-above={bad}", "old", "new", status=2).stderr)

    def test_one_rank_that_rose_fails_though_the_sum_did_not(self):
        self.write("old", 100, 100)
        self.write("new", 50, 150)
        self.assertIn("largest process's heap rose",
                      self.diff("--fail-above=10%", "old", "new", status=1).stdout)

    def test_a_device_and_a_host_count(self):
        for key, figures in (("gpu", lambda size: {"ranks": [{"peak_bytes": size * MIB}]}),
                             ("hosts", lambda size: [{"peak_bytes": size * MIB}])):
            self.write("old", 1, **{key: figures(100)})
            self.write("new", 1, **{key: figures(120)})
            self.diff("--fail-above=10%", "old", "new", status=1)

    def test_resident_memory_may_vary_a_little(self):
        self.write("old", resident=10)
        for resident, status in (14, 0), (15, 1):
            self.write("new", resident=resident)
            self.diff("--fail-above=1%", "old", "new", status=status)

    def test_a_limit_that_cannot_be_applied_does_not_pass(self):
        self.write("old", 100)
        for heaps, more, words in (([], {}, "without --heap"), ([9], {"cut_short": 1}, "cut short"),
                                   ([9], {"running": 1}, "not ended"),
                                   ([9], {"errors": ["lost"]}, "lacks"),
                                   ([9], {"unchecked": [{"partial": False}]}, "unchecked")):
            self.write("new", *heaps, **more)
            self.assertIn(words, self.diff("--fail-above=1%", "old", "new", status=2).stderr)
            self.diff("old", "new", status=0)
        self.write("new", 200, cut_short=1)
        self.diff("--fail-above=1%", "old", "new", status=1)

    def test_without_sources_neighbours_that_moved_are_not_mistaken(self):
        self.write("old", 9, lines=[("a.c", 1, 2), ("a.c", 2, 3), ("a.c", 3, 4)])
        self.write("new", 9, lines=[("a.c", 2, 2), ("a.c", 3, 3), ("a.c", 4, 5)])
        self.assertEqual(self.lines("old", "new"), [("4 MiB", "5 MiB", "a.c:4 in f (was line 3)")])

    def test_lines_that_are_left_out_are_summed_and_names_stay_text(self):
        self.write("old", 0)
        self.write("new", 0, lines=[(f"\033[2J{size}.c", 1, size) for size in range(1, 21)])
        said = self.diff("old", "new").stdout
        self.assertRegex(said, r"\+15 MiB +5 lines with less change\n")
        self.assertIn("\\x1b[2J20.c:1", said)

    def test_bad_input_is_named(self):
        self.write("old", 1)
        (self.folder / "empty").mkdir()
        for text, words in (("<html>", "new:1: the report is not JSON"), ("{}", "not from haft"),
                            ('{"version": 2, "findings": []}', "later haft"),
                            ('{"version": 1, "findings": [], "ranks": [{}]}', "peak_resident")):
            (self.folder / "new").write_text(text)
            self.assertIn(words, self.diff("old", "new", status=2).stderr)
        for names, words in ((["old", "gone"], "gone: No such file"), (["empty", "old"], "empty"),
                             (["old"], "the old run and the new one"),
                             (["old", HERE / "kept/report.json"], "no figure of memory")):
            self.assertIn(words, self.diff(*names, status=2).stderr)
        with open("/dev/full", "w") as full:
            self.assertIn("No space", self.haft("diff", "old", "old", stdout=full, status=2).stderr)


if __name__ == "__main__":
    unittest.main()
