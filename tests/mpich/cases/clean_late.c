/* An info object and the tool interface are both opened before MPI_Init and closed after
 * MPI_Finalize, with a large message, a shared window, a keyval and a published name in between. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    MPI_Info info;
    MPI_Win window;
    char service[64];
    int provided, keys = 0, keyval;
    void *base;

    MPI_Info_create(&info);
    MPI_Info_set(info, "before", "init");
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Init(&argc, &argv);

    static char large[1 << 20];
    MPI_Bcast(large, sizeof large, MPI_CHAR, 0, MPI_COMM_WORLD);

    MPI_Win_allocate_shared(4096, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, MPI_WIN_NULL_DELETE_FN, &keyval, NULL);
    MPI_Win_set_attr(window, keyval, base);
    MPI_Win_free_keyval(&keyval);
    MPI_Win_free(&window);

    snprintf(service, sizeof service, "clean-late-%d", (int)getpid());
    MPI_Publish_name(service, MPI_INFO_NULL, "port");
    MPI_Unpublish_name(service, MPI_INFO_NULL, "port");

    MPI_Finalize();
    MPI_T_finalize();
    MPI_Info_set(info, "after", "finalize");
    MPI_Info_get_nkeys(info, &keys);
    MPI_Info_free(&info);
    return keys != 2;
}
