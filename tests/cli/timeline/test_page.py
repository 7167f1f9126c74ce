"""The HTML report, in headless Chromium. SCREENSHOTS=FOLDER keeps a picture of each page."""
import os
import sys
import tempfile
import unittest
from pathlib import Path

from browser import Browser, find_chromium
from support import line_of, read, record, report

SKIPPED = 77

# The least contrast between any visible text and the colours behind it, as WCAG defines it.
LEAST_CONTRAST = """(() => {
  const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const light = (colours) => {
    for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((value) => value / 255)
      .map((value) => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (e) => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
  return Math.min(...[...document.querySelectorAll("body *")]
    .filter((e) => e.checkVisibility() && [...e.childNodes].some((node) => node.data?.trim()))
    .map((e) => light(behind(e)) / light([getComputedStyle(e).color]))
    .map((ratio) => Math.max(ratio, 1 / ratio)));
})()"""


class Page(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)
        cls.leaky = cls.make("leaky", "leaky", 8, 256, HAFT_STACK_DEPTH="8")

    @classmethod
    def make(cls, name, *arguments, **settings):
        record(cls.folder / name, "solver", *arguments, **settings).check_returncode()
        return cls.render(name, name)

    @classmethod
    def render(cls, name, run, *options):
        path = cls.folder / f"{name}.html"
        path.write_bytes(report(cls.folder / run, "html", *options).stdout)
        return path

    def open(self, path, **how):
        self.browser.open(path, **how)
        self.assertEqual([event["request"]["url"]
                          for event in self.browser.seen("Network.requestWillBeSent")],
                         [path.as_uri()])
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown"), [])
        self.assertEqual(self.browser.seen("Log.entryAdded"), [])
        if "SCREENSHOTS" in os.environ:
            name = "-".join([path.stem, *map(str, how.values())])
            self.browser.screenshot(Path(os.environ["SCREENSHOTS"]) / f"{name}.png")

    def texts(self, selector):
        return self.browser.texts(selector)

    def kinds_shown(self):
        return self.texts("#findings .what > b")

    def tab_to(self, selector):
        for _ in range(60):
            self.browser.press("Tab")
            if self.browser.value(f"document.activeElement.matches('{selector}')"):
                return
        self.fail(f"the keyboard does not reach {selector}")

    def test_a_clean_run_says_so(self):
        self.open(self.make("clean", "clean", 4, 256))
        self.assertEqual(self.texts("h1"), ["No leaks and no misuse"])
        self.assertEqual(self.texts("h2"), ["Timeline", "Memory", "Ranks"])
        self.assertEqual(self.texts("#ranks .lead"), ["None of the 4 ranks differs from the rest."])

    def test_without_logs_the_page_says_how_to_get_a_timeline(self):
        self.open(self.make("unlogged", "leaky", 1, 64, HAFT_LOG="0"))
        self.assertEqual(self.texts("h1"), ["3 findings"])
        self.assertIn("HAFT_LOG=1", self.texts("#timeline")[0])

    def test_a_finding_shows_its_source_stack_and_ranks(self):
        self.open(self.leaky)
        self.assertEqual(self.texts(".badge"), ["double-free", "leak", "leak"])
        self.assertEqual(self.texts("#finding-2 mark"), ["haft_object_alloc(datatypes, &type);"])
        line = self.browser.value("document.querySelector('#finding-2 mark').dataset.line")
        self.assertEqual(line, str(line_of("solver.c", "alloc(datatypes")))
        self.assertRegex(" ".join(self.texts("#finding-2 .stack li")),
                         "face_type.*exchange_halo.*solve.*main")
        self.assertEqual(self.texts("#findings .amount small"),
                         ["rank 5", "all 8 ranks", "ranks 0, 4"])

    def test_it_shows_the_peak_its_holders_and_growth(self):
        self.open(self.leaky)
        timeline = read(self.folder / "leaky")["timeline"]
        self.assertEqual(self.texts("#peak-objects h3"),
                         [f"Who holds the peak of {timeline['peak']['objects']:,} objects"])
        self.assertEqual(self.texts("#peak-objects li > b"),
                         [f"{site['objects']:,}" for site in timeline["at_peak"]["objects"]])
        self.assertEqual(self.texts("#timeline .chart h3"), ["Live objects", "Live bytes"])
        self.assertEqual(self.texts("#kinds tbody th"), ["memory", "request", "datatype"])
        self.assertIn("residuals[step] = haft_malloc", self.texts("#growth-1 mark")[0])

    def test_the_filter_works_by_keyboard(self):
        for typed, kinds in (("DataType", ["datatype"]), ("leak checkpoint", ["memory"]),
                             ("rank 4", ["datatype", "memory"]), ("nothing", [])):
            self.browser.open(self.leaky)
            self.browser.press("/", *typed)
            self.assertEqual(self.kinds_shown(), kinds)
            self.assertEqual(self.texts("output"), [f"{len(kinds)} of 3"])
        self.browser.press("Escape", "Tab", "Enter")
        self.assertEqual(self.kinds_shown(), ["request"])

    def test_findings_and_charts_work_by_keyboard(self):
        self.browser.open(self.leaky)
        self.tab_to("#finding-3 > summary")
        self.assertEqual(self.texts("#finding-3 mark"), [])
        self.browser.press("Enter")
        self.assertIn("haft_strdup", self.texts("#finding-3 mark")[0])
        self.tab_to("#timeline .plot")
        self.assertIn("highest", self.texts("#timeline .when")[0])
        self.browser.press("Home")
        self.assertEqual(self.texts("#timeline .when")[0], "at 0 ns")
        self.browser.press("ArrowRight")
        self.assertEqual(self.browser.value("document.activeElement.ariaValueNow"), "1")

    def test_both_themes_are_readable_and_the_button_switches(self):
        colour = "getComputedStyle(document.body).backgroundColor"
        colours = {}
        for scheme in ("light", "dark"):
            self.open(self.leaky, scheme=scheme)
            self.assertGreaterEqual(self.browser.value(LEAST_CONTRAST), 4.5)
            before = self.browser.value(colour)
            self.tab_to("#theme")
            self.browser.press("Enter")
            colours[scheme] = (before, self.browser.value(colour))
        self.assertNotEqual(*colours["light"])
        self.assertEqual(colours["dark"], colours["light"][::-1])

    def test_it_fits_a_phone(self):
        self.open(self.leaky, width=380)
        self.assertEqual(self.browser.value("document.documentElement.scrollWidth"), 380)

    def test_it_reads_without_scripts(self):
        self.browser.open(self.leaky, scripts=False)
        self.assertEqual(self.kinds_shown(), ["request", "datatype", "memory"])
        self.assertEqual(self.texts("#timeline .chart h3"), ["Live objects", "Live bytes"])
        self.assertEqual(self.texts("button"), [])

    def test_names_labels_and_source_stay_text(self):
        path = self.make("hostile", "hostile", 2, 100)
        self.open(path)
        self.assertNotIn("\x1b", path.read_text(encoding="utf-8"))
        self.assertEqual(self.browser.value("document.querySelectorAll('img, #owned').length"), 0)
        self.assertEqual(self.browser.value("document.scripts.length"), 1)
        name = r"""</script><img src=x onerror=document.title='owned'>"'&\x1b[2J\xff"""
        self.assertEqual(self.texts("#finding-1 .what code"), [f"{name}:7"])
        self.assertEqual(self.texts("#growth .what > b"), ['<b id=owned>"'])
        self.assertEqual(self.browser.value("document.querySelector('.mark').title"), name)
        self.assertIn("/* </pre><img src=x id=owned> */", self.texts("#finding-2 mark")[0])
        self.assertNotIn(b"\x1b", report(self.folder / "hostile", "text").stdout)

    def test_suppressions_and_a_baseline_are_shown(self):
        baseline = self.folder / "baseline.json"
        baseline.write_bytes(report(self.folder / "leaky", "json").stdout)
        rules = self.folder / "rules"
        rules.write_text("problem=leak kind=datatype\nkind=window\n")
        self.open(self.render("known", "leaky", "--baseline", baseline, "--suppressions", rules))
        self.assertEqual(self.texts("#known ~ .finding .what > b"), ["request", "memory"])
        self.assertEqual(self.texts("#suppressions td.n"), ["128", "unused"])

    def make_heap(self, ranks, *last_steps):
        name = f"heap-{ranks}"
        record(self.folder / name, "../top/grower", "heap", f"ranks={ranks}", "solve=40",
               *last_steps,
               HAFT_LOG="0")
        return self.render(name, name)

    def frame_width(self, text):
        return self.browser.value(f"""[...document.querySelectorAll("#flame span")]
            .find((label) => label.textContent.includes("{text}")).offsetWidth""")

    def test_the_flame_graph_zooms_and_searches(self):
        self.open(self.make_heap(2, "finish"))
        whole = self.frame_width("all")
        self.assertAlmostEqual(self.frame_width("keep_step") / whole, 120 / 168, delta=0.01)
        self.browser.click("#flame .c2")
        self.assertEqual([text.split()[0] for text in self.texts("#flame span")],
                         ["all", "main", "solve", "exchange", "MPI_Recv"])
        self.assertEqual(self.frame_width("MPI_Recv"), whole)
        self.assertEqual(self.texts("#flame-status"), ["MPI_Recv: 1 MiB, 9.5%"])
        self.browser.press("Escape")
        self.assertEqual(len(self.texts("#flame span")), 8)
        self.browser.click("#flame-tools input")
        self.browser.press(*"Keep_")
        self.assertEqual([text.split()[0] for text in self.texts("#flame .found")], ["keep_step"])
        self.assertEqual(self.texts("#flame-tools output"), ["found: 7.5 MiB, 71.4%; 1 match"])

    def test_the_page_of_a_killed_job_names_the_rank_that_held_most(self):
        path = self.make_heap(12, "die=9")
        for scheme in "light", "dark":
            self.open(path, scheme=scheme)
            self.assertGreaterEqual(self.browser.value(LEAST_CONTRAST), 4.5)
        self.assertRegex(self.texts("#state")[0], r"^rank 1 on .* 6.5 MiB of heap.* in keep_step")
        self.assertEqual(self.texts("#memory h3")[-2:],
                         ["All 12 processes", "Each rank at its peak"])
        self.assertRegex(self.texts("#processes tbody tr")[0], "^rank 1 on .* 6.5 MiB")
        self.browser.open(path, width=380, scripts=False)
        self.assertEqual(self.browser.value("document.documentElement.scrollWidth"), 380)
        self.assertEqual(len(self.texts("#flame span")), 8)

    def test_very_many_findings_are_cut_off_with_a_word(self):
        path = self.make("crowded", "crowded", 1, 2500)
        self.browser.open(path)
        self.assertEqual(self.texts("output"), ["2000 of 2000"])
        self.assertIn("500 more are left out", self.texts("#findings > .aside")[0])
        self.assertLess(path.stat().st_size, 1500000)

    def test_ten_thousand_ranks_make_a_small_page_that_names_the_odd_ones(self):
        if os.environ["SANITIZED"] == "true":
            self.skipTest("so many sanitized processes take minutes")
        path = self.make("large", "leaky", 10000, 2)
        self.open(path)
        # Half of it is charts, of 256 to 512 steps by how long the run happened to take.
        self.assertLess(path.stat().st_size, 200000)
        self.assertIn("ranks 0–8999, 9001–9999", self.texts(".amount small"))
        groups = dict(zip(self.texts(".groups th"), self.texts(".groups td")))
        self.assertIn("double-free of request", groups["rank 6250"])
        self.assertIn("cut short", groups["rank 9000"])
        self.assertIn("ranks 3008–3248 in steps of 16 16 ranks", groups)


if __name__ == "__main__":
    if not find_chromium():
        print("Chromium is not installed")
        sys.exit(SKIPPED)
    unittest.main()
