/* The command's memory, from haft's own heap. */
#include "cli/support/memory.h"

#include "base/common.h"
#include "cli/support/status.h"

#include <haft/trmem.h>

#include <search.h>
#include <stdalign.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

/* Chunks double in size, so that a brief arena is cheap and a large one wastes little at the end of
 * each. */
#define FIRST_CHUNK ((size_t)8 * 1024)
#define LARGEST_CHUNK ((size_t)256 * 1024)
#define HUGE_PAGE ((size_t)2 << 20)
#define FIRST_PLACES 8

int failure_status = REPORT_INCOMPLETE;

/* An arena's blocks form a list for insque and remque. Its head is empty, and never moves. */
struct arena_block {
    struct arena_block *next;
    struct arena_block *previous;
    alignas(max_align_t) unsigned char bytes[];
};

struct map_entry {
    void *value;
    size_t size;
    unsigned char key[];
};

/* A map is searched by linear probing, and is at most half full. Not uthash, whose chains took a
 * fifth of a large report's time. */
struct map_place {
    uint64_t hash;
    struct map_entry *entry;
};

static void *checked(void *block)
{
    if (!block) {
        fputs("haft: out of memory\n", stderr);
        exit(failure_status);
    }
    return block;
}

void *memory_will_fill(void *block, size_t size)
{
    const size_t skipped = -(uintptr_t)block % HUGE_PAGE;
    if (size >= 2 * HUGE_PAGE)
        madvise((char *)block + skipped, (size - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return block;
}

void *memory_new(size_t count, size_t size)
{
    return memory_will_fill(checked(haft_calloc(count, size, HAFT_MEM_OTHER)), count * size);
}

void *memory_resize(void *block, size_t size)
{
    return memory_will_fill(checked(haft_realloc(block, MAX(size, 1), HAFT_MEM_OTHER)), size);
}

void memory_free(void *block)
{
    haft_free(block);
}

static void *attach(arena *to, struct arena_block *block)
{
    if (!to->blocks)
        to->blocks = memory_new(1, sizeof *to->blocks);
    insque(block, to->blocks);
    return block->bytes;
}

/* NULL for NULL. */
static struct arena_block *detach(void *bytes)
{
    if (!bytes)
        return NULL;
    struct arena_block *block = (struct arena_block *)bytes - 1;
    remque(block);
    return block;
}

void *arena_resize(arena *from, void *block, size_t size)
{
    return attach(from, memory_resize(detach(block), sizeof(struct arena_block) + size));
}

void arena_release(void *block)
{
    memory_free(detach(block));
}

void *arena_make_room(arena *from, void *items, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    *capacity += *capacity / 2 + 2;
    if (*capacity > PTRDIFF_MAX / size)
        return checked(NULL);
    return arena_resize(from, items, *capacity * size);
}

void *arena_new(arena *from, size_t size)
{
    size = (size + alignof(max_align_t)) & ~(alignof(max_align_t) - 1);
    if (size > FIRST_CHUNK)
        return attach(from, memory_new(1, sizeof(struct arena_block) + size));
    if (size > from->room) {
        from->chunk_size = MAX(FIRST_CHUNK, MIN(2 * from->chunk_size, LARGEST_CHUNK));
        from->chunk = attach(from, memory_new(1, sizeof(struct arena_block) + from->chunk_size));
        from->room = from->chunk_size;
    }
    from->room -= size;
    return from->chunk + from->room;
}

void *arena_copy(arena *from, const void *bytes, size_t size)
{
    void *copy = arena_new(from, size + 1);
    return size ? memcpy(copy, bytes, size) : copy;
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
    while (from->blocks && from->blocks->next)
        arena_release(from->blocks->next->bytes);
    memory_free(from->blocks);
    *from = (arena){0};
}

/* The place that has the key, or else the empty one where it belongs. NULL is no entry's key. */
static struct map_place *place_of(const map *in, uint64_t hash, const void *key, size_t size)
{
    for (size_t index = hash >> __builtin_clzll(in->mask);; index = (index + 1) & in->mask) {
        struct map_place *const place = &in->places[index];
        if (!place->entry || (place->hash == hash && key && place->entry->size == size &&
                              memcmp(place->entry->key, key, size) == 0))
            return place;
    }
}

static void enlarge(arena *memory, map *in)
{
    const map old = *in;
    in->mask = old.places ? 2 * old.mask + 1 : FIRST_PLACES - 1;
    const size_t size = (in->mask + 1) * sizeof *in->places;
    in->places = memset(arena_resize(memory, NULL, size), 0, size);
    for (size_t index = 0; old.places && index <= old.mask; index++)
        if (old.places[index].entry)
            *place_of(in, old.places[index].hash, NULL, 0) = old.places[index];
    arena_release(old.places);
}

void **map_slot(arena *memory, map *in, const void *key, size_t size)
{
    if (2 * in->count >= in->mask)
        enlarge(memory, in);
    const uint64_t hash = haft_hash_bytes(size, key, size);
    struct map_place *const place = place_of(in, hash, key, size);
    if (!place->entry) {
        place->hash = hash;
        place->entry = arena_new(memory, sizeof(struct map_entry) + size);
        place->entry->size = size;
        memcpy(place->entry->key, key, size);
        in->count++;
    }
    return &place->entry->value;
}

void *map_find(const map *in, const void *key, size_t size)
{
    const struct map_entry *const entry =
        in->count ? place_of(in, haft_hash_bytes(size, key, size), key, size)->entry : NULL;
    return entry ? entry->value : NULL;
}

void *map_record(arena *memory, map *in, const void *key, size_t size, size_t record_size)
{
    void **slot = map_slot(memory, in, key, size);
    if (!*slot)
        *slot = arena_new(memory, record_size);
    return *slot;
}

bool map_number(arena *memory, map *in, const void *key, size_t size, size_t *number)
{
    void **slot = map_slot(memory, in, key, size);
    const bool is_new = !*slot;
    if (is_new)
        *slot = (void *)(uintptr_t)in->count;
    *number = (uintptr_t)*slot - 1;
    return is_new;
}

bool map_add(arena *memory, map *set, const char *text)
{
    return map_number(memory, set, text, strlen(text), &(size_t){0});
}

bool map_has(const map *set, const char *text)
{
    return map_find(set, text, strlen(text));
}
