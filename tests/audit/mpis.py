"""The MPIs that haft is tested on: how to compile for each, and how to launch it on loopback.

Debian's two come from its packages, and the others from scripts/get-mpi.
"""
import os
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Optional

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "haft/mpis"
SKIPPED_STATUS = 77

WRAPPERS = {".c": "mpicc", ".cpp": "mpicxx", ".f90": "mpif90"}
HYDRA = "-launcher fork -hosts 127.0.0.1 -iface lo".split()
OPEN_MPI = ("--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca osc ^ucx"
            " --mca btl_tcp_if_include lo --mca mpi_yield_when_idle 1").split()
OPEN_MPI_4 = ("--mca oob_tcp_if_include lo --mca btl_vader_single_copy_mechanism none"
              " --mca odls_base_sigkill_timeout 0").split()
OPEN_MPI_5 = "--mca smsc ^cma --mca coll ^ucc".split()
# Open MPI 5's launcher takes loopback only where there is no other interface.
ONLY_LOOPBACK = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else []),
                 "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]

# For every command. conda-forge's wrappers would otherwise look for its own compilers.
SETTINGS = {
    "UCX_TLS": "sm,self", "UCX_NET_DEVICES": "lo", "HWLOC_COMPONENTS": "-gl,-opencl",
    "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo", "OMPI_MCA_btl": "self,vader",
    "MPICH_CC": "gcc", "MPICH_CXX": "g++", "MPICH_FC": "gfortran",
    "OMPI_CC": "gcc", "OMPI_CXX": "g++", "OMPI_FC": "gfortran",
}


@dataclass
class Mpi:
    abi: str  # mpich, openmpi or standard
    compilers: dict[str, list[str]]  # by the source's suffix
    launcher: list[str]
    prefix: Optional[Path] = None  # None for Debian's
    python: Optional[str] = None  # one that has mpi4py
    link: list[str] = field(default_factory=list)  # after the source
    settings: list[str] = field(default_factory=list)  # NAME=VALUE, for the launcher

    def installed(self) -> bool:
        if self.prefix:
            return (self.prefix / "haft-packages").exists()
        return bool(shutil.which(self.compilers[".c"][0]))


def debian(name: str, launcher: list[str], python: Optional[str] = None) -> Mpi:
    return Mpi(name, {suffix: [f"{wrapper}.{name}"] for suffix, wrapper in WRAPPERS.items()},
               launcher, python=python)


def debian_open_mpi() -> list[str]:
    """From version 5 on, the launcher is PRRTE's."""
    if shutil.which("orterun"):
        return ["mpirun.openmpi", *OPEN_MPI, *OPEN_MPI_4]
    return [*ONLY_LOOPBACK, "mpirun.openmpi", *OPEN_MPI, *OPEN_MPI_5]


def conda(name: str, abi: str, python: bool = False) -> Mpi:
    prefix = (CACHE / name).resolve()
    flags = ["-mpi-abi"] if abi == "standard" else []
    compilers = {suffix: [f"{prefix}/bin/{wrapper}", *flags] for suffix, wrapper in WRAPPERS.items()
                 if abi != "standard" or suffix != ".f90"}
    launcher = ([*ONLY_LOOPBACK, f"{prefix}/bin/mpirun", *OPEN_MPI, *OPEN_MPI_5] if abi == "openmpi"
                else [f"{prefix}/bin/mpiexec", *HYDRA])
    return Mpi(abi, compilers, launcher, prefix, f"{prefix}/bin/python3" if python else None,
               [f"-Wl,-rpath,{prefix}/lib"])


def mpich5() -> Mpi:
    mpi = conda("mpich5", "mpich", python=True)
    mpi.compilers[".f90"].append(f"-fc={mpi.prefix}/bin/x86_64-conda-linux-gnu-gfortran")
    return mpi


def intel() -> Mpi:
    """Its package has no headers, so programs are compiled with those of Debian's MPICH."""
    mpi = conda("intel", "mpich")
    headers = [f"-I{each}" for each in Path("/usr/include").glob("*/mpich")]
    mpi.compilers = {".c": ["gcc", *headers], ".cpp": ["g++", "-DMPICH_SKIP_MPICXX", *headers]}
    mpi.link.append(f"{mpi.prefix}/lib/libmpi.so.12")
    mpi.settings = [f"I_MPI_ROOT={mpi.prefix}", "I_MPI_FABRICS=shm"]
    return mpi


KNOWN = {
    "mpich": debian("mpich", ["mpiexec.mpich", *HYDRA]),
    # Debian builds mpi4py for Open MPI, and for its own interpreter.
    "openmpi": debian("openmpi", debian_open_mpi(), "/usr/bin/python3"),
    "mpich5": mpich5(),
    "mpich5-abi": conda("mpich5", "standard"),
    "openmpi5": conda("openmpi5", "openmpi", python=True),
    "mvapich": conda("mvapich", "mpich"),
    "intel": intel(),
    "mpich5-apps": conda("mpich5-apps", "mpich", python=True),
    "openmpi5-apps": conda("openmpi5-apps", "openmpi", python=True),
}
DEBIAN = ["mpich", "openmpi"]


def require(name: str) -> Mpi:
    """Ends the test as skipped if this MPI is not installed, or as failed under CI."""
    if not KNOWN[name].installed():
        print(f"{name} is not installed")
        sys.exit(1 if os.environ.get("TEST_NEEDS_EVERY_MPI") else SKIPPED_STATUS)
    return KNOWN[name]
