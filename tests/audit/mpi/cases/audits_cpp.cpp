// Owners with destructors, an error handler that throws, and MPI ended by a static destructor.
#include <mpi.h>

#include <memory>
#include <stdexcept>
#include <vector>

namespace {

struct Environment {
    Environment() { MPI_Init(nullptr, nullptr); }
    ~Environment() { MPI_Finalize(); }
} environment;

// It can be copied, and should not be.
struct Datatype {
    MPI_Datatype handle;
    explicit Datatype(int count) { MPI_Type_contiguous(count, MPI_INT, &handle); }
    ~Datatype() { MPI_Type_free(&handle); } // EXPECT: double-free datatype x 2
} freed_after_main(3);

struct Communicator {
    MPI_Comm handle;
    Communicator() { MPI_Comm_dup(MPI_COMM_WORLD, &handle); } // EXPECT: leak comm x 2
    ~Communicator() { MPI_Comm_free(&handle); }
};

void throw_error(MPI_Comm *, int *, ...) { throw std::runtime_error("MPI error"); }

bool throws_on_a_stale_handle()
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(throw_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    MPI_Datatype stale = Datatype(2).handle;
    try {
        int size;
        MPI_Type_size(stale, &size); // EXPECT: stale-use datatype x 2
    } catch (const std::runtime_error &) {
        return true;
    }
    return false;
}

} // namespace

int main()
{
    bool thrown = throws_on_a_stale_handle();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    {
        Datatype one(4);
        Datatype copy = one;
    }
    auto owned = std::make_unique<Communicator>();
    std::make_unique<Communicator>().release();

    // Growing the vector moves the requests.
    std::vector<MPI_Request> requests;
    for (int i = 0; i < 50; i++)
        MPI_Isend(nullptr, 0, MPI_INT, MPI_PROC_NULL, 0, owned->handle, &requests.emplace_back());
    MPI_Irecv(nullptr, 0, MPI_INT, MPI_PROC_NULL, 0, owned->handle, &requests.emplace_back()); // EXPECT: leak request x 2
    MPI_Waitall(50, requests.data(), MPI_STATUSES_IGNORE);
    return thrown ? 0 : 3;
}
