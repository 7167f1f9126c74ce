/* Files are read and not mapped, since a job that still runs, or a rerun, may change them. */
#include "cli/support/input.h"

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

static const char *too_large(input *into, size_t limit)
{
    snprintf(into->trouble, sizeof into->trouble, "it is larger than the limit of %zu MiB",
             limit / MEBIBYTE);
    return into->trouble;
}

static const char *read_all(input *into, int descriptor, size_t limit)
{
    struct stat status;
    if (fstat(descriptor, &status) == 0 && (uint64_t)status.st_size > limit)
        return too_large(into, limit);
    for (;;) {
        if (into->size + 1 >= into->capacity) {
            into->capacity = into->capacity ? into->capacity * 2 : LEAST_CAPACITY;
            into->bytes = memory_resize(into->bytes, into->capacity, 1);
        }
        const ssize_t got =
            read(descriptor, into->bytes + into->size, into->capacity - into->size - 1);
        if (got < 0)
            return strerror(errno);
        into->size += (size_t)got;
        into->bytes[into->size] = '\0';
        if (into->size > limit)
            return too_large(into, limit);
        if (got == 0)
            return NULL;
    }
}

static const char *read_and_close(input *into, int descriptor, size_t limit)
{
    into->size = 0;
    if (descriptor < 0)
        return errno == EMEDIUMTYPE ? "it is not a regular file" : strerror(errno);
    const char *trouble = read_all(into, descriptor, limit);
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
            ARRAY_ADD(*names, arena_text(memory, entry->d_name));
    const int error = names->count > FOLDER_LIMIT ? EOVERFLOW : errno;
    closedir(stream);
    ARRAY_SORT(*names, by_name);
    errno = error;
    return !error;
}
