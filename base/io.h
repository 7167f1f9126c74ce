/* Files and waiting, in a way that the host program cannot observe.
 *
 * The C library's open, read, write, close and sleeps are cancellation points, so a thread with a
 * cancellation pending would end inside malloc, holding haft's locks. Tools such as I/O profilers
 * also wrap them, and may allocate. So haft calls these functions instead, which go straight to
 * the kernel. They set errno as their namesakes do. tests/base/cancellation-points checks that no
 * library of haft's imports one of the others. */
#ifndef HAFT_BASE_IO_H
#define HAFT_BASE_IO_H

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The descriptor is closed on exec. It is never 0, 1 or 2, or a program that has closed its
 * standard output would print into the file. A new file gets mode 0666, less the umask. */
int haft_open_at(int folder, const char *path, int flags);

static inline int haft_open(const char *path, int flags)
{
    return haft_open_at(AT_FDCWD, path, flags);
}

/* Keeps errno. A negative @p descriptor does nothing. */
void haft_close(int descriptor);

/* As an offset: the descriptor's own position, as for read and write. */
#define HAFT_IN_SEQUENCE ((off_t)-1)

/* One read, which is repeated if a signal interrupts it. */
ssize_t haft_read(int descriptor, void *buffer, size_t size, off_t offset);

/* Writes all of @p data, or returns false. A closed pipe or a limit on file size raises no signal.
 */
bool haft_write(int descriptor, const void *data, size_t size, off_t offset);

/* Sleeps the whole time, whatever signals arrive. Keeps errno. */
void haft_sleep(uint64_t nanoseconds);

uint64_t haft_nanoseconds(clockid_t clock);

/* A file that haft keeps writing to. The program may close descriptors that it did not open, and
 * then reuse their numbers, so the descriptor is checked before each use. */
typedef struct haft_kept_file {
    int descriptor;
    dev_t device;
    ino_t inode;
    char path[PATH_MAX];
} haft_kept_file;

/* Creates the file at the absolute `path`, which must not exist. */
bool haft_kept_file_create(haft_kept_file *file);

/* A descriptor for reading and writing, which is opened again if it was lost; -1 if that fails. */
int haft_kept_file_descriptor(haft_kept_file *file);
void haft_kept_file_close(haft_kept_file *file);

static inline int haft_cancellation_disable(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void haft_cancellation_restore(const int *state)
{
    pthread_setcancelstate(*state, NULL);
}

/* A declaration that keeps the thread from being cancelled until the end of its block. It is for
 * calls of code that is not haft's: stdio, or a hook of the user's. */
#define HAFT_UNCANCELLABLE                                                                    \
    __attribute__((cleanup(haft_cancellation_restore), unused)) const int haft_cancel_state = \
        haft_cancellation_disable()

#endif
