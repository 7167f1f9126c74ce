"""mpi4py keeps a request's buffer alive, but not unchanged. RUN: --buffers"""
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
peer = 1 - world.rank
out, into = array("i", range(1000)), array("i", [0] * 1000)

for step in range(20):
    requests = [world.irecv(source=peer), world.isend(list(range(100 * step)), peer)]
    assert len(MPI.Request.waitall(requests)[0]) == 100 * step
    request = world.Isend(array("i", out), peer)
    world.Recv(into, peer)
    request.Wait()

request = world.Isend(out, peer)  # EXPECT: changed-while-pending buffer x 2
world.Recv(into, peer)
out[999] = 0
request.Wait()

request = world.Irecv(into, peer)
world.Send(memoryview(into)[500:], peer)  # EXPECT: overlap buffer x 2
request.Wait()
