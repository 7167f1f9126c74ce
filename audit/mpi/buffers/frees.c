/* Frees of memory that a pending operation uses. Such a free is reported and put off: the block
 * waits with an operation that uses it, and is really freed when no other is left. */
#include "audit/mpi/buffers/pending.h"
#include "audit/python.h"

#include <errno.h>

/* A filter lets most frees pass without the lock. A buffer belongs to the block that holds its
 * first byte, so buffers are counted by the page of that byte. Scattered ones may belong to many
 * blocks, and only the range around them all is kept. Every access is relaxed: a free that the
 * program did not order after a call may go unseen. */
enum {
    PAGE_BITS = 12,
    COUNTERS = 4096,
    MOST_PAGES = 64, /* beyond this, the lock is quicker */
};

static _Atomic int32_t starts_in_page[COUNTERS];
static int32_t scattered_count;
static _Atomic int64_t scattered_low, scattered_high;

static _Atomic int32_t *counter_of(int64_t page)
{
    return &starts_in_page[(uint64_t)page % COUNTERS];
}

void filter_count(const region *bytes, int32_t change)
{
    if (haft_likely(!region_is_scattered(*bytes))) {
        AUDIT_ADJUST(counter_of(bytes->start >> PAGE_BITS), change);
        return;
    }
    if (scattered_count == 0 || bytes->start < haft_peek(&scattered_low))
        haft_poke(&scattered_low, bytes->start);
    if (region_end(*bytes) > haft_peek(&scattered_high))
        haft_poke(&scattered_high, region_end(*bytes));
    scattered_count += change;
    if (scattered_count == 0)
        haft_poke(&scattered_high, 0);
}

/* False if no pending buffer belongs to this block of the heap. */
static bool filter_suspects(region block)
{
    const int64_t first = block.start >> PAGE_BITS, last = region_end(block) >> PAGE_BITS;
    if (last - first > MOST_PAGES ||
        (block.start < haft_peek(&scattered_high) && region_end(block) > haft_peek(&scattered_low)))
        return true;
    for (int64_t page = first; page <= last; page++)
        if (haft_peek(counter_of(page)))
            return true;
    return false;
}

struct held_block {
    held_block *next;
    region bytes;
    audit_release how;
    haft_site_id allocated, freed;
    bool is_reported;
    uint64_t fixed_mappings; /* their count at the free */
};

static held_block *held_to_the_end; /* for operations that MPI may not be done with */
static _Atomic int64_t held_bytes;

/* A buffer belongs only to the block that it starts in: a receive may offer more room than that
 * has, without owning the blocks behind it. */
static bool belongs_to(index_entry *entry, void *block)
{
    const held_block *freed = block;
    return freed->how == AUDIT_RELEASE_UNMAP || region_is_scattered(entry->bytes) ||
           entry->bytes.start >= freed->bytes.start;
}

static index_entry *find_everywhere(region bytes, index_visitor *visit, void *argument)
{
    index_entry *found = NULL;
    for (size_t i = BUFFER_READ; i <= BUFFER_WRITTEN && !found; i++)
        found = index_find(&pending_indexes[i], bytes, visit, argument, &(int64_t){INT64_MAX});
    return found;
}

static pending_buffer *user_of(held_block *block)
{
    return (pending_buffer *)find_everywhere(block->bytes, belongs_to, block);
}

/* Passes @p block to an operation that uses it, or else to @p *unused. */
static void hand_on(held_block *block, held_block **unused)
{
    pending_buffer *user = user_of(block);
    held_block **list = user ? &user->operation->held : unused;
    block->next = *list;
    *list = block;
}

void pending_hand_on_blocks(pending_operation *operation, held_block **unused)
{
    while (operation->held) {
        held_block *block = operation->held;
        operation->held = block->next;
        hand_on(block, unused ? unused : &held_to_the_end);
    }
}

held_block *pending_end_all(void)
{
    haft_lock_take(&pending_lock);
    for (size_t i = BUFFER_READ; i <= BUFFER_WRITTEN; i++)
        while (pending_indexes[i].root)
            pending_end(((pending_buffer *)pending_indexes[i].root)->operation, NULL);
    held_block *unused = held_to_the_end;
    held_to_the_end = NULL;
    haft_lock_drop(&pending_lock);
    return unused;
}

