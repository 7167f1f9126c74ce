// A C++ host: a static runtime, thread-local objects, and exceptions that pass haft's callers.
#include <haft/haft.h>

#include <cstdio>
#include <cstdlib>
#include <new>
#include <thread>
#include <vector>

namespace
{

struct Runtime {
    haft_table *table = nullptr;

    Runtime()
    {
        haft_table_params params{};
        params.name = "vector";
        params.object_size = sizeof(std::vector<int>);
        params.max_objects = 100;
        params.destructor = [](void *object, void *) {
            static_cast<std::vector<int> *>(object)->~vector();
        };
        if (haft_init() != HAFT_OK || haft_table_create(&params, &table) != HAFT_OK)
            std::abort();
    }

    ~Runtime()
    {
        haft_table_stats stats;
        haft_table_get_stats(table, &stats);
        std::printf("%d live of %d, %s\n", int(stats.live), int(stats.total),
                    haft_finalize() == HAFT_OK ? "finalized" : "failed");
    }
} runtime;

struct Owner {
    haft_handle handle;

    Owner()
    {
        new (haft_object_alloc(runtime.table, &handle)) std::vector<int>(3);
    }

    ~Owner()
    {
        haft_object_free(runtime.table, handle);
    }
};

void work()
{
    thread_local Owner for_this_thread;
    try {
        Owner for_this_scope;
        static_cast<std::vector<int> *>(haft_object_use(runtime.table, for_this_scope.handle))
            ->at(3) = 1;
    } catch (const std::exception &) {
        std::puts("caught");
    }
}

} // namespace

int main()
{
    std::thread(work).join();
    work();
}
