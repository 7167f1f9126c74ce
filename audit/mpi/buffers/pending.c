/* Buffers are indexed by access, so that a new send never looks at the other sends, of which any
 * number may share its buffer. */
#include "audit/mpi/buffers/pending.h"

#include "audit/mpi/buffers/filter.h"
#include "audit/mpi/buffers/limit.h"
#include "audit/mpi/buffers/region.h"
#include "audit/mpi/library.h"
#include "audit/python.h"
#include "base/backend.h"

#include <errno.h>

struct held_block {
    held_block *next;
    region bytes;
    audit_release how;
    haft_site_id freed;
};

enum {
    READ,
    KEPT,
    WRITTEN,
    INDEX_COUNT
};

haft_lock pending_lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
static region_index indexes[INDEX_COUNT];
static held_block *held_to_the_end; /* for operations that MPI may not be done with */
static _Atomic int64_t active_count, held_bytes;

static audit_release_hook hold_if_pending;

static region_index *index_of(const pending_buffer *buffer)
{
    return &indexes[buffer_is_written(buffer->access) ? WRITTEN
                    : buffer->access == BUFFER_KEPT   ? KEPT
                                                      : READ];
}

buffer_use pending_use_of(const pending_buffer *buffer)
{
    const pending_operation *operation = buffer->operation;
    /* Of a partitioned operation's memory, say what its partitions are for. */
    const buffer_access access = operation->partitioned && operation->count > 1
                                     ? operation->buffers[1].access
                                     : buffer->access;
    return (buffer_use){buffer->entry.bytes, access, operation->started, operation->prepared};
}

bool pending_any(void)
{
    return haft_peek(&active_count) > 0;
}

static void set_active(pending_buffer *buffer, bool active)
{
    if (buffer->active == active)
        return;
    buffer->active = active;
    if (active)
        index_add(index_of(buffer), &buffer->entry);
    else
        index_remove(index_of(buffer), &buffer->entry);
    filter_count(&buffer->entry.bytes, active ? 1 : -1);
    const int64_t count = haft_peek(&active_count) + (active ? 1 : -1);
    haft_poke(&active_count, count);
    if (count == active)
        haft_poke(&audit_heap_release_hook, active ? hold_if_pending : NULL);
}

/* ---- Stack frames ---- */

static bool is_overwritten(const pending_buffer *buffer)
{
    return buffer->mark.place && stack_mark_is_overwritten(buffer->mark);
}

/* Without @p caller, only the marks are looked at. */
void pending_report_frames_gone(pending_operation *operation, const haft_caller *caller,
                                haft_site_id site)
{
    bool reported = false;
    for (uint32_t i = 0; i < operation->count; i++) {
        pending_buffer *buffer = &operation->buffers[i];
        const uintptr_t start = (uintptr_t)buffer->entry.bytes.start;
        if (!buffer->active || buffer->freed ||
            !(is_overwritten(buffer) || (operation->partitioned && reported) ||
              (caller && stack_frame_is_gone(start, operation->stack_pointer, caller))))
            continue;
        const buffer_use use = pending_use_of(buffer);
        if (!reported)
            report_frame_gone(&use, site);
        reported = buffer->freed = true;
        buffer->checksum = 0;
    }
}

HAFT_THREAD_LOCAL uintptr_t pending_deepest_receive = UINTPTR_MAX;

typedef struct noticing_call {
    const haft_caller *caller;
    haft_site_id site;
} noticing_call;

static bool report_if_frame_gone(index_entry *entry, void *argument)
{
    const noticing_call *call = argument;
    const pending_buffer *buffer = (pending_buffer *)entry;
    if (buffer->mark.place && !buffer->freed)
        pending_report_frames_gone(buffer->operation, call->caller, call->site);
    return false;
}

void pending_report_receives_below(const haft_caller *caller, haft_site_id site)
{
    const region below = {(int64_t)pending_deepest_receive,
                          (int64_t)(caller->sp - pending_deepest_receive), NULL};
    pending_deepest_receive = caller->sp;
    haft_lock_take(&pending_lock);
    index_find(&indexes[WRITTEN], below, report_if_frame_gone, &(noticing_call){caller, site},
               &(int64_t){BUFFERS_VISIT_LIMIT});
    haft_lock_drop(&pending_lock);
}

