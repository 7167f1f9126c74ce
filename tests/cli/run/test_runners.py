"""The manual's recipes for test runners, run as they are printed."""
import os
import re
import shlex
import shutil
import unittest

from harness import HAFT, HERE, SANITIZED, Case

ROOT = HERE.parent.parent
SOURCE = """#include <stdlib.h>
void *volatile sink;
void work(int leaks)
{
    for (int turn = 0; turn < 3; turn++) {
        sink = malloc(100);
        if (!leaks)
            free(sink);
        sink = NULL;
    }
}
int main(int argc, char **argv) { work(argc > 1); return 0; }
"""


def needs(program):
    return unittest.skipUnless(shutil.which(program), f"{program} is not installed")


@unittest.skipIf(SANITIZED or os.environ["TEST_AUDITOR"] != "true", "--heap is not available")
class Runners(Case):
    def setUp(self):
        super().setUp()
        self.write("app.c", SOURCE)

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def recipe(self, runner, before="", after=""):
        recipe = re.search(rf"(?s)### {runner}\n.*?```sh\n(.*?)\n```",
                           (ROOT / "docs/ci.md").read_text())[1]
        result = self.call("sh", "-ec", f"{before}\n{recipe} {after}", env={
            "share": str(ROOT / "cli"), "PYTHONDONTWRITEBYTECODE": "1",
            "PATH": f"{os.path.dirname(HAFT)}:{os.environ['PATH']}"})
        self.assertNotEqual(result.returncode, 0)
        self.assertRegex(result.stdout,
                         r"leak of memory: \d not freed.*\n.*created at +\S*app.c:6 in work")
        return result.stdout

    @needs("ctest")
    def test_ctest(self):
        self.write("CMakeLists.txt", """cmake_minimum_required(VERSION 3.16)
            project(app C)
            enable_testing()
            add_executable(app app.c)
            add_test(NAME clean COMMAND app)
            add_test(NAME leaky COMMAND env $<TARGET_FILE:app> leak)""")
        said = self.recipe("CTest", "cmake -B b -DCMAKE_BUILD_TYPE=Debug; cmake --build b; cd b")
        self.assertEqual(re.findall(r"#\d: (\w+) \W*(\w+)", said),
                         [("clean", "Passed"), ("leaky", "Failed")])

    @needs("meson")
    def test_meson(self):
        self.write("meson.build", """project('app', 'c')
            app = executable('app', 'app.c')
            test('clean', app)
            test('leaky', app, args: 'leak')""")
        said = self.recipe("Meson", "meson setup b; cd b")
        self.assertEqual(dict(re.findall(r"\d/2 (?:app:)?(\w+) +(\w+)", said)),
                         {"clean": "OK", "leaky": "FAIL"})

    @needs("pytest")
    def test_pytest(self):
        self.call(*shlex.split(os.environ["TEST_CC"]), "-g", "-shared", "-fPIC", "app.c", "-o",
                  "app.so", status=0)
        self.write("test_app.py", "\n".join([
            "import ctypes, os, pytest",
            "@pytest.mark.parametrize('leaks', [0, 1], ids=['a::b]', 'leaky'])",
            "def test_work(leaks): ctypes.CDLL('./app.so').work(leaks)",
            "def test_wrong(): assert 1 == 2",
            "def test_skipped(): pytest.skip('why')",
            "def test_killed(): os.kill(os.getpid(), 9)"]))
        said = self.recipe("pytest", after="-v")
        self.assertEqual(re.findall(r"::test_(\S+) ([A-Z]+) ", said), [
            ("work[a::b]]", "PASSED"), ("work[leaky]", "FAILED"), ("wrong", "FAILED"),
            ("skipped", "SKIPPED"), ("killed", "FAILED")])
        self.assertIn("E   assert 1 == 2", said)


if __name__ == "__main__":
    unittest.main()
