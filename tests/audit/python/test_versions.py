"""Runs subject.py on each CPython from 3.9 on that is on PATH, in pyenv, or named.

usage: test_versions.py PROBE [PYTHON...]
"""
import os
import shutil
import subprocess
import sys
from pathlib import Path

DESCRIBE = "import sys, ctypes, zlib; assert sys.version_info >= (3, 9); print(sys.version[:7])"


def main() -> int:
    probe, *named = sys.argv[1:]
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    candidates = named or [sys.executable, shutil.which("python3", path=os.defpath),
                           *sorted(pyenv.glob("versions/3.*/bin/python3"))]
    tried: set[str] = set()
    failures = 0
    for python in filter(None, candidates):
        version = subprocess.run([python, "-c", DESCRIBE], capture_output=True, text=True).stdout
        if not version or version in tried:
            continue
        tried.add(version)
        done = subprocess.run([python, "-B", Path(__file__).with_name("subject.py")], timeout=100,
                              env=os.environ | {"LD_PRELOAD": probe, "PYTHONUTF8": "1"},
                              capture_output=True, text=True, errors="replace")
        passed = done.returncode == 0 and done.stdout == "compared 836\n"
        print(version.strip(), "ok" if passed else f"FAILED\n{done.stdout}{done.stderr}")
        failures += not passed
    return int(failures > 0 or not tried)


if __name__ == "__main__":
    sys.exit(main())
