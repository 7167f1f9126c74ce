"""The page's figures, as Chromium shows them, against the JSON report of the same run."""
import os
import re
import shlex
import sys
import unittest

from browser import Browser, find_chromium
from harness import SANITIZED, as_rank
from top.watching import GROWER, Watching

SKIPPED = 77
MAZE, SOLVER = (os.path.abspath(os.path.join(os.environ["PROGRAMS"], name))
                for name in ("maze", "solver"))

# How many lines each number in a place takes.
LINES_OF_NUMBERS = """[...document.querySelectorAll(".site code, #state")].flatMap((place) => {
  const walker = document.createTreeWalker(place, NodeFilter.SHOW_TEXT), counts = [];
  for (let node; (node = walker.nextNode());)
    for (const {0: number, index} of node.data.matchAll(/:\\d+/g)) {
      const range = new Range();
      range.setStart(node, index);
      range.setEnd(node, index + number.length);
      counts.push(range.getClientRects().length);
    }
  return counts;
})"""


def amount(size):
    power = max(size.bit_length() - 1, 0) // 10
    scaled = size / 1024 ** power
    return f"{scaled:{'.0f' if scaled >= 999 else '.3g'}} {['B', 'KiB', 'MiB', 'GiB'][power]}"


class Totals(Watching):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def tearDown(self):
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown"), [])

    def open(self, **how):
        page = self.folder / "page.html"
        page.write_text(self.haft("report", "--format", "html", "out").stdout, encoding="utf-8")
        self.browser.open(page, **how)
        return self.report()

    def texts(self, selector):
        return self.browser.texts(selector)

    def tiles(self):
        return dict(zip(self.texts(".tiles dt"), self.texts(".tiles b")))

    def maze(self, ranks, stacks):
        """Returns the bytes that needle took, and those in cut stacks."""
        said = self.call(MAZE, str(ranks), str(stacks), env={"HAFT_OUT": "out"}, status=0).stdout
        figures = [int(word) for word in said.split()]
        return sum(figures[::2]), sum(figures[1::2])

    def search(self, text):
        self.browser.click("#flame-tools input")
        self.browser.value("document.activeElement.select()")
        self.browser.press(*text)
        return self.texts("#flame-tools output")[0]

    def status(self):
        return self.texts("#flame-status")[0]

    def test_a_search_sums_frames_that_are_not_drawn_and_cuts_are_marked(self):
        needle, cut = self.maze(2, 5000)
        report = self.open()
        peak = sum(rank["peak_bytes"] for rank in report["ranks"])
        self.assertEqual(needle, sum(line["bytes"] for line in report["heap"]["at_peak"]
                                     if line["site"]["function"] == "needle"))
        self.assertNotIn("needle", " ".join(self.texts("#flame span")))
        self.assertEqual(self.tiles()["Sum of heap peaks"], amount(peak))
        self.assertTrue(self.status().startswith(f"all: {amount(peak)}, 100.0%"))
        self.assertIn(f"stacks of {amount(cut)} are cut", self.texts("#flame-cuts")[0])
        self.assertEqual(sorted(self.texts("#flame > div > div > span > b")),
                         ["cut stacks,", "main"])
        for _ in "as called", "inverted":
            self.assertIn(f"found: {amount(needle)},", self.search("NEEDLE"))
            self.assertIn(f"found: {amount(peak)},", self.search("wander"))
            self.assertRegex(self.search("main"),
                             f"found: {amount(peak - cut)},.* {amount(cut)} in")
            self.browser.click("[name=invert]")
        # Without the script, no width is lost either.
        self.open(scripts=False)
        self.assertEqual(self.browser.value("""[...document.querySelectorAll("#flame div")]
            .filter((box) => box.firstChild.textContent.startsWith("wander"))
            .filter((box) => [...box.children].slice(1)
                .reduce((sum, callee) => sum + parseFloat(callee.style.width), 0) < 99.9)
            .length"""), 0)

    def test_keys_and_buttons_lead_to_a_narrow_match_and_back(self):
        self.maze(1, 2000)
        self.open()
        self.search("needle")
        self.browser.press("Enter")
        first = self.status()
        self.assertRegex(first, r"^needle maze.c:\d+: ")
        self.assertEqual(self.browser.value("document.querySelector('#flame .found').offsetWidth"),
                         self.browser.value("document.querySelector('#flame').offsetWidth"))
        self.browser.click("[name=next]")
        self.assertIn("match 2 of", self.texts("#flame-tools output")[0])
        self.browser.press("Tab", "Enter")
        self.assertEqual(self.status(), first)
        self.browser.press("Tab", "Tab", "Tab", "ArrowUp")
        self.assertRegex(self.status(), "^wander")
        self.browser.press("Enter", "Backspace")
        self.assertEqual(self.status(), first)
        self.browser.press("Escape", "ArrowDown", "ArrowRight")
        self.assertRegex(self.status(), "^cut stacks")
        self.assertEqual(len(self.texts("#flame [tabindex='0']")), 1)
        self.browser.press("Enter")
        self.browser.click("[name=whole]")
        self.assertRegex(self.status(), "^all: ")

    def test_each_highest_figure_of_many_unlike_ranks_is_the_reports(self):
        self.maze(250, 20)
        ranks = self.open()["ranks"]
        largest = max(ranks,
                      key=lambda rank: max(rank["peak_bytes"], rank["peak_resident_bytes"]))
        own, _, each = self.texts("#memory .legend")
        self.assertEqual(own, f"highest of each resident {amount(largest['peak_resident_bytes'])} "
                              f"heap {amount(largest['peak_bytes'])}")
        resident = max(rank["peak_resident_bytes"] for rank in ranks)
        self.assertEqual(each, f"highest of each resident {amount(resident)} "
                               f"heap {amount(largest['peak_bytes'])}")
        rows = self.texts("#processes tbody tr")
        self.assertGreater(len(rows), 8)
        for row in rows:
            rank = ranks[int(re.search(r"rank (\d+)", row)[1])]
            self.assertTrue(row.endswith(
                f"{amount(rank['peak_bytes'])} {amount(rank['peak_resident_bytes'])}"), row)
        self.assertEqual(self.tiles()["Sum of heap peaks"],
                         amount(sum(rank["peak_bytes"] for rank in ranks)))

    def test_a_killed_job_charts_the_rank_that_died_and_names_those_that_followed(self):
        jobs = [self.start_rank(rank, 4, "heap", "start=4", "solve=40", "wait")
                for rank in range(4)]
        for rank, signal in (2, 9), (0, 15), (1, 15), (3, 15):
            os.kill(jobs[rank][1], signal)
            jobs[rank][0].wait()
        report = self.open()
        ranks = report["ranks"]
        self.assertEqual(self.tiles()["Leaked objects"], "not checked")
        largest = amount(max(rank["peak_resident_bytes"] for rank in ranks))
        host = amount(report["hosts"][0]["peak_bytes"])
        self.assertEqual((self.tiles()["Largest process"], self.tiles()["Fullest host"]),
                         (largest, host))
        self.assertRegex(self.haft("top", "out").stdout, f"peaks: {largest} in .* {host} on all")
        self.assertRegex(self.texts("#memory .chart h3")[0], "^rank 2 on .*, killed$")
        self.assertIn(f"heap {amount(ranks[2]['peak_bytes'])}", self.texts("#memory .legend")[0])
        self.assertEqual(self.texts("#processes .state"), ["killed"] + 3 * ["killed, following"])
        for shown in self.texts("#state")[0], self.text(), self.haft("top", "out").stdout:
            self.assertIn("ranks 0-1,3 only followed rank 2 on", shown)

    @unittest.skipIf(SANITIZED or os.environ["TEST_AUDITOR"] != "true", "--heap is not available")
    def test_a_crash_leads_the_page_with_its_source_and_a_callers_line_is_named(self):
        (self.folder / "app.c").write_text("\n".join([
            "#include <stdlib.h>", "#include <string.h>", "void *kept[2];",
            "void *get(int size) { return memset(malloc(size << 19), 1, size << 19); }",
            "void mesh(void) { kept[0] = get(1); }", "void factor(void) { kept[1] = get(1); }",
            "int main(void) { mesh(); factor(); abort(); }"]))
        self.call(*shlex.split(os.environ["TEST_CC"]), "-g", "app.c", "-o", "app", status=0)
        self.haft("run", "--heap", "--out", "out", "./app", status=134)
        self.open()
        self.assertEqual(self.texts("h1"), ["The job crashed"])
        self.assertIn("SIGABRT", self.texts(".crash summary")[0])
        self.assertIn("abort();", self.texts(".crash mark")[0])
        self.assertEqual(sorted(self.texts("#peak-heap li"))[-2:],
                         [f"app.c:4 in get, from app.c:{place} 512 KiB"
                          for place in ("5 in mesh", "6 in factor")])

    def test_ranks_that_ended_alike_are_not_said_to_have_followed(self):
        for rank in range(2):
            self.run_rank(rank, 2, "start=2", "die=15")
        self.open()
        self.assertNotIn("follow", self.texts("main")[0])

    def test_the_timeline_ends_with_what_all_ranks_left(self):
        self.call(SOLVER, "leaky", "4", "64", status=0,
                  env={"HAFT_OUT": "out", "HAFT_TRACE": "1", "HAFT_LOG": "1"})
        final = self.open()["timeline"]["final"]["objects"]
        self.browser.click("#timeline .plot")
        self.browser.press("End")
        self.assertGreaterEqual(int(self.texts("#timeline .legend b")[0].replace(",", "")), final)

    def test_a_slash_stays_in_the_flame_search_and_numbers_stay_whole_on_a_phone(self):
        self.record(GROWER, "heap", "start=1", "comms=1", "solve=40", "die=9", env=as_rank(0, 1))
        for width in range(300, 380, 19):
            self.open(width=width)
            self.assertEqual(max(self.browser.value(LINES_OF_NUMBERS)), 1)
            self.assertEqual(self.browser.value("document.documentElement.scrollWidth"), width)
        self.search("a/b")
        self.assertEqual(self.browser.value("document.activeElement.value"), "a/b")
        self.assertEqual(self.texts("#filter output"), ["1 of 1"])


if __name__ == "__main__":
    if not find_chromium():
        print("Chromium is not installed")
        sys.exit(SKIPPED)
    unittest.main()