void pending_release(held_block *blocks)
{
    while (blocks) {
        const held_block block = *blocks;
        haft_raw_free(blocks);
        held_bytes -= block.bytes.length;
        /* The program may have mapped something new where it takes nothing to be. */
        if (block.how != AUDIT_RELEASE_UNMAP || block.fixed_mappings == fixed_mapping_count)
            audit_heap_release((void *)block.bytes.start, (size_t)block.bytes.length, block.how,
                               block.freed);
        blocks = block.next;
    }
}

static bool report_user(index_entry *entry, void *argument)
{
    static const char *const names[] = {[AUDIT_RELEASE_FREE] = "freed",
                                        [AUDIT_RELEASE_REALLOC] = "reallocated",
                                        [AUDIT_RELEASE_UNMAP] = "unmapped"};
    held_block *block = argument;
    pending_buffer *buffer = (pending_buffer *)entry;
    pending_operation *operation = buffer->operation;
    if (!belongs_to(entry, block))
        return false;
    pending_excuse(buffer);
    if (buffer->freed || (operation->partitioned && buffer != operation->buffers))
        return false;
    buffer->freed = block->is_reported = true;
    report_freed(pending_use_of(buffer), names[block->how], block->freed, block->allocated);
    return false;
}

bool pending_check_free(region block, haft_site_id allocated, haft_site_id freed)
{
    held_block checked = {.bytes = block, .allocated = allocated, .freed = freed};
    haft_lock_take(&pending_lock);
    find_everywhere(block, report_user, &checked);
    haft_lock_drop(&pending_lock);
    return checked.is_reported;
}

bool pending_uses_block(region block)
{
    haft_lock_take(&pending_lock);
    const bool used = user_of(&(held_block){.bytes = block});
    haft_lock_drop(&pending_lock);
    return used;
}

/* Reports the free, and returns whether it is put off. */
HAFT_RARE static bool hold(held_block block, const void *return_address)
{
    audit_block traced = {0};
    audit_heap_find((void *)block.bytes.start, &traced);
    block.allocated = traced.allocated;
    block.fixed_mappings = fixed_mapping_count;
    block.freed = audit_heap_site(return_address);
    /* Safe in this free: what greenlet frees between two stacks is no buffer of MPI's. */
    if (audit_python_is_present())
        block.freed = audit_python_site(block.freed, HAFT_STACK_LIMIT);
    held_block *held = held_bytes < BUFFERS_HELD_LIMIT ? haft_raw_alloc(sizeof *held) : NULL;
    if (!held)
        audit_note_gap(AUDIT_GAP_TOO_MUCH_HELD);

    haft_lock_take(&pending_lock);
    find_everywhere(block.bytes, report_user, &block);
    pending_buffer *user = user_of(&block);
    const bool put_off = held && user; /* another thread may have completed it */
    if (put_off) {
        *held = block;
        held_bytes += block.bytes.length;
        hand_on(held, &held_to_the_end);
    }
    /* Otherwise the memory will be reused, which must not look like an overlap. */
    for (; user && !put_off; user = user_of(&block))
        pending_set_active(user, false);
    haft_lock_drop(&pending_lock);
    if (!put_off)
        haft_raw_free(held);
    return put_off;
}

bool pending_hold_if_used(void *start, size_t bytes, audit_release how, const void *return_address)
{
    held_block block = {.bytes = {(int64_t)start, (int64_t)bytes, NULL}, .how = how};
    if (how != AUDIT_RELEASE_UNMAP && !filter_suspects(block.bytes))
        return false;
    haft_lock_take(&pending_lock);
    const bool used = user_of(&block);
    haft_lock_drop(&pending_lock);
    if (haft_likely(!used))
        return false;
    const int saved_errno = errno;
    const bool held = hold(block, return_address);
    errno = saved_errno;
    return held;
}

/* A child takes no part in its parent's operations, and may free what it likes. */
static void stop_watching(void)
{
    audit_heap_release_hook = NULL;
}

__attribute__((constructor)) static void watch_forks(void)
{
    static haft_fork_hooks hooks = {.rank = HAFT_RANK_CLIENT, .in_child = stop_watching};
    haft_fork_watch(&hooks);
}
