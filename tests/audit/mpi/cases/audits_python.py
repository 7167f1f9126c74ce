"""mpi4py loads MPI late, and ends it when the interpreter does. Findings name Python's lines."""
import threading

from mpi4py import MPI

world = MPI.COMM_WORLD
peer = 1 - world.Get_rank()


def exchange() -> None:
    request = world.isend({"from": world.Get_rank()}, dest=peer)
    assert world.recv(source=peer) == {"from": peer}
    request.wait()
    assert world.allreduce(1) == 2
    world.Irecv(bytearray(1), source=MPI.PROC_NULL)  # EXPECT: leak request x 2


def misuse() -> None:
    pair = MPI.INT.Create_contiguous(2)
    copy = MPI.Datatype(pair)
    pair.Free()
    try:
        copy.Get_size()  # EXPECT: stale-use datatype x 2
    except MPI.Exception as error:
        assert error.Get_error_class() == MPI.ERR_TYPE
    else:
        raise AssertionError("a freed datatype was accepted")


def in_thread() -> None:
    MPI.Info.Create()  # EXPECT: leak info x 2


exchange()
misuse()
for _ in range(3):
    kept = world.Dup()  # EXPECT: leak comm x 4
kept.Free()
thread = threading.Thread(target=in_thread)
thread.start()
thread.join()