/* ---- Overlaps ---- */

/* A pending buffer that shares a byte with @p use, where one of the two is written; or NULL. */
static inline const pending_buffer *find_collision(const buffer_use *use)
{
    if (use->access == BUFFER_KEPT)
        return NULL;
    int64_t budget = BUFFERS_VISIT_LIMIT;
    const index_entry *other = index_find(&indexes[WRITTEN], use->bytes, NULL, NULL, &budget);
    if (!other && buffer_is_written(use->access))
        other = index_find(&indexes[READ], use->bytes, NULL, NULL, &budget);
    if (haft_unlikely(budget <= 0))
        buffers_note_limit(BUFFERS_TOO_INTERLEAVED);
    return (const pending_buffer *)other;
}

static bool excuse_change(index_entry *entry, void *unused)
{
    (void)unused;
    ((pending_buffer *)entry)->checksum = 0;
    return false;
}

/* Returns whether it reported one. */
static inline bool check_overlap(const buffer_use *use)
{
    const pending_buffer *other = find_collision(use);
    if (haft_likely(!other))
        return false;
    /* The place of a dead variable has only been reused. */
    if (is_overwritten(other)) {
        pending_report_frames_gone(other->operation, NULL, use->site);
        return true;
    }
    const buffer_use earlier = pending_use_of(other);
    report_overlap(use, &earlier, false);
    /* A send buffer that a receive overwrites is one fault, and not also a changed buffer. */
    if (buffer_is_written(use->access))
        index_find(&indexes[READ], use->bytes, excuse_change, NULL,
                   &(int64_t){BUFFERS_VISIT_LIMIT});
    return true;
}

bool pending_collides(const buffer_set *set)
{
    bool collides = false;
    haft_lock_take(&pending_lock);
    for (uint32_t i = 0; i < set->count; i++)
        collides = collides || find_collision(&set->uses[i]);
    haft_lock_drop(&pending_lock);
    return collides;
}

void pending_report_collision(const buffer_set *set)
{
    haft_lock_take(&pending_lock);
    for (uint32_t i = 0; i < set->count; i++)
        check_overlap(&set->uses[i]);
    haft_lock_drop(&pending_lock);
}

/* ---- The life of an operation ---- */

void buffer_set_release(const buffer_set *set)
{
    for (uint32_t i = 0; i < set->count; i++)
        region_release(set->uses[i].bytes);
    region_release(set->partition);
}

static inline void add_buffer(pending_operation *operation, region bytes, buffer_access access)
{
    pending_buffer *buffer = &operation->buffers[operation->count++];
    buffer->entry.bytes.start = bytes.start;
    buffer->entry.bytes.length = bytes.length;
    buffer->entry.bytes.shape = bytes.shape;
    buffer->operation = operation;
    buffer->access = access;
    buffer->active = false;
    buffer->mark.place = NULL;
}

/* Dropped operations with one buffer are kept for reuse, since malloc and free were a tenth of what
 * a small message costs here. Only MPI calls come this way, so one at a time needs no lock. */
static pending_operation *spares[64];
static size_t spare_count;

static pending_operation *allocate(int64_t count)
{
    if (count + haft_peek(&active_count) > BUFFERS_PENDING_LIMIT) {
        buffers_note_limit(BUFFERS_TOO_MANY);
        return NULL;
    }
    if (count == 1 && !audit_concurrent() && spare_count > 0)
        return spares[--spare_count];
    return haft_backend_get()->allocate(sizeof(pending_operation) +
                                        (size_t)count * sizeof(pending_buffer));
}

