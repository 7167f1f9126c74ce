/* Reads files and folders. A file is copied and not mapped, since a job that still runs, or a
 * rerun, may change it. */
#include "cli/support/input.h"

#include <haft/trmem.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define LEAST_CAPACITY ((size_t)16 * 1024)
#define FOLDER_LIMIT 10000000

int input_open(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : EMEDIUMTYPE;
        return -1;
    }
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

const char *input_trouble(int error)
{
    return error == EMEDIUMTYPE ? "it is not a regular file" : strerror(error);
}

const char *input_read_start(input *into, int descriptor, size_t wanted, size_t limit)
{
    into->size = 0;
    /* The size is only a hint: a pipe has none, and a file may grow. */
    struct stat status;
    const size_t expected = fstat(descriptor, &status) == 0 ? (size_t)status.st_size : 0;
    size_t capacity = MIN(wanted, expected) + LEAST_CAPACITY;
    for (ssize_t got = 1; MAX(expected, into->size) <= limit; into->size += (size_t)got) {
        if (!got || into->size == wanted)
            return NULL;
        if (into->size + 1 >= capacity)
            capacity *= 2;
        /* One file that is too large for the memory must not end the report. */
        if (capacity > into->capacity) {
            char *const bytes = haft_realloc(into->bytes, capacity, HAFT_MEM_OTHER);
            if (!bytes)
                return "there is not enough memory for it";
            into->bytes = memory_will_fill(bytes, capacity);
            into->capacity = capacity;
        }
        got = read(descriptor, into->bytes + into->size, MIN(capacity - 1, wanted) - into->size);
        if (got < 0)
            return strerror(errno);
        into->bytes[into->size + (size_t)got] = '\0';
    }
    snprintf(into->trouble, sizeof into->trouble, "it is larger than the limit of %zu MiB",
             limit / MEBIBYTE);
    return into->trouble;
}

static const char *read_and_close(input *into, int descriptor, size_t limit)
{
    into->size = 0;
    if (descriptor < 0)
        return input_trouble(errno);
    const char *trouble = input_read_start(into, descriptor, SIZE_MAX, limit);
    close(descriptor);
    return trouble;
}

const char *input_read(input *into, const char *path, size_t limit)
{
    return read_and_close(into, input_open(path), limit);
}

const char *input_read_text(input *into, const char *path, size_t limit)
{
    static const char mark[] = "\xef\xbb\xbf";
    const char *trouble = read_and_close(into, open(path, O_RDONLY | O_CLOEXEC), limit);
    if (trouble || !into->size)
        return trouble;
    if (memchr(into->bytes, '\0', into->size))
        return "it is binary or UTF-16; save it as UTF-8 text";
    if (strncmp(into->bytes, mark, strlen(mark)) == 0) {
        into->size -= strlen(mark);
        memmove(into->bytes, into->bytes + strlen(mark), into->size + 1);
    }
    return NULL;
}

static int by_name(const void *left, const void *right)
{
    return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

bool folder_list(arena *memory, const char *folder, text_list *names)
{
    DIR *stream = opendir(folder);
    if (!stream)
        return false;
    const struct dirent *entry;
    while (errno = 0, names->count <= FOLDER_LIMIT && (entry = readdir(stream)))
        if (entry->d_name[0] != '.')
            ARRAY_ADD(memory, *names, arena_text(memory, entry->d_name));
    const int error = names->count > FOLDER_LIMIT ? EOVERFLOW : errno;
    closedir(stream);
    ARRAY_SORT(*names, by_name);
    errno = error;
    return !error;
}
