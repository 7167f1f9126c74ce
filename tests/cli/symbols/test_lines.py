"""From addresses to lines and names."""
import os
import shutil
import struct
import time
import unittest

from harness import (BUILD, FINISHED, HAFT, LIBHAFT, RUNNING, SUBJECT, WRITER, Case, line_of,
                     without_coverage)

LEAKY = """#include <haft/haft.h>
void *leaky(void) { return haft_malloc_at(8, HAFT_MEM_OTHER, 0, 0, 0); }
"""
MAIN = """#include <haft/haft.h>
#include <stdlib.h>
void *leaky(void);
int main(int count, char **words) {
    if (count > 1 && system(words[1])) return 1;
    haft_init(); leaky(); return haft_finalize(); }
"""


def whole_fingerprint(path):
    """As stored files have it, from every byte of the tables."""
    data = path.read_bytes()
    [start], (count, names) = struct.unpack_from("Q", data, 40), struct.unpack_from("2H", data, 60)
    table = data[start:start + 64 * count]
    sections = list(struct.iter_unpack("2I16x2Q24x", table))
    digest = len(data)
    for part in [table] + [data[at:at + size] for name, kind, at, size in sections
                           if kind in (2, 3, 11)
                           or data.startswith(b".debug_line", sections[names][2] + name)]:
        words = memoryview(part[:len(part) // 8 * 8]).cast("Q").tolist()
        rest = part[8 * len(words):]
        last = rest + (part[:8 * len(words)][-8:] or bytes(8))[len(rest):]
        for word in *words, *struct.unpack("Q", last):
            digest = (digest ^ word) * 0x9e3779b97f4a7c15 % 2**64
            digest ^= digest >> 32
    return f"{digest:016x}"[::-1].encode()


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
            self.call(compiler, *flags, "app.cpp", *LIBHAFT, status=0)
            self.record("./a.out", status=23)
            self.assertEqual([(each["file"], each["line"], each["function"])
                              for each in self.stack()],
                             [("app.cpp", 4, "grid::Halo::open"), ("app.cpp", 6, "main")], flags)

    def test_split_debug_information_gives_inlined_calls_or_a_note(self):
        (self.folder / "app.c").write_text("""#include <haft/haft.h>
            static inline void *make(void) { return haft_malloc_at(8, HAFT_MEM_OTHER, 0, 0, 0); }
            int main(void) { haft_init(); make();
                return haft_finalize(); }""")
        for compiler, version in ("gcc", "-gdwarf-5"), ("gcc", "-gdwarf-4"), ("clang", "-gdwarf-5"):
            if not shutil.which(compiler):
                continue
            self.call(compiler, "-O2", "-g", version, "-gsplit-dwarf", "-c", "app.c", LIBHAFT[0],
                      status=0)
            self.call(compiler, "app.o", *LIBHAFT, status=0)
            self.record("./a.out", status=23)
            self.assertEqual([(each["file"], each["line"], each["function"])
                              for each in self.stack()],
                             [("app.c", 2, "make"), ("app.c", 3, "main")], (compiler, version))
        (self.folder / "app.dwo").unlink()
        self.assertIn(".dwo file is missing", self.report()["notes"][0])

    def test_debug_information_in_zstd_gives_lines_or_a_note(self):
        if self.call("objcopy", "--compress-debug-sections=zstd", SUBJECT, "subject").returncode:
            self.skipTest("needs an objcopy that knows zstd")
        self.record("./subject", "widgets", env={"LD_LIBRARY_PATH": str(BUILD)})
        report = self.report()
        self.assertEqual(any("zstd" in note for note in report["notes"]),
                         "line" not in report["findings"][0]["stack"][-1], report)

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

    @without_coverage
    def test_a_linked_debug_file_is_found_in_each_place_and_no_client_of_servers_is_loaded(self):
        self.call("objcopy", "--only-keep-debug", WRITER, "lines", status=0)
        (self.folder / "bin").mkdir()
        self.call("objcopy", "--strip-all", "--add-gnu-debuglink=lines", WRITER, "bin/bare",
                  status=0)
        self.record("bin/bare", RUNNING, "jump=1", FINISHED, status=23)
        self.assertNotIn("line", self.stack()[0])
        self.assertNotIn("debuginfod", self.haft("report", "out", env={"LD_DEBUG": "files"}).stderr)
        place = self.folder / "lines"
        (self.folder / "far").mkdir()
        for folder in "bin", "bin/.debug", "far/bin", f"far/{self.folder.resolve()}/bin":
            (self.folder / folder).mkdir(parents=True, exist_ok=True)
            place = place.rename(self.folder / folder / "lines")
            self.assertEqual(self.stack("--debug-dir", "far")[0].get("line"),
                             line_of("jump", "writer.c"), folder)

    def test_a_rebuilt_binary_gives_no_wrong_lines(self):
        shutil.copy(WRITER, self.folder / "app")
        self.record("./app", RUNNING, "jump=1", FINISHED)
        shutil.copy(HAFT, self.folder / "app")
        self.assertNotIn("line", self.stack()[0])
        self.assertIn("app is gone or was rebuilt", self.haft("report", "out").stderr)


class WithoutBuildId(Case):
    def build(self, source=LEAKY, library=False):
        (self.folder / "leaky.c").write_text(source)
        (self.folder / "main.c").write_text(MAIN)
        gcc = "gcc", "-g", "-Wl,--build-id=none"
        if library:
            self.call(*gcc, "-shared", "-fPIC", "-o", "libleaky.so", "leaky.c", *LIBHAFT, status=0)
        leaky = self.folder / "libleaky.so" if library else "leaky.c"
        self.call(*gcc, "-o", "app", "main.c", leaky, *LIBHAFT, status=0)

    def line(self, *flags):
        return self.report(*flags, status=1)["findings"][0]["site"].get("line")

    def test_only_the_binary_that_ran_gives_lines_whatever_its_name_and_age(self):
        self.build()
        self.record("./app", status=23)
        os.utime(self.folder / "app", (time.time() + 9,) * 2)
        self.assertEqual(self.line(), 2)
        shutil.copy(self.folder / "app", self.folder / "app.old")
        # The code stays the same, and so does the size of the file.
        self.build("\n" + LEAKY)
        os.utime(self.folder / "app", (0, 0))
        self.assertIsNone(self.line())
        self.assertEqual(self.line("--debug-dir", "."), 2)

    def test_a_large_table_of_names_is_known_by_every_byte(self):
        names = "".join(f"int {'n' * 2000}{number};" for number in range(600))
        self.build(LEAKY + names)
        self.record("./app", status=23)
        self.assertEqual(self.line(), 2)
        [file] = self.files()
        self.assertIn(whole_fingerprint(self.folder / "app"), file.read_bytes())
        for source in "\n" + LEAKY + names, LEAKY + names.replace("n300;", "m300;"):
            self.build(source)
            self.assertIsNone(self.line())

    def test_a_binary_that_is_replaced_while_it_runs_gives_no_wrong_line(self):
        for name in "app", "libleaky.so":
            self.build("\n" + LEAKY, library=name != "app")
            (self.folder / name).rename(self.folder / "newer")
            self.build(library=name != "app")
            self.record("./app", f"mv newer {name}", status=23)
            self.assertIsNone(self.line())


@without_coverage
class Languages(Case):
    def functions(self, *command):
        self.haft("run", "--out", "out", *command, status=23)
        return [each.get("function") for each in self.report()["findings"][0]["stack"]]

    @unittest.skipUnless(shutil.which("gfortran") and shutil.which("valgrind"), "needs both")
    def test_fortran_names_are_plain_without_debug_information_and_from_memcheck(self):
        (self.folder / "app.f90").write_text("""
            module solver; contains
            subroutine setup(); real, pointer :: a(:); allocate(a(9)); nullify(a); call leaky()
            end subroutine; end module
            subroutine outer(); use solver; call setup(); end
            call outer(); end""")
        (self.folder / "leaky.c").write_text("""#include <haft/haft.h>
            void leaky_(void) { haft_init(); if (LEAK) haft_malloc(8, 0); haft_finalize(); }""")
        self.call("gfortran", "-DLEAK=1", "app.f90", "leaky.c", *LIBHAFT, status=0)
        self.assertEqual(self.functions("./a.out")[1], "setup")
        self.call("gfortran", "-DLEAK=0", "-g", "app.f90", "leaky.c", *LIBHAFT, status=0)
        self.assertEqual(self.functions("--valgrind", "./a.out")[:3], ["setup", "outer", "MAIN"])

    @unittest.skipUnless(shutil.which("rustc"), "needs Rust")
    def test_rust_names_are_paths_in_both_manglings(self):
        (self.folder / "app.rs").write_text("""
            extern "C" { fn haft_init(); fn haft_finalize();
                         fn haft_malloc_at(n: usize, c: i32, f: usize, l: i32, g: usize); }
            mod grid { pub struct Halo<T>(pub T);
                impl<T> Drop for Halo<T> {
                    fn drop(&mut self) { unsafe { crate::haft_malloc_at(8, 0, 0, 0, 0) } } } }
            fn step<T>(value: T) { let _halo = grid::Halo(value); }
            fn main() { unsafe { haft_init(); let hold = [(1, &2)]; let mut go = || step(&hold);
                                 go(); haft_finalize() } }""")
        link = [f"-Clink-arg={each}" for each in LIBHAFT]
        for flags, generic, closure in [
                (["-g"], "T", "{{closure}}"),
                (["-Csymbol-mangling-version=v0"], "&[(i32, &i32); 1]", "{closure#0}")]:
            self.call("rustc", "-Awarnings", *flags, "app.rs", *link, status=0)
            functions = self.functions("./app")
            self.assertEqual([functions[0], *functions[2:]],
                             [f"<app::grid::Halo<{generic}> as core::ops::drop::Drop>::drop",
                              "app::step", f"app::main::{closure}", "app::main"])


if __name__ == "__main__":
    unittest.main()
