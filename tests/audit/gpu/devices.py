"""Usage: devices.py HAFT [unittest's arguments]

--gpu and haft record, against the stand-ins for CUDA's driver and PyTorch's pool."""
import ctypes.util
import gzip
import json
import platform
import re
import shutil
import sys
import unittest
from pathlib import Path
from typing import Any, Optional

import harness
import stand_in

HAFT = Path(sys.argv.pop(1)).resolve()
PROGRAMS = stand_in.HERE / "programs"
ROOT = stand_in.HERE.parents[2]
MIB = 1 << 20
CONTEXT = 526 * MIB


def line(file: str, name: str) -> str:
    lines = (PROGRAMS / file).read_text().splitlines()
    return next(f"{file}:{number}" for number, text in enumerate(lines, 1)
                if re.search(rf"LINE: {name}\b", text))


def place(entry: dict[str, Any]) -> str:
    return "{2}:{3}".format(*harness.place_of("", entry))


def sizes(entries: list[dict[str, Any]]) -> dict[str, int]:
    return {place(each): each["bytes"] for each in entries if each["bytes"]}


def refusals(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [each["refused"] for each in entries if "refused" in each]


class Devices(stand_in.Case):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        for name in "ways", "bad_frees", "grows", "full_card":
            stand_in.program(cls.folder, name)
        stand_in.build_pool(cls.folder)

    def audit(self, *command: object, how: str = "run --gpu",
              settings: Optional[dict[str, str]] = None) -> harness.Audit:
        (self.folder / "cards").unlink(missing_ok=True)
        job = harness.run([HAFT, *how.split(), "--out", "out", "--", *command], self.folder,
                          {"STAND_IN_CARDS": "cards", "LD_LIBRARY_PATH": str(self.folder),
                           **(settings or {})}, 60)
        return harness.Audit(job, json.loads(self.report("json")))

    def report(self, form: str = "text") -> str:
        return harness.run([HAFT, "report", "--format", form, "out"], self.folder).stdout

    def with_keeper(self, soname: str) -> Path:
        stand_in.library(self.folder, soname, "-g", PROGRAMS / "keeper.c", "runtime.o", "-ldl")
        return stand_in.program(self.folder, "uses_keeper", soname)

    def assert_passes(self, audit: harness.Audit) -> None:
        self.assertEqual((audit.job.returncode, audit.report["findings"]), (0, []), audit.output())

    def test_a_correct_program_passes_and_each_device_has_its_peak(self) -> None:
        for how in "run --gpu", "run --gpu --heap", "run --gpu --heap=sample", "record":
            with self.subTest(how):
                audit = self.audit("./ways", how=how)
                self.assert_passes(audit)
                self.assertEqual(
                    [(each["device"], each["live_bytes"], each["peak_bytes"],
                      each["capacity_bytes"])
                     for each in audit.report["gpu"]["ranks"]],
                    [(0, 0, 8 * MIB + 1, 4096 * MIB), (1, 0, 3 * MIB, 4096 * MIB)])
                self.assertIn("graphs", str(audit.report["unchecked"]))

    def test_each_way_can_leak_with_either_runtime(self) -> None:
        text = (PROGRAMS / "ways.c").read_text().splitlines()
        wanted = {("leak", mark[1], f"ways.c:{number}", int(mark[2]))
                  for number, each in enumerate(text, 1)
                  for mark in re.finditer(r"LEAK: (\S+) (\d+)", each)}
        for runtime, how in ("libcudart.so.13", "run --gpu --heap"), ("runtime.o", "run --gpu"):
            with self.subTest(runtime):
                audit = self.audit(stand_in.program(self.folder, "ways", runtime), "leak", how=how)
                self.assertEqual({(each["problem"], each["kind"], place(each), each["bytes"])
                                  for each in audit.report["findings"]}, wanted)
                self.assertEqual(audit.job.returncode, harness.FINDINGS_STATUS)

    def test_each_mistaken_free_is_named(self) -> None:
        audit = self.audit("./bad_frees")
        marks = harness.marks(PROGRAMS / "bad_frees.c")
        self.assertEqual(harness.differences(marks, audit.places()), [])
        self.assertEqual(audit.job.returncode, harness.FINDINGS_STATUS)

    def test_record_makes_no_finding_and_a_plain_run_sees_nothing(self) -> None:
        self.assert_passes(self.audit("./bad_frees", how="record"))
        self.assert_passes(self.audit("./ways", "leak", how="record"))
        audit = self.audit("./ways", "leak", how="run --heap")
        self.assert_passes(audit)
        self.assertNotIn("gpu", audit.report)

    def test_growth_and_the_peak_are_by_line_and_apart_from_the_heap(self) -> None:
        audit = self.audit("./grows", how="run --gpu --heap")
        self.assert_passes(audit)
        self.assertEqual([(each["kind"], place(each)) for each in audit.report["growth"]],
                         [("device-memory", line("grows.c", "snapshot"))])
        self.assertEqual(sizes(audit.report["gpu"]["at_peak"]),
                         {line("grows.c", "snapshot"): 400 * MIB,
                          line("grows.c", "grid"): 200 * MIB, line("grows.c", "scratch"): 10 * MIB})
        (device,) = audit.report["gpu"]["ranks"]
        self.assertEqual(device["used_bytes"], 610 * MIB + CONTEXT)
        self.assertLess(max(each["peak_bytes"] for each in audit.report["heap"]["ranks"]), 10 * MIB)
        self.assertRegex(audit.job.stderr, r"device memory peaked at 610 MiB\n.*\n +400 MiB +66%")

    def test_every_format_has_a_killed_jobs_devices(self) -> None:
        audit = self.audit("./grows", "killed")
        self.assertEqual(audit.report["findings"], [])
        self.assertEqual(audit.report["gpu"]["ranks"][0]["live_bytes"], 600 * MIB)
        top = harness.run([HAFT, "top", "out"], self.folder).stdout
        for text in self.report(), re.sub("</?i>", "", self.report("html")), top:
            self.assertTrue(line("grows.c", "grid") in text, text[:200])
        harness.run(["sh", "-c", f"'{HAFT}' report --format pprof out > profile"], self.folder)
        profile = gzip.decompress((self.folder / "profile").read_bytes())
        self.assertTrue(b"device_peak_space" in profile and b"grows.c" in profile)

    def test_a_full_card_is_explained(self) -> None:
        for how in "run --gpu", "record":
            with self.subTest(how):
                audit = self.audit("./full_card", how=how)
                self.assertEqual((audit.job.returncode, audit.report["findings"]), (2, []))
                (full,) = refusals(audit.report["gpu"]["ranks"])
                self.assertEqual((place(full), sizes(full["holders"])),
                                 (line("full_card.c", "refused"),
                                  {line("full_card.c", "grid"): 1000 * MIB,
                                   line("full_card.c", "exported"): 20 * MIB}))
                self.assertEqual({key: full[key] // MIB for key in full if "bytes" in key},
                                 {"bytes": 1500, "used_bytes": 3092, "live_bytes": 1020,
                                  "pool_unused_bytes": 32, "other_processes_bytes": 700,
                                  "kept_by_peers_bytes": 320, "rest_bytes": 1020})
                opening = "\n".join(audit.job.stderr.splitlines()[:12])
                for name in "refused", "grid", "shared", "mapped":
                    self.assertIn(line("full_card.c", name), opening)
                self.assertEqual([each["kind"] for each in refusals(audit.report["ranks"])],
                                 ["device-memory"])

    def test_a_full_card_is_explained_though_the_program_stops_with_status_0(self) -> None:
        audit = self.audit("./full_card", "stop")
        self.assertRegex(audit.job.stderr, r"\Ahaft: .* device 0: .*\n.*\n.*held by this process")
        self.assertEqual([place(each) for each in audit.report["findings"]],
                         [line("full_card.c", "exported")])

    def test_a_cards_figure_is_the_highest_that_any_process_saw(self) -> None:
        program = stand_in.program(self.folder, "second_user")
        self.assertIn("counted up to 1.32 GiB in use", self.audit(program).job.stderr)

    def test_tensors_are_on_their_python_line_and_agree_with_the_pool(self) -> None:
        audit = self.audit(sys.executable, PROGRAMS / "trains.py", 3)
        self.assert_passes(audit)
        self.assertEqual(audit.report["gpu"]["ranks"][0]["peak_bytes"], int(audit.job.stdout))
        at_peak = sizes(audit.report["gpu"]["at_peak"])
        self.assertEqual([at_peak[line("trains.py", name)]
                          for name in ("kept", "weights", "backward")],
                         [300 * MIB, 7 * MIB, 9 * MIB])
        self.assertEqual([place(each) for each in audit.report["growth"]],
                         [line("trains.py", "kept")])

    def test_a_script_that_fills_the_card_is_explained_first(self) -> None:
        audit = self.audit(sys.executable, PROGRAMS / "trains.py", 350)
        self.assertEqual((audit.job.returncode, audit.report["findings"]), (1, []))
        kept = re.escape(line("trains.py", "kept"))
        self.assertRegex(self.report(),
                         rf"\Ahaft: .* device 0: 350 MiB was refused at \S*{kept}.*\n"
                         rf".*\n.*held by this process.*\n +3.\d+ GiB  \S*{kept}.*\n"
                         r" +.* held unused by its pools\n +526 MiB  the rest")

    def test_a_refusal_is_explained_though_only_the_process_knows_its_status(self) -> None:
        script = f"'{sys.executable}' '{PROGRAMS}/trains.py' 350; true"
        self.assertIn("was refused at", self.audit("sh", "-c", script).job.stderr)
        self.assertIn("held by this process", self.report())

    def test_kokkos_views_have_their_labels(self) -> None:
        stand_in.compile_c(self.folder, "views", "-g", "-O0", PROGRAMS / "views.cpp", "runtime.o",
                           "-lstdc++", "-ldl")
        for how in "run --gpu", "run --gpu --heap", "record":
            with self.subTest(how):
                audit = self.audit("./views", how=how)
                self.assert_passes(audit)
                self.assertEqual([(each.get("label"), each["bytes"])
                                  for each in audit.report["gpu"]["at_peak"] if each["bytes"]],
                                 [("mesh", 40000000), (None, 32000000), ("flux", 24000000)])
                self.assertEqual(place(audit.report["gpu"]["at_peak"][0]),
                                 line("views.cpp", "mesh"))
        leaks = self.audit("./views", "leak").report["findings"]
        self.assertEqual(sum(each["bytes"] for each in leaks), 24000000)

    def test_the_runtimes_release_at_exit_hides_no_leak(self) -> None:
        audit = self.audit(self.with_keeper("libmine.so"), settings={"STAND_IN_STAYS_UP": "1"})
        self.assertEqual([place(each) for each in audit.report["findings"]],
                         [line("keeper.c", "kept")])

    def test_another_library_with_the_drivers_names_is_passed_over(self) -> None:
        other = stand_in.driver(self.folder, "libloader.so")
        stand_in.compile_c(self.folder, "with_loader", "-g", PROGRAMS / "keeper.c",
                           PROGRAMS / "uses_keeper.c", "runtime.o", "-Wl,--no-as-needed", other,
                           "-ldl")
        self.assertEqual([place(each) for each in self.audit("./with_loader").report["findings"]],
                         [line("keeper.c", "kept")])

    @unittest.skipUnless(platform.machine() == "x86_64" and ctypes.util.find_library("ucm"),
                         "it needs UCX, on x86-64")
    def test_ucx_can_still_patch_the_drivers_functions(self) -> None:
        stand_in.compile_c(self.folder, "patched", "-g", PROGRAMS / "patched.c", "runtime.o",
                           "-l:libucm.so.0", "-Wl,--no-as-needed", "-l:libucs.so.0", "-ldl")
        audit = self.audit("./patched", how="record")
        self.assertEqual((audit.job.returncode, audit.job.stdout), (0, "3\n"), audit.output())
        self.assertEqual(audit.report["gpu"]["ranks"][0]["live_bytes"], MIB)

    def test_whose_block_it_is_depends_on_the_library_that_took_it(self) -> None:
        for soname, leaks in ("libnccl.so.2", []), ("libmine.so", [line("keeper.c", "kept")]):
            with self.subTest(soname):
                audit = self.audit(self.with_keeper(soname))
                self.assertEqual([place(each) for each in audit.report["findings"]], leaks)
                self.assertEqual(audit.report["gpu"]["ranks"][0]["live_bytes"], MIB)

    def test_an_unknown_package_of_pythons_is_a_gap_and_no_leak(self) -> None:
        stand_in.library(self.folder, "libpackage.so", PROGRAMS / "keeper.c", "libcudart.so.13")
        audit = self.audit(sys.executable, "-c",
                           "import ctypes; ctypes.CDLL('libpackage.so').keep()")
        self.assert_passes(audit)
        self.assertIn("libpackage.so", str(audit.report["unchecked"]))

    def test_what_the_driver_takes_on_the_host_is_on_the_programs_call(self) -> None:
        audit = self.audit(self.with_keeper("libnccl.so.2"), how="run --heap",
                           settings={"STAND_IN_SLOW_START": "1"})
        self.assert_passes(audit)
        largest = audit.report["heap"]["at_peak"][0]
        self.assertEqual((place(largest), largest["call"], audit.report["growth"]),
                         (line("uses_keeper.c", "call"), "cuInit", []))
        self.assertRegex(audit.job.stderr, r"uses_keeper.c:\d+ in main, inside cuInit")
        self.assertNotIn("untouched", audit.job.stderr)

    def test_an_unknown_version_of_a_function_is_left_alone_and_listed(self) -> None:
        audit = self.audit("./grows", settings={"STAND_IN_NEWER": "cuMemFree"})
        self.assert_passes(audit)
        self.assertIn("cuMemFree", str(audit.report["unchecked"]))
        audit = self.audit("./grows", settings={"STAND_IN_NEWER": "cuMemAlloc"})
        self.assertEqual(audit.job.returncode, harness.NOT_AUDITED_STATUS, audit.output())

    def test_without_a_driver_there_is_nothing_to_check(self) -> None:
        job = harness.run([HAFT, "run", "--gpu", "--", sys.executable, "-c", "print(1)"],
                          self.folder)
        self.assertEqual((job.returncode, job.stdout), (0, "1\n"), job.stderr)
        self.assertIn("no device memory", job.stderr)

    def test_the_description_agrees_with_nvidias_header_and_library(self) -> None:
        toolkit = Path(shutil.which("nvcc") or "/nowhere/bin/nvcc").resolve().parents[1]
        stub = toolkit / "lib64/stubs/libcuda.so"
        if not stub.exists() or not shutil.which("c++"):
            self.skipTest("CUDA is not installed")
        done = harness.run(["c++", "-fsyntax-only", f"-I{ROOT}", f"-I{toolkit}/include",
                            stand_in.HERE / "interface.cpp"], self.folder)
        self.assertEqual(done.stderr, "")
        auditor = (HAFT.parents[1] / "audit/libhaft-audit-heap.so").read_bytes()
        named = set(re.findall(rb"(?<=\0)(?:wrap_)?(cu[A-Z]\w+)(?=\0)", auditor))
        exported = set(re.findall(rb"(?<=\0)cu[A-Z]\w+", stub.read_bytes()))
        self.assertGreater(len(named), 60)
        self.assertEqual(named - exported, set())


if __name__ == "__main__":
    unittest.main()
