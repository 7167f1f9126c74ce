"""Usage: buffers.py HAFT MPI [unittest's arguments]

--gpu with --buffers, against the stand-in for CUDA's driver."""
import sys
import unittest
from pathlib import Path

import harness
import mpis
import stand_in

HAFT, MPI = Path(sys.argv.pop(1)).resolve(), sys.argv.pop(1)
PROGRAMS = stand_in.HERE / "programs"


class Buffers(stand_in.Case):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        for name in "spoils_buffers", "overlaps_well":
            harness.build(MPI, PROGRAMS / f"{name}.c", cls.folder, f"-I{stand_in.SOURCES}",
                          "runtime.o", "libcuda.so.1", "-ldl", f"-Wl,-rpath,{cls.folder}",
                          name=name)

    def audit(self, *command: str, options: str = "--gpu --buffers") -> harness.Audit:
        return harness.audit(HAFT, MPI, command, self.folder, 1, options.split(), seconds=100)

    def test_each_mistake_is_one_finding_with_the_line_that_spoiled_the_buffer(self) -> None:
        source = PROGRAMS / "spoils_buffers.c"
        wanted = {(text.split("CLUE: ")[1].split()[0], number)
                  for number, text in enumerate(source.read_text().splitlines(), 1)
                  if "CLUE: " in text}
        for options in "--gpu --buffers", "--gpu --buffers --heap":
            with self.subTest(options):
                audit = self.audit("./spoils_buffers", options=options)
                self.assertEqual(harness.differences(harness.marks(source), audit.places()), [],
                                 audit.output())
                self.assertEqual({(clue["role"], clue["site"]["line"])
                                  for each in audit.report["findings"] for clue in each["clues"]
                                  if clue["role"] in ("queued", "freed")}, wanted)
                self.assertEqual(audit.job.returncode, harness.FINDINGS_STATUS, audit.output())

    def test_a_busy_stream_alone_is_no_finding(self) -> None:
        audit = self.audit("./overlaps_well")
        self.assertEqual((audit.job.returncode, audit.report["findings"]), (0, []), audit.output())

    def test_the_wait_for_a_kernel_that_waits_for_mpi_ends_and_is_listed(self) -> None:
        audit = self.audit("./overlaps_well", "waiting")
        self.assertEqual((audit.job.returncode, audit.report["findings"]), (0, []), audit.output())
        self.assertIn("queued kernel", str(audit.report["unchecked"]))


if __name__ == "__main__":
    mpis.require(MPI)
    unittest.main()
