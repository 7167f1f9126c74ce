/* Reading files that may be anything: too large, cut, or no file at all. */
#ifndef HAFT_CLI_SUPPORT_INPUT_H
#define HAFT_CLI_SUPPORT_INPUT_H

#include "cli/support/memory.h"

#include <stdint.h>

#define MEBIBYTE ((size_t)1 << 20)

/* A file's bytes, with a terminator after them. All zero is empty; it can be used for one file
 * after another. Free `bytes` with memory_free. */
typedef struct input {
    char *bytes;
    size_t size;
    size_t capacity;
    char trouble[64];
} input;

/* Opens a file that haft came across, which must be a regular one: a pipe or a device could block
 * for ever. Returns a descriptor, or -1 with errno set. */
int input_open(const char *path);

/* That errno in a few words. */
const char *input_trouble(int error);

/* Reads all of such a file. Returns NULL, or the cause of the failure in a few words. */
const char *input_read(input *into, const char *path, size_t limit);

/* The same for the first @p wanted bytes, at least 1, of a file that has just been opened. */
const char *input_read_start(input *into, int descriptor, size_t wanted, size_t limit);

/* As input_read, for a text file that the user named, which may be a pipe. A byte order mark is
 * dropped. */
const char *input_read_text(input *into, const char *path, size_t limit);

/* Lists a folder into @p memory, with rank-2 before rank-10. Returns false with errno set. */
bool folder_list(arena *memory, const char *folder, text_list *names);

/* Takes fields from bytes. Past the end it gives zeros and "", and `failed` stays set. */
typedef struct cursor {
    const char *at;
    size_t left;
    bool failed;
} cursor;

static inline void cursor_take(cursor *from, void *field, size_t size)
{
    if (size > from->left) {
        from->failed = true;
        memset(field, 0, size);
        return;
    }
    memcpy(field, from->at, size);
    from->at += size;
    from->left -= size;
}

static inline const char *cursor_text(cursor *from)
{
    const char *text = from->at;
    const size_t length = strnlen(text, from->left);
    if (length == from->left) {
        from->failed = true;
        return "";
    }
    from->at += length + 1;
    from->left -= length + 1;
    return text;
}

#endif
