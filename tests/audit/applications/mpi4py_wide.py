"""Goes through mpi4py 4's interface, and prints every result. What an MPI lacks prints as such,
so the output also shows that haft adds no function and hides none.
ONLY: mpich5 openmpi5 mpich5-apps openmpi5-apps
"""
import pickle
import threading
from array import array
from contextlib import ExitStack

from mpi4py import MPI
from mpi4py.futures import MPICommExecutor
from mpi4py.util import pkl5, sync

world = MPI.COMM_WORLD
rank, peer = world.rank, 1 - world.rank


def ints(*values):
    return array("i", values)


def objects(own):
    yield world.allreduce(1), world.allreduce([rank]), world.scan(rank + 1), world.exscan(5)
    yield world.allreduce((rank * 3, rank), MPI.MAXLOC), world.reduce(rank + 2, MPI.PROD)
    yield world.bcast({"a": rank}), world.gather(rank), world.allgather(str(rank))
    yield world.scatter(["x", "y"]), world.alltoall([(rank, 0), (rank, 1)])
    yield world.sendrecv(rank, peer, source=peer)
    sends = [world.isend(n * rank, peer, n) for n in range(5)]
    yield MPI.Request.waitall([world.irecv(source=peer, tag=n) for n in range(5)])
    MPI.Request.waitall(sends)
    send = world.issend("probed", peer)
    yield world.mprobe(peer).recv(), send.wait()
    big = pkl5.Intracomm(own(world.Dup()))
    yield len(big.sendrecv(bytearray(1 << 20), peer, source=peer))


def requests(own):
    got = [ints(0) for _ in range(4)]
    sent = [ints(10 * rank + n) for n in range(4)]
    pending = [world.Irecv(got[n], peer, n) for n in range(4)]
    pending += [world.Isend(sent[n], peer, n) for n in range(4)]
    while not pending[0].Get_status():
        pass
    MPI.Request.Waitany(pending)
    while MPI.Request.Testsome(pending) is not None:
        pass
    yield got, [bool(each) for each in pending]
    cancelled, status = world.Irecv(got[0], peer, 99), MPI.Status()
    cancelled.Cancel()
    cancelled.Wait(status)
    yield status.Is_cancelled()
    lasting = [own(world.Recv_init(got[0], peer)), own(world.Send_init(sent[3], peer))]
    for _ in range(3):
        MPI.Prequest.Startall(lasting)
        MPI.Request.Waitall(lasting)
    yield got[0], [bool(each) for each in lasting]
    yield MPI.Request.f2py(lasting[0].py2f()) == lasting[0]
    yield MPI.Request.fromhandle(lasting[1].handle) == lasting[1]
    general = MPI.Grequest.Start(lambda status: status.Set_tag(7), None, None)
    general.Complete()
    general.Wait(status)
    yield status.tag


def status_of_several(own):
    got, sent = ints(0), ints(rank)
    pending = [world.Irecv(got, peer), world.Isend(sent, peer)]
    try:
        while not MPI.Request.Get_status_all(pending):
            pass
        yield MPI.Request.Get_status_any(pending)[1], len(MPI.Request.Get_status_some(pending))
    finally:
        MPI.Request.Waitall(pending)


def exchange_in_one_call(own):
    got, sent = ints(0), ints(rank + 40)
    world.Isendrecv(sent, peer, 0, got, peer, 0).Wait()
    yield got


def partitions(own):
    data = ints(*range(4)) if rank == 0 else ints(0, 0, 0, 0)
    request = own((world.Precv_init if rank else world.Psend_init)(data, 2, peer, 0))
    request.Start()
    if rank == 0:
        request.Pready_range(0, 1)
    request.Wait()
    yield data


def collectives(own):
    mine, both, total = ints(rank + 1), ints(0, 0), ints(0)
    MPI.Request.Waitall([world.Iallgather(mine, both), world.Iallreduce(mine, total),
                         world.Ibarrier()])
    yield both, total
    world.Allreduce(MPI.IN_PLACE, total, MPI.MAX)
    world.Alltoallw([ints(rank, 5), [1, 1], [0, 4], [MPI.INT] * 2],
                    [both, [1, 1], [0, 4], [MPI.INT] * 2])
    yield both, total

    def subtract(left, right, _):
        memoryview(right).cast("i")[0] -= memoryview(left).cast("i")[0]
    world.Allreduce(mine, total, own(MPI.Op.Create(subtract, commute=False)))
    yield total
    lasting = own(world.Allreduce_init(mine, total))
    lasting.Start()
    lasting.Wait()
    yield total


def communicators(own):
    group = own(world.Get_group())
    first = own(group.Incl([0]))
    yield group.size, first.Translate_ranks([0], group), first.Compare(group)
    yield own(MPI.Group.Union(first, group)).size, own(MPI.Group.Difference(group, first)).size
    yield own(world.Create(first)) == MPI.COMM_NULL, own(world.Create_group(group)).size
    duplicate, request = world.Idup()
    request.Wait()
    yield own(duplicate).Compare(world), own(world.Split_type(MPI.COMM_TYPE_SHARED)).size
    between = own(own(world.Split(rank)).Create_intercomm(0, world, peer))
    yield between.allreduce(rank + 1), own(between.Get_remote_group()).size
    yield own(between.Merge(bool(rank))).rank
    ring = own(world.Create_cart([2], [True]))
    yield ring.Shift(0, 1), ring.neighbor_allgather(rank), own(ring.Sub([True])).size
    yield own(world.Create_dist_graph_adjacent([peer], [peer])).neighbor_alltoall([rank])


