"""Suppressions and baselines."""
import json
import os
import shlex
import unittest

from harness import BUILD, HERE, RUNNING, SUBJECT, WRITER, Case


class Suppressions(Case):
    ALL = {"double-free widget", "leak widget", "leak memory"}

    def setUp(self):
        super().setUp()
        self.record(SUBJECT, "again=2", "widgets=3", "block", status=23)

    def write(self, rules):
        (self.folder / "rules").write_bytes(rules if isinstance(rules, bytes) else rules.encode())

    def hidden(self, rules):
        self.write(rules)
        report = self.report("--suppressions", "rules")
        return self.ALL - {f"{each['problem']} {each['kind']}" for each in report["findings"]}

    def test_each_key_hides_what_it_names_and_no_more(self):
        for rule, hidden in [
                ("problem=leak", {"leak widget", "leak memory"}),
                ("kind=w*t", {"leak widget", "double-free widget"}),
                ("problem=leak kind=widget", {"leak widget"}),
                ("function=leak_bloc?", {"leak memory"}), ("function=leak_bloc", set()),
                ("function=LEAK_BLOCK", set()), ("function=main", set()),
                ("file=subject.c", self.ALL), ("file=tests/*.c", self.ALL), ("file=ject.c", set()),
                ("library=subject", self.ALL), ("library=libc.so", set()),
                ("stack=libc.so", self.ALL), ("stack=leak_widgets", {"leak widget"})]:
            with self.subTest(rule):
                self.assertEqual(self.hidden(rule), hidden)

    def test_among_many_rules_the_first_that_fits_hides(self):
        rules = [f"function=leak_block{number}*" for number in range(2000)]
        rules[700], rules[300], rules[900] = "function=*k_bl?ck", "stack=*ak_widg*", "kind=*"
        self.write("\n".join([*rules, "function=leak_block"]))
        self.assertEqual([(each["line"], each["hidden"]) for each in
                          self.report("--suppressions", "rules")["suppressions"] if each["hidden"]],
                         [(301, 3), (701, 1), (901, 2)])

    def test_files_as_people_save_them_work(self):
        for rules in [
                "# why\r\n\r\nproblem=leak kind=memory\r\n", "#\rproblem=leak kind=memory\r",
                "\ufeffProblem=Leak KIND=Memory", " \tproblem = leak\tkind= memory  # why\n \n",
                "problem=\"leak\" kind='memory'", "problem=leak\u00a0kind=memory\u00a0"
        ]:
            with self.subTest(rules):
                self.assertEqual(self.hidden(rules), {"leak memory"})
        self.assertEqual(self.hidden(""), set())

    def test_a_bad_line_is_named_by_number_before_anything_runs(self):
        for line, words in [("fun=x", "'fun' is not a key"), ("kind", "= must follow"),
                            ("kind=", "no pattern"), ("kind= file=a.c", "has = in it"),
                            ('file="a b', "not closed"), ("problem=leak, kind=op", "spaces alone"),
                            ("file=\u201ca.c\u201d", "typographic")]:
            self.write(f"# one\r\n\r\nkind=op\r\n{line}\r\n")
            result = self.haft("run", "--suppressions", "rules", "echo", "ran", status=125)
            self.assertRegex(result.stderr, f"rules:4: .*{words}")
            self.assertEqual(result.stdout, "")

    def test_files_that_cannot_be_rules_are_refused(self):
        for content, words in [("kind=op".encode("utf-16"), "UTF-16"),
                               ("kind=op\n" * 100001, "100000 rules"),
                               ("\n" * (2**24 + 1), "16 MiB")]:
            self.write(content)
            self.assertIn(words,
                          self.haft("report", "--suppressions", "rules", "out", status=2).stderr)
        self.assertIn("nowhere",
                      self.haft("report", "--suppressions", "nowhere", "out", status=2).stderr)

    def test_what_rules_hid_is_counted_and_unused_ones_are_named(self):
        self.write("kind=widget\n\nkind=comm # old\n")
        text = self.haft("report", "--suppressions", "rules", "out", status=1).stdout
        self.assertIn("rules:1: hid 5: kind=widget\n", text)
        self.assertIn("rules:3: unused suppression: kind=comm\n", text)
        self.assertIn("1 finding in 1 process; 5 suppressed", text)

    def test_written_rules_hide_the_findings_they_came_from_and_no_others(self):
        self.record(SUBJECT, "again", "block")
        self.write(self.haft("report", "--format", "suppressions", "out", status=1).stdout)
        self.haft("run", "--suppressions", "rules", SUBJECT, "again", "block", status=0)
        self.haft("run", "--suppressions", "rules", SUBJECT, "widgets", status=23)

    def test_a_rule_for_leaks_hides_unfinished_objects_too(self):
        self.record(WRITER, RUNNING, "comms=1", "infos=1")
        self.write("problem=leak kind=comm")
        report = self.report("--suppressions", "rules", status=2)
        self.assertEqual([each["kind"] for each in report["unfinished"]], ["info"])


