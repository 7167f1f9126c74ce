/* Threads create, hand over and free at once, and each leaves two objects. RANKS: 1 */
#include "check.h"

#include <pthread.h>

enum { THREADS = 4, ROUNDS = 3000 };

static MPI_Comm comms[THREADS];
static struct parcel {
    MPI_Request request;
    MPI_Datatype type;
    MPI_Group group;
} shared;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void make(struct parcel *parcel)
{
    MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &parcel->request);
    MPI_Type_contiguous(2, MPI_INT, &parcel->type);
    MPI_Comm_group(MPI_COMM_WORLD, &parcel->group);
}

static void unmake(struct parcel *parcel)
{
    int size;
    MPI_Type_size(parcel->type, &size);
    MPI_Wait(&parcel->request, MPI_STATUS_IGNORE);
    MPI_Type_free(&parcel->type);
    MPI_Group_free(&parcel->group);
}

static void *work(void *own)
{
    MPI_Comm comm;
    MPI_Info info;
    struct parcel mine, theirs;
    for (int round = 0; round < ROUNDS; round++) {
        make(&mine);
        pthread_mutex_lock(&lock);
        theirs = shared;
        shared = mine;
        pthread_mutex_unlock(&lock);
        unmake(&theirs);
        if (round % 100 == 0) {
            MPI_Comm_dup(*(MPI_Comm *)own, &comm);
            MPI_Comm_free(&comm);
        }
    }
    MPI_Info_create(&info); /* EXPECT: leak info x 4 */
    MPI_Send_init(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, &mine.request); /* EXPECT: leak request x 4 */
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    CHECK(provided == MPI_THREAD_MULTIPLE);
    make(&shared);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, &comms[i]);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
    unmake(&shared);
    MPI_Finalize();
    return 0;
}