pending_operation *pending_new(const buffer_set *set)
{
    pending_operation *operation = allocate(set->count + set->partitions);
    if (!operation) {
        buffer_set_release(set);
        return NULL;
    }
    operation->prepared = HAFT_SITE_UNKNOWN;
    operation->stack_pointer = UINTPTR_MAX;
    operation->held = NULL;
    operation->owner = NULL;
    operation->has_request = operation->persistent = false;
    operation->partitioned = set->partitions > 0;
    operation->count = 0;
    for (uint32_t i = 0; i < set->count; i++)
        add_buffer(operation, set->uses[i].bytes,
                   operation->partitioned ? BUFFER_KEPT : set->uses[i].access);
    for (int64_t i = 0; i < set->partitions; i++)
        add_buffer(operation, region_move(region_share(set->partition), i, set->step),
                   set->uses[0].access);
    region_release(set->partition);
    return operation;
}

void pending_drop(pending_operation *operation)
{
    for (uint32_t i = 0; i < operation->count; i++)
        region_release(operation->buffers[i].entry.bytes);
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers */
    if (operation->count == 1 && !audit_concurrent() && spare_count < HAFT_COUNT_OF(spares))
        spares[spare_count++] = operation;
    else
        haft_backend_get()->release(operation);
}

/* Activates the buffers from @p first to before @p end. */
static void activate(pending_buffer *first, pending_buffer *end)
{
    for (pending_buffer *buffer = first; buffer < end; buffer++)
        buffer->checksum =
            buffer->access == BUFFER_READ ? region_checksum(&buffer->entry.bytes) : 0;

    haft_lock_take(&pending_lock);
    /* All are checked before any is added: a call's own buffers were compared when it was made. */
    bool reported = false;
    for (pending_buffer *buffer = first; buffer < end; buffer++) {
        const buffer_use use = {buffer->entry.bytes, buffer->access, buffer->operation->started,
                                buffer->operation->prepared};
        if (!reported || !buffer->operation->partitioned)
            reported |= check_overlap(&use);
    }
    for (pending_buffer *buffer = first; buffer < end; buffer++) {
        buffer->freed = false;
        if (reported)
            buffer->checksum = 0;
        set_active(buffer, true);
    }
    haft_lock_drop(&pending_lock);
}

static bool sends_partitions(const pending_operation *operation)
{
    return operation->partitioned && operation->buffers[1].access == BUFFER_READ;
}

void pending_start(pending_operation *operation, const haft_caller *caller)
{
    if (operation->buffers[0].active)
        return;
    operation->stack_pointer = caller->sp;
    for (uint32_t i = 0; i < (operation->partitioned ? 1 : operation->count); i++) {
        pending_buffer *buffer = &operation->buffers[i];
        const uintptr_t start = (uintptr_t)buffer->entry.bytes.start;
        buffer->mark = stack_mark_of(start, caller);
        if (buffer->mark.place && buffer_is_written(buffer->access))
            pending_deepest_receive = haft_min(pending_deepest_receive, start);
    }
    activate(operation->buffers,
             operation->buffers + (sends_partitions(operation) ? 1 : operation->count));
}

void pending_mark_partitions(pending_operation *operation, int64_t first, int64_t last)
{
    if (!operation->partitioned || first < 0 || first > last || last + 1 >= operation->count)
        return;
    pending_buffer *partitions = operation->buffers + 1;
    haft_lock_take(&pending_lock);
    const bool started = operation->buffers[0].active;
    for (int64_t i = first; i <= last; i++)
        set_active(&partitions[i], false);
    haft_lock_drop(&pending_lock);
    if (started && sends_partitions(operation))
        activate(partitions + first, partitions + last + 1);
}

/* ---- Frees ---- */

/* A receive may offer more room than its block has; the blocks behind it are not its own. */
static bool belongs_to(index_entry *entry, void *block)
{
    const held_block *freed = block;
    return freed->how == AUDIT_RELEASE_UNMAP || region_is_scattered(entry->bytes) ||
           entry->bytes.start >= freed->bytes.start;
}

