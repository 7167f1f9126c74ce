"""An array is summed before its receive is complete. RUN: --buffers
NEEDS WATCHPOINTS
"""
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
out, into = array("d", range(100)), array("d", [0] * 100)
request = world.Irecv(into, 1 - world.rank)  # EXPECT: used-while-pending buffer x 2
total = sum(into)  # EXPECT: read buffer
world.Send(out, 1 - world.rank)
request.Wait()
assert sum(into) == 4950
