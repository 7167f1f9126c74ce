/* The command's memory, from haft's own heap. */
#include "cli/support/memory.h"

#include "cli/support/status.h"

#include <haft/trmem.h>

#include <stdalign.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define uthash_malloc(size) memory_new(1, size)
#define uthash_free(block, size) memory_free(block)
#include <uthash.h>

#define CHUNK_SIZE ((size_t)32 * 1024)

int failure_status = REPORT_INCOMPLETE;

struct arena_chunk {
    struct arena_chunk *next;
    alignas(max_align_t) unsigned char bytes[];
};

struct map_entry {
    UT_hash_handle hh;
    void *value;
    unsigned char key[];
};

static void *checked(void *block)
{
    if (!block) {
        fputs("haft: out of memory\n", stderr);
        exit(failure_status);
    }
    return block;
}

void *memory_new(size_t count, size_t size)
{
    return checked(haft_calloc(count, size, HAFT_MEM_OTHER));
}

void *memory_try_resize(void *block, size_t bytes)
{
    return haft_realloc(block, bytes ? bytes : 1, HAFT_MEM_OTHER);
}

void *memory_resize(void *block, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return checked(NULL);
    return checked(memory_try_resize(block, bytes));
}

void memory_free(void *block)
{
    haft_free(block);
}

void *memory_make_room(void *items, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    *capacity += *capacity / 2 + 2;
    return memory_resize(items, *capacity, size);
}

void *arena_new(arena *from, size_t size)
{
    size = (size + alignof(max_align_t)) & ~(alignof(max_align_t) - 1);
    if (size > from->room) {
        const size_t room = size > CHUNK_SIZE / 4 ? size : CHUNK_SIZE;
        struct arena_chunk *chunk = memory_new(1, sizeof *chunk + room);
        /* A large block goes behind the present chunk, whose room is still of use. */
        if (room == size && from->chunks) {
            chunk->next = from->chunks->next;
            from->chunks->next = chunk;
            return chunk->bytes;
        }
        chunk->next = from->chunks;
        *from = (arena){chunk, room};
    }
    from->room -= size;
    return from->chunks->bytes + from->room;
}

void *arena_copy(arena *from, const void *bytes, size_t size)
{
    void *copy = arena_new(from, size + 1);
    return size ? memcpy(copy, bytes, size) : copy;
}

void *arena_take(arena *from, void *block, size_t size)
{
    void *copy = arena_copy(from, block, size);
    memory_free(block);
    return copy;
}

char *arena_text(arena *from, const char *text)
{
    return arena_copy(from, text, strlen(text));
}

char *arena_format_list(arena *from, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    const int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    const size_t size = length > 0 ? (size_t)length + 1 : 1;
    char *text = arena_new(from, size);
    vsnprintf(text, size, format, arguments);
    return text;
}

char *arena_format(arena *from, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_format_list(from, format, arguments);
    va_end(arguments);
    return text;
}

void arena_free(arena *from)
{
    while (from->chunks) {
        struct arena_chunk *next = from->chunks->next;
        memory_free(from->chunks);
        from->chunks = next;
    }
    from->room = 0;
}

void **map_slot(map *in, const void *key, size_t size)
{
    struct map_entry *entry;
    HASH_FIND(hh, in->entries, key, size, entry);
    if (!entry) {
        entry = arena_new(&in->memory, sizeof *entry + size);
        memcpy(entry->key, key, size);
        HASH_ADD_KEYPTR(hh, in->entries, entry->key, size, entry);
    }
    return &entry->value;
}

void *map_find(const map *in, const void *key, size_t size)
{
    struct map_entry *entry;
    HASH_FIND(hh, in->entries, key, size, entry);
    return entry ? entry->value : NULL;
}

void *map_record(map *in, const void *key, size_t size, size_t record_size)
{
    void **slot = map_slot(in, key, size);
    if (!*slot)
        *slot = arena_new(&in->memory, record_size);
    return *slot;
}

bool map_number(map *in, const void *key, size_t size, size_t *number)
{
    void **slot = map_slot(in, key, size);
    const bool is_new = !*slot;
    if (is_new)
        *slot = (void *)(uintptr_t)HASH_COUNT(in->entries);
    *number = (uintptr_t)*slot - 1;
    return is_new;
}

bool map_add(map *set, const char *text)
{
    return map_number(set, text, strlen(text), &(size_t){0});
}

bool map_has(const map *set, const char *text)
{
    return map_find(set, text, strlen(text));
}

void map_free(map *in)
{
    HASH_CLEAR(hh, in->entries);
    arena_free(&in->memory);
}
