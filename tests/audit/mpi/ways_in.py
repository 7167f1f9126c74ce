#!/usr/bin/env python3
"""Every way that the loader offers to MPI, and MPIs that differ from those that haft knows.

usage: ways_in.py HAFT MPI [TEST...]
"""
import re
import sys
import unittest
from pathlib import Path

import harness
from jobs import HAFT, LIBRARY, MPI, PROGRAMS, Job, line_of


def renamed(symbol: str) -> str:
    """Another name with the same GNU hash, so that a library's table stays right."""
    return symbol[:-2] + chr(ord(symbol[-2]) + 1) + chr(ord(symbol[-1]) - 33)


class Loader(Job):
    def test_a_missing_function_stays_missing_and_no_way_leads_past_haft(self) -> None:
        for binding, mode in [("-Wl,-z,now,-z,relro -fno-plt", "RTLD_NOW"),
                              ("-Wl,-z,lazy", "RTLD_LAZY|RTLD_DEEPBIND")]:
            with self.subTest(mode):
                plugin = self.build("ways_in.c", *LIBRARY, *binding.split(), name="plugin.so")
                harness.run(["cc", "-D_GNU_SOURCE", f"-DMODE={mode}", "-o", "host",
                             PROGRAMS / "plugin_host.c"], self.folder)
                result = self.audit("./host", plugin)
                self.assertEqual(result.job.returncode, harness.FINDINGS_STATUS, result.output())
                self.assert_marks("ways_in.c", result)

    def test_a_program_at_a_fixed_address_is_audited(self) -> None:
        program = self.build("helper_user.c", PROGRAMS / "helper_library.c", "-fno-pie", "-no-pie")
        self.assert_marks("helper_library.c", self.audit(program))

    def test_the_auditor_defines_no_mpi_function_and_needs_only_libc(self) -> None:
        auditor = HAFT.parent.parent / "audit/libhaft-audit.so"
        listing = harness.run(["readelf", "--dyn-syms", "-W", auditor], self.folder).stdout
        self.assertEqual(set(re.findall(r"(?:DEFAULT|PROTECTED) +\d+ (\S+)", listing)),
                         {"__gmon_start__", "dladdr"})
        needed = re.findall(r"NEEDED.*\[(lib\w+)",
                            harness.run(["readelf", "-d", auditor], self.folder).stdout)
        self.assertEqual(set(needed) - {"libdl", "libpthread"}, {"libc"})  # all glibc's


