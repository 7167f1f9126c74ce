#!/usr/bin/env python3
"""new, new[] and malloc are freed by their own partners.

usage: operators.py HAFT [TEST...]
"""
import ctypes.util
import functools
import shutil
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Optional

import harness

PROGRAMS = Path(__file__).resolve().parent / "programs"
OWN = PROGRAMS / "own_operators.cpp"
HAFT = Path(sys.argv.pop(1)).resolve()
EXPORTED, INLINED = "-DLINKAGE=", "-DLINKAGE=inline __attribute__((always_inline))"
HIDDEN_LIBRARY = ["-static-libstdc++", "-Wl,--exclude-libs,ALL"]
BUILT = tempfile.TemporaryDirectory()


@functools.cache
def compiled(*arguments: object) -> Path:
    folder = Path(tempfile.mkdtemp(dir=BUILT.name))
    done = harness.run(["g++", "-g", "-O2", "-w", "-o", "built", *arguments], folder)
    assert done.returncode == 0, done.stderr
    return folder / "built"


def shapes(*flags: str) -> Path:
    return compiled("-shared", "-fPIC", "-DLIBRARY", "-Wl,-soname,libshapes.so", OWN, *flags)


class Operators(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=BUILT.name))

    def build_pair(self, program: list[str], library: list[str]) -> None:
        shutil.copy(shapes(*library), self.folder / "libshapes.so")
        shutil.copy(compiled(OWN, shapes(), "-Wl,-rpath,$ORIGIN", *program),
                    self.folder / "program")

    def check(self, marked: Optional[Path], *arguments: str, preload: str = "") -> harness.Audit:
        result = harness.audit(HAFT, "mpich", ["./program", *arguments], self.folder, 0, ["--heap"],
                               {"LD_PRELOAD": preload})
        wrong = harness.differences(harness.marks(marked) if marked else {}, result.places())
        self.assertEqual((wrong, result.job.stdout), ([], "done\n"), result.output())
        return result

    def test_names_every_mismatch_with_any_allocator(self) -> None:
        shutil.copy(compiled(PROGRAMS / "partners.cpp"), self.folder / "program")
        for preload in {"", ctypes.util.find_library("jemalloc") or ""}:
            with self.subTest(preload):
                result = self.check(PROGRAMS / "partners.cpp", preload=preload)
                self.assertIn("a block of 3 bytes from new[] is given to realloc", result.output())

    def test_takes_no_operator_of_a_program_or_library_for_malloc_or_free(self) -> None:
        builds: list[tuple[list[str], list[str]]] = [
            (["-DREPLACES_NEW", EXPORTED], []), (["-DREPLACES_DELETE", EXPORTED], []),
            (["-DREPLACES_ARRAY_NEW"], []), (["-DREPLACES_BOTH", INLINED], []),
            ([], ["-DREPLACES_BOTH", EXPORTED]), ([], ["-DREPLACES_BOTH", INLINED]),
            (HIDDEN_LIBRARY, []), (["-static-libstdc++"], []),
            ([], [*HIDDEN_LIBRARY, "-static-libgcc", "-s"])]
        for program, library in builds:
            with self.subTest(program=program, library=library):
                self.build_pair(program, library)
                self.check(None)

    def test_names_a_mismatch_beside_a_library_with_hidden_operators(self) -> None:
        self.build_pair([], HIDDEN_LIBRARY)
        self.check(OWN, "wrongly")

    def test_says_that_replaced_operators_are_not_checked(self) -> None:
        self.build_pair(["-DREPLACES_NEW", EXPORTED], [])
        self.assertIn("whether new and delete match",
                      [gap["what"] for gap in self.check(None).report["unchecked"]])


if __name__ == "__main__":
    with BUILT:
        unittest.main()
