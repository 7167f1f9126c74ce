#!/usr/bin/env python3
"""The include check, on small trees with one include each."""
import subprocess
import tempfile
import unittest
from pathlib import Path

CHECK = Path(__file__).resolve().parents[2] / "scripts/check-includes"
HEADERS = ["base/lock.h", "trmem/map.h", "cli/render.h", "include/haft/base.h",
           "include/haft/trmem.h", "include/haft/haft.h", "cli/load/load.h",
           "audit/heap/heap.h"]


def check(source, include):
    with tempfile.TemporaryDirectory() as root:
        for name in [*HEADERS, source]:
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(f"\n#include {include}\n" if name == source else "")
        return subprocess.run([CHECK, source], cwd=root, text=True, capture_output=True)


class Includes(unittest.TestCase):
    def test_accepts_what_goes_down(self):
        for case in [("trmem/a.c", '"base/lock.h"'), ("trmem/a.c", "<haft/trmem.h>"),
                     ("cli/a.c", '"trmem/map.h"'), ("valgrind/a.c", "<haft/base.h>"),
                     ("base/a.c", "<valgrind/memcheck.h>"), ("tests/a.c", '"cli/render.h"'),
                     ("examples/a.c", "<haft/haft.h>"), ("cli/run/a.c", '"cli/load/load.h"')]:
            with self.subTest(case):
                result = check(*case)
                self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_names_the_line_of_what_does_not(self):
        for source, include, reason in [
                ("base/a.c", '"trmem/map.h"', "base may not use trmem"),
                ("base/a.c", '"../trmem/map.h"', "base may not use trmem"),
                ("base/a.c", "<haft/trmem.h>", "base may not use trmem"),
                ("trmem/a.c", "<haft/haft.h>", "trmem may not use runtime"),
                ("audit/a.c", '"cli/render.h"', "audit may not use cli"),
                ("cli/load/a.c", '"cli/render.h"', "cli/load may not use cli"),
                ("cli/report/a.c", '"cli/load/load.h"', "cli/report may not use cli/load"),
                ("audit/memory/a.c", '"audit/heap/heap.h"', "audit/memory may not use audit/heap"),
                ("include/haft/trmem.h", '"base/lock.h"', "only public headers"),
                ("bench/a.c", '"base/lock.h"', "only public headers")]:
            with self.subTest(source=source, include=include):
                result = check(source, include)
                self.assertEqual(result.returncode, 1)
                self.assertRegex(result.stderr, f"^{source}:2: .*{reason}")

    def test_refuses_a_folder_it_does_not_know(self):
        self.assertIn("no place", check("extra/a.c", "<stdio.h>").stderr)
        self.assertIn("no place", check("cli/extra/a.c", "<stdio.h>").stderr)
        self.assertIn("no place", check("base/extra/a.c", "<stdio.h>").stderr)

    def test_names_every_circle_in_any_folder(self):
        circles = {"cli": "ab", "base": "ab", "audit/heap": "abc"}
        with tempfile.TemporaryDirectory() as root:
            sources = []
            for folder, names in circles.items():
                Path(root, folder).mkdir(parents=True)
                for name, other in zip(names, names[1:] + names[0]):
                    sources.append(f"{folder}/{name}.c")
                    Path(root, f"{folder}/{name}.h").touch()
                    Path(root, sources[-1]).write_text(f'#include "{folder}/{other}.h"')
            result = subprocess.run([CHECK, *sources], cwd=root, text=True, capture_output=True)
        self.assertEqual(result.returncode, 1)
        for folder, names in circles.items():
            self.assertRegex(result.stderr, f"circle: ({folder}/. -> ){{{len(names)}}}{folder}/.\n")


if __name__ == "__main__":
    unittest.main()