static index_entry *find_everywhere(region bytes, index_visitor *visit, void *argument)
{
    index_entry *found = NULL;
    for (size_t i = 0; i < INDEX_COUNT && !found; i++)
        found = index_find(&indexes[i], bytes, visit, argument, &(int64_t){INT64_MAX});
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

const pending_buffer *pending_find_changed(const pending_operation *operation)
{
    for (uint32_t i = 0; i < operation->count; i++) {
        const pending_buffer *buffer = &operation->buffers[i];
        if (!buffer->active || !buffer->checksum)
            continue;
        const uint64_t now = region_checksum(&buffer->entry.bytes);
        if (haft_unlikely(now && now != buffer->checksum))
            return buffer;
    }
    return NULL;
}

void pending_end(pending_operation *operation, held_block **unused)
{
    for (uint32_t i = 0; i < operation->count; i++)
        set_active(&operation->buffers[i], false);
    while (haft_unlikely(operation->held)) {
        held_block *block = operation->held;
        operation->held = block->next;
        hand_on(block, unused ? unused : &held_to_the_end);
    }
}

held_block *pending_end_all(void)
{
    haft_lock_take(&pending_lock);
    for (size_t i = 0; i < INDEX_COUNT; i++)
        while (indexes[i].root)
            pending_end(((pending_buffer *)indexes[i].root)->operation, NULL);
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
        audit_heap_release((void *)block.bytes.start, (size_t)block.bytes.length, block.how,
                           block.freed);
        blocks = block.next;
    }
}

typedef struct free_report {
    held_block block;
    const char *how;
    haft_site_id allocated;
} free_report;

static bool report_user(index_entry *entry, void *argument)
{
    free_report *report = argument;
    pending_buffer *buffer = (pending_buffer *)entry;
    pending_operation *operation = buffer->operation;
    if (!belongs_to(entry, &report->block))
        return false;
    buffer->checksum = 0;
    if (buffer->freed || (operation->partitioned && buffer != operation->buffers))
        return false;
    buffer->freed = true;
    const buffer_use use = pending_use_of(buffer);
    report_freed(&use, report->how, report->block.freed, report->allocated);
    return false;
}

void pending_check_free_mem(const audit_block *block)
{
    free_report report = {
        {.bytes = {(int64_t)block->start, (int64_t)block->bytes, NULL}, .freed = block->freed},
        "freed",
        block->allocated};
    haft_lock_take(&pending_lock);
    find_everywhere(report.block.bytes, report_user, &report);
    haft_lock_drop(&pending_lock);
}

/* Reports the free, and returns whether it is put off. */
HAFT_RARE static bool hold(held_block block, const void *return_address)
{
    static const char *const names[] = {[AUDIT_RELEASE_FREE] = "freed",
                                        [AUDIT_RELEASE_REALLOC] = "reallocated",
                                        [AUDIT_RELEASE_UNMAP] = "unmapped"};
    audit_block traced = {0};
    audit_heap_find((void *)block.bytes.start, &traced);
    block.freed = audit_heap_site(return_address);
    /* Safe in this free: what greenlet frees between two stacks is no buffer of MPI's. */
    if (audit_python_is_present())
        block.freed = audit_python_site(block.freed, HAFT_STACK_LIMIT);
    held_block *unused = NULL, *held = NULL;
    if (held_bytes < BUFFERS_HELD_LIMIT)
        held = haft_raw_alloc(sizeof *held);
    else
        buffers_note_limit(BUFFERS_TOO_MUCH_HELD);

    haft_lock_take(&pending_lock);
    find_everywhere(block.bytes, report_user,
                    &(free_report){block, names[block.how], traced.allocated});
    pending_buffer *user = user_of(&block);
    const bool put_off = held && user; /* another thread may have completed it */
    if (put_off) {
        *held = block;
        held_bytes += block.bytes.length;
        hand_on(held, &unused);
    }
    /* Otherwise the memory will be reused, which must not look like an overlap. */
    for (; user && !put_off; user = user_of(&block))
        set_active(user, false);
    haft_lock_drop(&pending_lock);
    if (!put_off)
        haft_raw_free(held);
    return put_off;
}

static bool hold_if_pending(void *start, size_t bytes, audit_release how,
                            const void *return_address)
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