class OtherMpis(Job):
    def copy_library(self, program: Path, name: str, changes: dict[str, str]) -> Path:
        """Copies one of the program's libraries into the folder, with some strings changed."""
        listing = harness.run(["ldd", program], self.folder).stdout
        [(soname, path)] = re.findall(rf"({name}\.so\S*) => (\S+)", listing)
        content = Path(path).read_bytes()
        for old, new in changes.items():
            self.assertIn(old.encode(), content)
            content = content.replace(old.encode(), new.encode())
            soname = soname.replace(old, new)
        (self.folder / soname).write_bytes(content)
        return self.folder / soname

    def copy_mpi(self, *symbols: str) -> Path:
        return self.copy_library(self.build("steady.c"), "libmpi(?:ch)?",
                                 {f"{each}\0": f"{renamed(each)}\0" for each in symbols})

    def test_functions_in_no_table_work_and_cause_no_false_finding(self) -> None:
        mpi = self.copy_mpi("MPI_Testsome", "MPI_Comm_disconnect")
        program = self.build("unknown_functions.c", mpi, f'-DTESTSOME="{renamed("MPI_Testsome")}"',
                             f"-DDISCONNECT={renamed('MPI_Comm_disconnect')}")
        result = self.audit("env", "LD_LIBRARY_PATH=.", program)
        self.assertEqual(result.job.returncode, harness.FINDINGS_STATUS, result.output())
        self.assert_marks("unknown_functions.c", result)
        gaps = {each["what"] for each in result.report["unchecked"]}
        self.assertLessEqual({"leaks of request objects", "leaks of comm objects"}, gaps)
        self.assertIn(renamed("MPI_Testsome"), result.job.stderr)

        unused = self.audit("env", "LD_LIBRARY_PATH=.", program, "without them")
        line = line_of(PROGRAMS / "unknown_functions.c", "UNUSED")
        self.assertEqual(set(unused.places()) - set(result.places()),
                         {("leak", "request", "unknown_functions.c", line)})
        self.assertEqual(unused.report["unchecked"], [])

    def test_an_extension_gets_mpis_own_handles_and_until_then_turns_nothing_off(self) -> None:
        extension = self.build("extension.c", *LIBRARY, "-DLIBRARY", name="libextension.so")
        program = self.build("extension.c")
        unused = self.audit(program, extension, options=["--buffers"])
        self.assert_marks("extension.c", unused)
        self.assertEqual(unused.report["unchecked"], [])
        used = self.audit(program, extension, "call it", options=["--buffers"])
        self.assertEqual(used.job.returncode, harness.FINDINGS_STATUS, used.output())
        self.assert_marks("extension.c", used)
        self.assertIn("MPIX_Finish", str(used.report["unchecked"]))

    def test_an_extension_gets_mpis_own_handles_in_arrays_and_structs(self) -> None:
        extension = self.build("packed_handles.c", *LIBRARY, "-DLIBRARY", name="libextension.so")
        result = self.audit(self.build("packed_handles.c", extension))
        self.assertEqual(result.job.returncode, harness.FINDINGS_STATUS, result.output())
        self.assert_marks("packed_handles.c", result)

    def test_a_second_mpi_library_is_listed_as_unchecked(self) -> None:
        program = self.build("steady.c")
        second = self.copy_library(program, "libmpi(?:ch)?", {})
        second = second.rename(self.folder / "second.so")
        result = self.audit(self.build("extension.c"), second)
        self.assertEqual(result.job.returncode, harness.FINDINGS_STATUS, result.output())
        [gap] = result.report["unchecked"]
        self.assertIn("second.so", gap["why"])

    @unittest.skipUnless(MPI == "mpich", "programs need Open MPI's mark")
    def test_an_unknown_mpi_is_left_alone_unless_it_is_named(self) -> None:
        self.copy_mpi("MPIR_Dup_fn")
        command = ["env", "LD_LIBRARY_PATH=.",
                   self.build("helper_user.c", PROGRAMS / "helper_library.c")]
        result = self.audit(*command)
        self.assertEqual(result.job.returncode, harness.NOT_AUDITED_STATUS, result.output())
        self.assertRegex(result.job.stderr, r"\S+libmpich\S+ is neither")
        self.assertEqual([each["what"] for each in result.report["unchecked"]], ["MPI's calls"])
        self.assert_marks("helper_library.c", self.audit(*command, options=["--mpi", "mpich"]))

    @unittest.skipUnless(MPI == "openmpi", "only Open MPI's binding reads inside handles")
    def test_a_renamed_fortran_binding_is_known(self) -> None:
        source = PROGRAMS.parent / "cases/audits_fortran.f90"
        flags = "-cpp -DMPIF_H -ffree-line-length-none -fallow-argument-mismatch -w".split()
        binding = self.copy_library(harness.build(MPI, source, self.folder, *flags),
                                    "libmpi_mpifh", {"libmpi_mpifh": "libvendor_fh"})
        program = harness.build(MPI, source, self.folder, *flags, "-Wl,--as-needed", binding)
        result = self.audit("env", "LD_LIBRARY_PATH=.", program, ranks=2)
        self.assertIn("libvendor_fh", harness.run(["ldd", program], self.folder).stdout)
        self.assertEqual(harness.differences(harness.marks(source), result.places()), [],
                         result.output())


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *(sys.argv[3:] or ["Loader", "OtherMpis"])])
