#!/usr/bin/env python3
"""Memory that comes through a wrapper or a pool is put on the line that asked for it.

usage: pools.py HAFT [TEST...]
"""
import sys
import unittest
from pathlib import Path
from typing import Any

import harness
from processes import HAFT, MODES, Case

HERE = Path(__file__).resolve().parent
INCLUDE = f"-I{HERE.parents[2]}/include"
KOKKOS = Path("/usr/include/trilinos")


def line_of(source: str, mark: str) -> int:
    lines = (HERE / source).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1)
                if line.endswith((f"/* {mark} */", f"# {mark}"))]
    return number


def at_peak(result: harness.Audit) -> list[dict[str, Any]]:
    return list(result.report["heap"]["at_peak"])


class Declared(Case):
    def program(self, *flags: str) -> Path:
        return self.build(str(HERE / "declared.c"), INCLUDE, "-O0", *flags)

    def check(self, result: harness.Audit, error: float) -> None:
        mesh, halo, *others = at_peak(result)
        self.assertEqual([(each["site"]["line"], each.get("label")) for each in (mesh, halo)],
                         [(line_of("declared.c", "take"), label) for label in ("mesh", None)])
        self.assertEqual([each["stack"][1]["function"] for each in (mesh, halo)],
                         ["build_mesh", "build_halo"])
        self.assertAlmostEqual(mesh["bytes"], 30e6, delta=30e6 * error)
        self.assertAlmostEqual(halo["bytes"], 10e6, delta=30e6 * error)
        self.assertAlmostEqual(mesh["count"], 30000, delta=30000 * error)
        self.assertLess(sum(each["bytes"] for each in others), 3e6 + 30e6 * error)

    def test_blocks_count_once_wherever_the_pool_gets_its_memory(self) -> None:
        program = self.program()
        for chunk in 0, 64 << 20, 41_000_000, 500_000, 20_000:
            for mode, error in zip(MODES, (0.003, 0.2 if chunk == 20_000 else 0.05)):
                with self.subTest(chunk=chunk, mode=mode):
                    result = self.assert_unharmed(mode, program, chunk)
                    self.check(result, error)
                    if chunk:
                        self.assertEqual(at_peak(result)[0]["live_bytes"], 0)

    def test_the_header_works_in_any_kind_of_program(self) -> None:
        for flags in ["-no-pie", "-fno-pic"], ["-Wl,-z,now", "-fno-plt"]:
            with self.subTest(flags=flags):
                self.check(self.assert_unharmed("--heap", self.program(*flags), 0), 0.003)
        strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", INCLUDE]
        for compiler in ["gcc", "-std=c99"], ["g++", "-std=c++98", "-xc++"]:
            done = harness.run([*compiler, *strict, HERE / "declared.c"], self.folder)
            self.assertEqual(done.returncode, 0, done.stderr)

    def test_text_and_top_name_the_label_and_the_caller(self) -> None:
        self.audit("--heap", self.program(), 0)
        [out] = [path.parent for path in self.folder.glob("*/*.haft")]
        for command in "report", "top":
            text = harness.run([HAFT, command, out], self.folder).stdout
            self.assertRegex(text, r'28.6 MiB .* in take, "mesh"')
            self.assertRegex(text, r"9.54 MiB .* in take, from \S*declared.c:\d+ in build_halo\n")


class Python(Case):
    def test_small_objects_are_on_the_line_that_made_them(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                result = self.assert_unharmed(mode, sys.executable, HERE / "objects.py")
                held = {mark: sum(each["bytes"] for each in at_peak(result) if
                                  each["site"].get("line") == line_of("objects.py", mark))
                        for mark in ("floats", "strings", "churn")}
                self.assertAlmostEqual(held["floats"], 32e6, delta=7e6)
                self.assertAlmostEqual(held["strings"], 16e6, delta=6e6)
                self.assertLess(held["churn"], 3e6)
                self.assertLess(result.report["heap"]["ranks"][0]["peak_bytes"], 72e6)

    def test_other_allocators_and_tracemalloc_work_as_before(self) -> None:
        script = ("import tracemalloc; tracemalloc.start(); kept = [str(k) for k in range(99999)];"
                  "tracemalloc.stop(); kept += [str(k) for k in range(99999)]; print(len(kept))")
        for allocator in "pymalloc", "debug", "malloc":
            with self.subTest(allocator=allocator):
                self.assert_unharmed("--heap=sample", "env", f"PYTHONMALLOC={allocator}",
                                     sys.executable, "-c", script)


class Kokkos(Case):
    def check(self, result: harness.Audit) -> None:
        views = at_peak(result)[:3]
        self.assertEqual([(each["site"]["line"], each.get("label")) for each in views],
                         [(line_of("views.cpp", mark), label) for mark, label in
                          (("make", "mesh"), ("field", "<b>field</b>"), ("make", "halo"))])
        self.assertEqual([each["live_bytes"] for each in views], [0, 0, 0])
        self.assertAlmostEqual(result.report["heap"]["ranks"][0]["peak_bytes"], 40.8e6, delta=1e6)

    def test_views_have_their_labels_where_kokkos_is_linked_statically(self) -> None:
        program = self.build(str(HERE / "views.cpp"), "-std=c++17", "-DSTAND_IN", "-O0")
        for mode in MODES:
            self.check(self.assert_unharmed(mode, program))

    @unittest.skipUnless((KOKKOS / "Kokkos_Core.hpp").exists(), "it needs Debian's Kokkos")
    def test_another_tool_gets_the_same_calls(self) -> None:
        program = self.build(str(HERE / "views.cpp"), "-std=c++17", "-O0", f"-I{KOKKOS}",
                             "-ltrilinos_kokkoscore", "-ldl")
        self.check(self.assert_unharmed("--heap", program))
        for flags, expected in ([], "freed Host mesh"), (["-DTIMER"], "started 0"):
            tool = self.build(str(HERE / "tool.c"), "-shared", "-fPIC", *flags, name="tool.so")
            setting = f"KOKKOS_PROFILE_LIBRARY={tool}"
            result = self.assert_unharmed("--heap", "env", setting, program)
            self.assertIn(expected, result.job.stdout)
            self.check(result)


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
