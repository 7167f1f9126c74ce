"""Builds the stand-ins for CUDA's driver and runtime and for PyTorch's pool, and programs."""
import shutil
import tempfile
import unittest
from pathlib import Path

import harness

HERE = Path(__file__).resolve().parent
SOURCES = HERE / "stand_in"


def compile_c(folder: Path, name: str, *arguments: object) -> Path:
    done = harness.run(["cc", "-O1", "-fPIC", "-pthread", f"-I{SOURCES}", "-o", name, *arguments,
                        "-L.", f"-Wl,-rpath,{folder}"], folder)
    if done.returncode:
        raise AssertionError(f"{name} does not compile:\n{done.stderr}")
    return folder / name


def library(folder: Path, soname: str, *arguments: object) -> Path:
    return compile_c(folder, soname, "-shared", f"-Wl,-soname,{soname}", *arguments)


def driver(folder: Path, soname: str) -> Path:
    return library(folder, soname, SOURCES / "driver.c", SOURCES / "queues.c", "-Wl,-Bsymbolic")


def build(folder: Path) -> None:
    """libcuda.so.1, and the runtime as runtime.o and libcudart.so.13."""
    driver(folder, "libcuda.so.1")
    compile_c(folder, "runtime.o", "-c", SOURCES / "runtime.c")
    library(folder, "libcudart.so.13", "runtime.o", "-ldl")


def build_pool(folder: Path) -> None:
    """libc10.so and libc10_cuda.so, after build."""
    library(folder, "libc10.so", SOURCES / "c10.c")
    library(folder, "libc10_cuda.so", SOURCES / "pool.c", "libc10.so", "libcudart.so.13")


def program(folder: Path, name: str, runtime: str = "runtime.o") -> Path:
    return compile_c(folder, name, "-g", HERE / f"programs/{name}.c", runtime, "libcuda.so.1",
                     "-ldl")


class Case(unittest.TestCase):
    """Its tests share a folder that has the driver and the runtime."""
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(tempfile.mkdtemp())
        cls.addClassCleanup(shutil.rmtree, cls.folder)
        build(cls.folder)
