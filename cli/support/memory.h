/* The command's memory: nothing here returns NULL, since a report that lacks a part would mislead.
 * Running out ends the command with a message.
 *
 * Nearly all of it belongs to an arena, and is freed with that. So do arrays and maps: each call
 * that adds to one names the arena that owns it. */
#ifndef HAFT_CLI_SUPPORT_MEMORY_H
#define HAFT_CLI_SUPPORT_MEMORY_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h> /* MIN and MAX */

/* Zeroed. */
void *memory_new(size_t count, size_t size);
void *memory_resize(void *block, size_t size);
void memory_free(void *block);

/* Asks for huge pages if @p block is large, which spares most of its page faults. Returns it. The
 * calls above do so themselves. */
void *memory_will_fill(void *block, size_t size);

/* A growing array; all zero is empty. */
#define ARRAY(type)      \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

/* Appends a value, which may be a compound literal. */
#define ARRAY_ADD(memory, array, ...)                                                            \
    do {                                                                                         \
        (array).items = arena_make_room(memory, (array).items, (array).count, &(array).capacity, \
                                        sizeof(__typeof__(*(array).items)));                     \
        (array).items[(array).count] = (__VA_ARGS__);                                            \
        (array).count++;                                                                         \
    } while (0)

#define ARRAY_SORT(array, compare)                                                            \
    do {                                                                                      \
        if ((array).count > 1)                                                                \
            qsort((array).items, (array).count, sizeof(__typeof__(*(array).items)), compare); \
    } while (0)

/* Loops over an array that does not grow meanwhile. FOR_EACH gives each item, FOR_FIRST at most so
 * many of them, and FOR_EACH_AT each one's address. The comma drops a const. */
/* NOLINTBEGIN(bugprone-macro-parentheses): item is declared */
#define FOR_EACH(item, array) FOR_FIRST (item, array, (array).count)
#define FOR_FIRST(item, array, most)                                                   \
    for (__typeof__((void)0, *(array).items) item, *item##_at = (void *)(array).items; \
         item##_at && item##_at < (array).items + MIN((array).count, most) &&          \
         ((item) = *item##_at, true);                                                  \
         item##_at++)
#define FOR_EACH_AT(item, array)                             \
    for (__typeof__(*(array).items) *(item) = (array).items; \
         (item) && (item) < (array).items + (array).count; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

typedef ARRAY(const char *) text_list;
#define TEXT_ADD(memory, list, ...) ARRAY_ADD(memory, list, arena_format(memory, __VA_ARGS__))

#define COUNT_OF(table) (sizeof(table) / sizeof((table)[0]))

/* For comparison functions: -1, 0 or 1. */
#define ORDER(left, right) (((left) > (right)) - ((left) < (right)))

/* Blocks that are freed together; all zero is empty. */
typedef struct arena {
    struct arena_block *blocks;
    unsigned char *chunk; /* the block from which small ones are cut */
    size_t chunk_size;
    size_t room;
} arena;

/* Zeroed. */
void *arena_new(arena *from, size_t size);
/* Copies @p size bytes and adds a terminator. */
void *arena_copy(arena *from, const void *bytes, size_t size);
char *arena_text(arena *from, const char *text);
__attribute__((format(printf, 2, 3))) char *arena_format(arena *from, const char *format, ...);
__attribute__((format(printf, 2, 0))) char *arena_format_list(arena *from, const char *format,
                                                              va_list arguments);
void arena_free(arena *from);

/* For a block that changes its size, or goes early. It starts as NULL, and is not zeroed. */
void *arena_resize(arena *from, void *block, size_t size);
void arena_release(void *block);
void *arena_make_room(arena *from, void *items, size_t count, size_t *capacity, size_t size);

/* A map from bytes to a pointer; all zero is empty. */
typedef struct map {
    struct map_place *places;
    size_t mask; /* the number of places, less one */
    size_t count;
} map;

/* Where the value for a key is kept, which holds NULL for a new key and never moves. */
void **map_slot(arena *memory, map *in, const void *key, size_t size);
/* The value for a key, or NULL. */
void *map_find(const map *in, const void *key, size_t size);
/* The value for a key, which for a new key is @p record_size zero bytes. */
void *map_record(arena *memory, map *in, const void *key, size_t size, size_t record_size);
/* For a map that numbers its keys from 0, in the order in which they came. Returns whether this key
 * is new. */
bool map_number(arena *memory, map *in, const void *key, size_t size, size_t *number);

/* For a map that is a set of texts. Adding returns whether the text is new. */
bool map_add(arena *memory, map *set, const char *text);
bool map_has(const map *set, const char *text);

#endif
