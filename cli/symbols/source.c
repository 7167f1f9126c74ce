/* Reads source files, each once. One that cannot be read is no error: reports are often made away
 * from the sources. */
#include "cli/symbols/source.h"

#include "cli/support/input.h"

#define FILE_LIMIT (64 * MEBIBYTE)
#define ALL_FILES_LIMIT (256 * MEBIBYTE)

static void read_lines(source_files *files, const char *path, text_list *lines)
{
    input file = {0};
    if (files->bytes < ALL_FILES_LIMIT && !input_read(&file, path, FILE_LIMIT) &&
        !memchr(file.bytes, '\0', file.size))
        for (char *rest = arena_text(&files->memory, file.bytes); rest && *rest;)
            ARRAY_ADD(&files->memory, *lines, strsep(&rest, "\n"));
    files->bytes += file.size;
    memory_free(file.bytes);
}

const char *source_line(source_files *files, const char *path, uint32_t number)
{
    if (!number || !*path)
        return NULL;
    void **const slot = map_slot(&files->memory, &files->by_path, path, strlen(path));
    if (!*slot)
        read_lines(files, path, *slot = arena_new(&files->memory, sizeof(text_list)));
    const text_list *const lines = *slot;
    return number <= lines->count ? lines->items[number - 1] : NULL;
}
