/* Adds records to the tables of intern.h, and stores names in one. Records are only ever added,
 * and never move. An index that is half full is replaced by a larger one; a reader that is still
 * in the old one finds nothing there, and asks again under the lock. */
#include "finding/site/intern.h"

#include "base/lock.h"
#include "base/pages.h"
#include "base/parse.h"

#include <errno.h>

enum {
    FIRST_SLOTS = 256,
    FIRST_CHUNK = 4 << 10,
    LARGEST_CHUNK = 1 << 20
};

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_INTERN);
static HAFT_THREAD_LOCAL volatile bool holds_lock;

static void *allocate(haft_intern_room *room, size_t size)
{
    size = haft_round_up(size, sizeof(uint64_t));
    if (size > room->left) {
        /* Each chunk is as large as all before it, so that a small table stays small. */
        const size_t chunk_size =
            haft_max(size, haft_min(haft_max(room->taken, FIRST_CHUNK), LARGEST_CHUNK));
        char *const chunk = haft_pages_keep(chunk_size);
        if (!chunk)
            return NULL;
        *room = (haft_intern_room){chunk, chunk_size, room->taken + chunk_size};
    }
    room->left -= size;
    room->next += size;
    return room->next - size;
}

static void insert(haft_intern_index *index, const haft_intern_header *header)
{
    size_t at = header->hash;
    while (haft_peek(&index->slots[at & index->mask]))
        at++;
    /* Release: pairs with the load in haft_intern_find. */
    atomic_store_explicit(&index->slots[at & index->mask], header, memory_order_release);
}

static bool make_room(haft_intern_type *type)
{
    haft_intern_index *const old = type->index;
    const size_t old_slots = old ? old->mask + 1 : 0;
    if (type->count < old_slots / 2)
        return true;
    const size_t slots = haft_max(2 * old_slots, FIRST_SLOTS);
    haft_intern_index *const index = haft_pages_keep(sizeof *index + slots * sizeof *index->slots);
    if (!index)
        return false;
    index->mask = slots - 1;
    for (size_t at = 0; at < old_slots; at++)
        if (old->slots[at])
            insert(index, old->slots[at]);
    atomic_store(&type->index, index);
    if (old)
        haft_pages_discard(old->slots, old_slots * sizeof *old->slots);
    return true;
}

static const void *add(haft_intern_type *type, uint64_t hash, const void *key, size_t size)
{
    haft_intern_header *const added =
        make_room(type) ? allocate(&type->room, sizeof *added + size) : NULL;
    if (!added)
        return NULL;
    *added = (haft_intern_header){(uint32_t)hash, type->count + 1};
    if (!type->fill)
        memcpy(added + 1, key, size);
    else if (!type->fill(added + 1, key, added->id))
        return NULL;
    type->count++;
    insert(type->index, added);
    return added + 1;
}

static void note_lock_taken(void)
{
    holds_lock = true;
}

static void note_lock_dropped(void)
{
    holds_lock = false;
}

bool haft_intern_lock(void)
{
    static haft_fork_hooks hooks = {.rank = HAFT_RANK_INTERN,
                                    .before = note_lock_taken,
                                    .in_parent = note_lock_dropped,
                                    .in_child = note_lock_dropped};
    if (holds_lock)
        return false;
    note_lock_taken();
    haft_fork_watch(&hooks);
    haft_lock_take(&lock);
    return true;
}

void haft_intern_unlock(void)
{
    haft_lock_drop(&lock);
    note_lock_dropped();
}

const void *haft_intern(haft_intern_type *type, uint64_t hash, const void *key, size_t size)
{
    const void *record = haft_intern_find(type, hash, type->matches, key);
    if (record || !haft_intern_lock())
        return record;
    const int saved_errno = errno;
    record = haft_intern_find(type, hash, type->matches, key) ?: add(type, hash, key, size);
    haft_intern_unlock();
    errno = saved_errno;
    return record;
}

static bool is_name(const void *record, const void *key)
{
    const haft_span *const text = key;
    const char *const name = record;
    return strncmp(name, text->start, text->length) == 0 && name[text->length] == '\0';
}

static bool fill_name(void *record, const void *key, uint32_t id)
{
    (void)id;
    const haft_span *const text = key;
    memcpy(record, text->start, text->length);
    return true;
}

const char *haft_name_keep(const char *text)
{
    static haft_intern_type names = {.matches = is_name, .fill = fill_name};
    if (!text)
        text = "";
    const haft_span key = {text, strnlen(text, HAFT_NAME_LIMIT)};
    return haft_intern(&names, haft_hash_bytes(0, text, key.length), &key, key.length + 1);
}