def datatypes(own):
    column = own(MPI.INT.Create_vector(2, 1, 2)).Commit()
    mixed = own(MPI.Datatype.Create_struct([1, 1], [0, 16], [column, MPI.DOUBLE]))
    for each in column, mixed, own(MPI.INT.Create_subarray([4, 4], [2, 2], [1, 1])):
        yield each.size, each.extent, each.true_extent, each.combiner
        yield own(pickle.loads(pickle.dumps(each))).size
    yield own(mixed.Get_contents()[3][0]).size, MPI.Datatype.Create_f90_real(6, 30).size
    got = ints(0, 0)
    world.Sendrecv([ints(rank, 9, 4), 1, column], peer, 0, got, peer)
    yield got


def attributes_and_errors(own):
    deleted = []
    key = MPI.Comm.Create_keyval(lambda *what: what[2] + 1, lambda *what: deleted.append(what[2]))
    first = world.Dup()
    first.Set_attr(key, 1)
    second = first.Dup()
    first.Free()
    yield list(deleted), second.Get_attr(key)
    second.Free()
    MPI.Comm.Free_keyval(key)
    yield deleted
    seen, comm = [], own(world.Dup())
    handler = own(MPI.Comm.Create_errhandler(lambda _, code: seen.append(code)))
    comm.Set_errhandler(handler)
    comm.Call_errhandler(MPI.ERR_OTHER)
    yield seen, own(comm.Get_errhandler()) == handler
    try:
        world.Send(ints(0), 17)
    except MPI.Exception as error:
        yield error.Get_error_class() == MPI.ERR_RANK
    yield own(own(MPI.Info.Create({"colour": "red"})).Dup()).items()


def windows(own):
    window = own(MPI.Win.Allocate(8, 4, comm=world))
    memoryview(window.tomemory())[:] = bytes(8)
    mine, got, others = ints(rank + 1), ints(0), own(own(window.Get_group()).Incl([peer]))
    window.Fence()
    window.Put(mine, peer)
    window.Fence(MPI.MODE_NOSUCCEED)
    window.Post(others)
    window.Start(others)
    window.Accumulate(mine, peer)
    window.Complete()
    window.Wait()
    world.Barrier()
    window.Lock(peer)
    window.Rget(got, peer).Wait()
    window.Unlock(peer)
    yield got
    memory = MPI.Alloc_mem(64)
    MPI.Win.Create(memory, comm=world).Free()
    MPI.Free_mem(memory)
    with sync.Mutex(comm=world) as mutex:
        yield mutex.locked()
    mutex.free()


def files(own):
    file = MPI.File.Open(world, "data", MPI.MODE_CREATE | MPI.MODE_RDWR | MPI.MODE_DELETE_ON_CLOSE)
    mine, got = ints(rank, rank + 2), ints(0, 0, 0, 0)
    file.Set_view(4 * rank, MPI.INT, own(MPI.INT.Create_resized(0, 8)).Commit())
    file.Iwrite_all(mine).Wait()
    file.Sync()
    world.Barrier()
    file.Set_view(0, MPI.INT)
    file.Read_all_begin(got)
    file.Read_all_end(got)
    yield got, own(file.Get_group()).size
    file.Close()


def sessions(own):
    session = MPI.Session.Init()
    group = session.Create_group("mpi://SELF")
    comm = MPI.Intracomm.Create_from_group(group, f"alone {rank}")
    yield comm.size, comm.allreduce(3)
    comm.Free()
    group.Free()
    session.Finalize()


def hardware(own):
    yield bool(own(MPI.Get_hw_resource_info()))


def buffered_sends(own):
    comm = own(world.Dup())
    comm.Attach_buffer(MPI.BUFFER_AUTOMATIC)
    comm.bsend(rank, peer)
    yield comm.recv(source=peer)
    comm.Iflush_buffer().Wait()
    comm.Detach_buffer()


def threads_and_futures(own):
    totals = {}

    def work(number, comm):
        totals[number] = sum(comm.sendrecv(n * number, peer, source=peer) for n in range(5))
    workers = [threading.Thread(target=work, args=(n, own(world.Dup()))) for n in range(2)]
    for step in threading.Thread.start, threading.Thread.join:
        for worker in workers:
            step(worker)
    yield sorted(totals.items())
    with MPICommExecutor(world) as executor:
        yield executor and list(executor.map(abs, [-1, -2]))


for part in (objects, requests, status_of_several, exchange_in_one_call, partitions, collectives,
             communicators, datatypes, attributes_and_errors, windows, files, sessions, hardware,
             buffered_sends, threads_and_futures):
    with ExitStack() as cleanup:
        def own(handle):
            cleanup.callback(handle.free)
            return handle
        results = []
        try:
            results.extend(map(repr, part(own)))
        except NotImplementedError:
            results.append("not in this MPI")
    for each in world.gather(results) or []:
        print(part.__name__, *each)