def leak(size, times=1):
    return f"for (int i = 0; i < many({times}); i++) sink = haft_malloc({size}, HAFT_MEM_OTHER);"


class Baseline(Case):
    def build_and_run(self, *lines, name="work", folder="one", extra=0):
        source = self.folder / folder / "app.c"
        source.parent.mkdir(exist_ok=True)
        source.write_text("\n".join([
            "#include <haft/haft.h>", "void *volatile sink;", f"#define many(n) (n + {extra})",
            f"static void {name}(void) {{", *lines, "}",
            f"int main(void) {{ haft_init(); {name}(); haft_finalize(); return 0; }}", ""]))
        self.call(*shlex.split(os.environ["TEST_CC"]), "-g", "-o", "app", source,
                  f"-I{HERE.parent.parent}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lhaft",
                  status=0)
        self.record("./app")

    def keep(self):
        (self.folder / "old").write_text(self.haft("report", "--format", "json", "out").stdout)

    def compare(self, status):
        report = self.report("--baseline", "old", status=status)
        return [(each["baseline"], each["bytes"]) for each in report["findings"]], report["gone"]

    def setUp(self):
        super().setUp()
        self.build_and_run(leak(10), leak(20))
        self.keep()

    def test_moved_indented_and_renamed_code_in_another_checkout_is_known(self):
        self.build_and_run("", "", "\t" + leak(20), "", leak(10), name="toil", folder="two")
        self.assertEqual(self.compare(0), ([], 0))
        self.haft("run", "--baseline", "old", "./app", status=0)

    def test_of_a_line_added_among_others_only_it_is_new(self):
        self.build_and_run(leak(30), leak(10), leak(20))
        self.assertEqual(self.compare(1), ([("new", 30)], 0))

    def test_a_grown_count_fails(self):
        self.build_and_run(leak(10), leak(20), extra=1)
        self.assertEqual(self.compare(1), ([("grown", 20), ("grown", 40)], 0))
        self.assertIn("(up from 1)",
                      self.haft("run", "--baseline", "old", "./app", status=23).stderr)

    def test_an_edited_line_is_known_and_a_fixed_one_is_gone(self):
        self.build_and_run(leak(11))
        self.assertEqual(self.compare(0), ([], 1))

    def test_a_report_made_with_a_baseline_serves_as_the_next(self):
        (self.folder / "old").write_text(json.dumps(self.report("--baseline", "old", status=0)))
        self.assertEqual(self.compare(0), ([], 0))

    def test_the_fixed_keys_suffice_however_the_file_was_saved(self):
        finding = {"problem": "leak", "kind": "memory", "count": 1.0,
                   "site": {"file": "src/app.c", "line": 900, "function": "work"}}
        text = json.dumps({"version": 1, "findings": [finding, finding]}, indent=1)
        (self.folder / "old").write_text("\ufeff" + text, encoding="utf-8", newline="\r\n")
        self.assertEqual(self.compare(0), ([], 0))

    def test_a_bad_baseline_is_refused_with_its_cause(self):
        for text, words in [("", "not JSON"), ('{"version": 1,\n"findings": [', "old:2"),
                            ("[]", "not from haft report"), ("[" * 100000, "depth"),
                            ('{"version": "1", "findings": []}', "no number"),
                            ('{"version": 2, "findings": []}', "later haft"),
                            ('{"version": 1, "findings": [{}]}', "finding 1 lacks")]:
            (self.folder / "old").write_text(text)
            self.assertIn(words, self.haft("report", "--baseline", "old", "out", status=2).stderr)


if __name__ == "__main__":
    unittest.main()
