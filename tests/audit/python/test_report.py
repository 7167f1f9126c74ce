"""A Python finding has its MPI call and its whole stack.

usage: test_report.py HAFT MPI
"""
import sys
import tempfile
from pathlib import Path

import harness
import mpis

PROGRAM = """from mpi4py import MPI
def descend(depth):
    if depth:
        return descend(depth - 1)
    return MPI.COMM_WORLD.Dup()
kept = descend(20)
"""


def main() -> None:
    haft, mpi = Path(sys.argv[1]).resolve(), sys.argv[2]
    mpis.require(mpi)
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "app.py").write_text(PROGRAM)
        result = harness.audit(haft, mpi, [mpis.KNOWN[mpi].python, "app.py"], Path(folder), ranks=1)
    found = [(each["call"], [(frame["function"], frame["line"]) for frame in each["stack"]])
             for each in result.report["findings"]]
    stack = [("descend", 5), *20 * [("descend", 4)], ("<module>", 6)]
    assert found == [("MPI_Comm_dup", stack)], f"{found}\n{result.output()}"


if __name__ == "__main__":
    main()
