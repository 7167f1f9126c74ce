#!/usr/bin/env python3
"""Usage: test_loading.py NAME=PATH...   Each way into a process, with tracing on and off."""
import os
import subprocess
import sys
import unittest
from pathlib import Path

BUILT = {name: os.path.abspath(path) for name, path in (a.split("=", 1) for a in sys.argv[1:])}
STAGES = "constructor\nmain\nthread\natexit\ndestructor\n"
TRACED = {"HAFT_TRACE": "1"}
SETTINGS = [{}, TRACED, {**TRACED, "HAFT_STACK_DEPTH": "8"}]

THROUGH_CTYPES = """
import _ctypes, ctypes, sys, threading
from ctypes import byref, c_char_p, c_size_t, c_uint32, c_void_p

class Params(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("kind", c_uint32), ("object_size", c_size_t),
                ("left_at_zero", ctypes.c_byte * 256)]

def work(haft, table):
    handle = c_uint32()
    address = haft.haft_object_alloc_at(table, byref(handle), b"script.py", 1, None)
    assert address and haft.haft_object_lookup(table, handle) == address
    assert haft.haft_object_free_at(table, handle, b"script.py", 2, None) == 0
    assert haft.haft_object_lookup(table, handle) is None
    print("worked")
    return handle

for cycle in range(20):
    haft = ctypes.CDLL(sys.argv[1])
    haft.haft_object_alloc_at.restype = haft.haft_object_lookup.restype = c_void_p
    table, params = c_void_p(), Params(b"thing", 2, 48)
    assert haft.haft_init() == 0
    assert haft.haft_table_create(byref(params), byref(table)) == 0
    thread = threading.Thread(target=work, args=(haft, table))
    thread.start()
    thread.join()
    handle = work(haft, table)
    if cycle == 19:
        assert haft.haft_object_free_at(table, handle, b"script.py", 3, None) != 0
    assert haft.haft_finalize() == 0
    _ctypes.dlclose(haft._handle)
"""


class Loading(unittest.TestCase):
    def runs(self, *command, settings=SETTINGS):
        results = [subprocess.run([BUILT.get(word, word) for word in command], text=True,
                                  env={**os.environ, **each}, capture_output=True, timeout=200)
                   for each in settings]
        for each, result in zip(settings, results):
            self.assertEqual(result.returncode, 0, (each, result.stdout, result.stderr))
        return results

    def assert_prints(self, program, text):
        if program not in BUILT:
            self.skipTest("not built")
        for result in self.runs(program):
            self.assertEqual((result.stdout, result.stderr), (text, ""))

    def test_a_plugin_is_reloaded_without_memory_growing(self):
        for result in self.runs("loader", "reload", "first", "400"):
            self.assertLess(int(result.stdout), 200)
            self.assertEqual(result.stderr, "")

    def test_a_thread_outlives_a_plugin_with_its_own_copy_of_haft(self):
        for result in self.runs("loader", "reload", "own_copy", "20"):
            self.assertEqual(result.stderr, "")

    def test_the_last_of_two_libraries_reports_what_the_unloaded_one_leaked(self):
        lines = Path(__file__).with_name("plugin.c").read_text().splitlines()
        line = next(number for number, text in enumerate(lines, 1) if "LEAKED" in text)
        untraced, *traced = self.runs("loader", "pair", "first", "second")
        self.assertEqual(untraced.stderr, "the first is gone\n")
        for result in traced:
            self.assertRegex(result.stderr, "^the first is gone\nhaft: leak of first: 1 not freed")
            self.assertIn(f"plugin.c:{line} in plugin_leak", result.stderr)
            self.assertNotIn("of second", result.stderr)

    def test_python_loads_and_unloads_it_through_ctypes(self):
        for result in self.runs(sys.executable, "-c", THROUGH_CTYPES, "library"):
            self.assertEqual(result.stdout, "worked\n" * 40)
            self.assertRegex(result.stderr, r"^haft: double-free of thing .*\n.* script.py:3")

    def test_constructors_and_exit_handlers_may_call_it(self):
        self.assert_prints("shared", STAGES)

    def test_they_may_with_the_static_library(self):
        self.assert_prints("archive", STAGES)

    def test_they_may_in_a_static_executable(self):
        self.assert_prints("static", STAGES)

    def test_cpp_destructors_may_call_it(self):
        self.assert_prints("cpp", "caught\ncaught\n0 live of 4, finalized\n")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
