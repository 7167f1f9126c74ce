/* Adds entries to the tables of intern.h, and stores names in one. An index that is three quarters
 * full is replaced by a larger one; a reader that is still in the old one finds nothing there, and
 * asks again under the lock. */
#include "finding/site/intern.h"

#include "base/lock.h"
#include "base/pages.h"
#include "base/parse.h"

#include <errno.h>

enum {
    FIRST_SLOTS = 512,
    READ_AHEAD = 16, /* entries, while an index is filled */
};

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_INTERN);
static HAFT_THREAD_LOCAL volatile bool holds_lock;

static void note_lock_taken(void)
{
    holds_lock = true;
}

static void note_lock_dropped(void)
{
    holds_lock = false;
}

static void insert(haft_intern_index *index, uint64_t hash, uint32_t number)
{
    uint64_t at = hash >> 40;
    while (haft_peek(&index->slots[at & index->mask]))
        at++;
    /* Release: pairs with the load in haft_entry_find. */
    atomic_store_explicit(&index->slots[at & index->mask], haft_entry_slot(hash, number),
                          memory_order_release);
}

void *haft_entry_make(haft_intern_table *table, uint32_t number, size_t size)
{
    if (number >= HAFT_ENTRY_LIMIT)
        return NULL;
    char **const block = &table->blocks[number / HAFT_ENTRIES_IN_BLOCK];
    if (!*block) /* Release: pairs with haft_entry_if_made. */
        __atomic_store_n(block, haft_pages_keep(HAFT_ENTRIES_IN_BLOCK * size), __ATOMIC_RELEASE);
    return haft_entry_if_made(table, number, size);
}

static uint64_t hash_at(const haft_intern_table *table, uint32_t number, size_t key_size,
                        size_t size)
{
    return haft_entry_hash(haft_numbered(table, number, size), key_size);
}

static bool make_room(haft_intern_table *table, size_t key_size, size_t size)
{
    if (!haft_entry_make(table, table->count + 1, size))
        return false;
    haft_intern_index *const old = table->index;
    const size_t old_slots = old ? old->mask + 1 : 0;
    if (table->count < old_slots / 4 * 3)
        return true;
    const size_t slots = haft_max(2 * old_slots, FIRST_SLOTS);
    haft_intern_index *const index = haft_pages_keep(sizeof *index + slots * sizeof *index->slots);
    if (!index)
        return false;
    index->mask = slots - 1;
    for (uint32_t number = 1; number <= table->count; number++) {
        const uint32_t later = haft_min(number + READ_AHEAD, table->count);
        __builtin_prefetch(
            &index->slots[hash_at(table, later, key_size, size) >> 40 & index->mask]);
        insert(index, hash_at(table, number, key_size, size), number);
    }
    atomic_store(&table->index, index);
    if (old)
        haft_pages_discard(old->slots, old_slots * sizeof *old->slots);
    return true;
}

static uint32_t append(haft_intern_table *table, const void *entry, size_t key_size, size_t size)
{
    const uint32_t number = table->count + 1;
    memcpy(haft_numbered(table, number, size), entry, size);
    /* Release: pairs with the load of whoever goes through all entries. */
    atomic_store_explicit(&table->count, number, memory_order_release);
    insert(table->index, haft_entry_hash(entry, key_size), number);
    return number;
}

uint32_t haft_entry_add(haft_intern_table *table, const void *entry, size_t key_size, size_t size)
{
    static haft_fork_hooks hooks = {.rank = HAFT_RANK_INTERN,
                                    .before = note_lock_taken,
                                    .in_parent = note_lock_dropped,
                                    .in_child = note_lock_dropped};
    if (holds_lock)
        return 0;
    const int saved_errno = errno;
    note_lock_taken();
    haft_fork_watch(&hooks);
    haft_lock_take(&lock);
    uint32_t number = haft_entry_find(table, entry, key_size, size);
    if (!number && make_room(table, key_size, size))
        number = append(table, entry, key_size, size);
    haft_lock_drop(&lock);
    note_lock_dropped();
    errno = saved_errno;
    return number;
}

void *haft_entry_of(haft_intern_table *table, const void *entry, size_t key_size, size_t size)
{
    const uint32_t number = haft_entry_find(table, entry, key_size, size)
                                ?: haft_entry_add(table, entry, key_size, size);
    return number ? haft_numbered(table, number, size) : NULL;
}

const void *haft_intern(haft_intern_table *table, uint64_t hash, haft_intern_matcher *matches,
                        const void *key, const void *record)
{
    for (haft_intern_link link = {hash, record};; link.hash++) {
        const haft_intern_link *const kept = haft_entry_of(table, &link, sizeof hash, sizeof link);
        if (!kept || kept->record == record || matches(kept->record, key))
            return kept ? kept->record : NULL;
    }
}

static bool is_name(const void *record, const void *key)
{
    const haft_span *const text = key;
    const char *const name = record;
    return strncmp(name, text->start, text->length) == 0 && name[text->length] == '\0';
}

const char *haft_name_keep(const char *text)
{
    static haft_intern_table names;
    if (!text)
        text = "";
    const haft_span key = {text, strnlen(text, HAFT_NAME_LIMIT)};
    const uint64_t hash = haft_hash_bytes(0, text, key.length);
    const char *const known = haft_intern_find(&names, hash, is_name, &key);
    char *const copy = known ? NULL : haft_pages_keep(key.length + 1);
    return copy ? haft_intern(&names, hash, is_name, &key, memcpy(copy, text, key.length)) : known;
}
