/* The life of an operation, and the check of each new buffer against those that are pending. */
#include "audit/mpi/buffers/pending.h"

haft_lock pending_lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
region_index pending_indexes[BUFFER_WRITTEN + 1];
static _Atomic int64_t active_count;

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

void pending_set_active(pending_buffer *buffer, bool active)
{
    if (buffer->active == active)
        return;
    if (haft_unlikely(buffer->watched))
        accesses_stop(buffer, true);
    buffer->active = active;
    region_index *index = &pending_indexes[haft_min(buffer->access, BUFFER_WRITTEN)];
    if (active)
        index_add(index, &buffer->entry);
    else
        index_remove(index, &buffer->entry);
    filter_count(&buffer->entry.bytes, active ? 1 : -1);
    AUDIT_ADJUST(&active_count, active ? 1 : -1);
    if (haft_peek(&active_count) == active)
        haft_poke(&audit_heap_release_hook, active ? pending_hold_if_used : NULL);
}

/* ---- Overlaps ---- */

/* A pending buffer that shares a byte with @p use, where one of the two is written; or NULL. */
static inline pending_buffer *find_collision(const buffer_use *use)
{
    if (use->access == BUFFER_KEPT)
        return NULL;
    int64_t budget = BUFFERS_VISIT_LIMIT;
    index_entry *other =
        index_find(&pending_indexes[BUFFER_WRITTEN], use->bytes, NULL, NULL, &budget);
    if (!other && buffer_is_written(use->access))
        other = index_find(&pending_indexes[BUFFER_READ], use->bytes, NULL, NULL, &budget);
    if (haft_unlikely(budget <= 0))
        audit_note_gap(AUDIT_GAP_TOO_INTERLEAVED);
    return (pending_buffer *)other;
}

static bool excuse_change(index_entry *entry, void *unused)
{
    (void)unused;
    pending_excuse((pending_buffer *)entry);
    return false;
}

/* Returns whether it reported one. */
static inline bool check_overlap(const buffer_use *use)
{
    pending_buffer *other = find_collision(use);
    if (haft_likely(!other))
        return false;
    /* If the other buffer's function has returned, this one only reuses its place on the stack. */
    if (stack_canary_is_overwritten(other->canary)) {
        pending_report_frames_gone(other->operation, NULL, use->site);
        return true;
    }
    report_overlap(*use, pending_use_of(other), false);
    if (buffer_is_written(other->access))
        pending_excuse(other);
    /* A send buffer that a receive overwrites is one fault, and not also a changed buffer. */
    if (buffer_is_written(use->access))
        index_find(&pending_indexes[BUFFER_READ], use->bytes, excuse_change, NULL,
                   &(int64_t){BUFFERS_VISIT_LIMIT});
    return true;
}

bool pending_collides(const buffer_set *set, bool report)
{
    bool collides = false;
    haft_lock_take(&pending_lock);
    for (uint32_t i = 0; i < set->count; i++)
        collides |= report ? check_overlap(&set->uses[i]) : find_collision(&set->uses[i]) != NULL;
    haft_lock_drop(&pending_lock);
    return collides;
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
    buffer->watched = NULL;
    buffer->canary.place = NULL;
}

/* Dropped operations with one buffer are kept for reuse, since malloc and free were a tenth of what
 * a small message costs here. Only MPI calls come this way, so one at a time needs no lock. */
static pending_operation *spares[64];
static size_t spare_count;

static pending_operation *allocate(int64_t count)
{
    if (count + haft_peek(&active_count) > BUFFERS_PENDING_LIMIT)
        return NULL;
    if (count == 1 && !audit_concurrent() && spare_count > 0)
        return spares[--spare_count];
    return haft_backend_get()->allocate(sizeof(pending_operation) +
                                        (size_t)count * sizeof(pending_buffer));
}

pending_operation *pending_new(const buffer_set *set)
{
    pending_operation *operation = allocate(set->count + set->partitions);
    if (!operation) {
        audit_note_gap(AUDIT_GAP_TOO_MANY_PENDING);
        buffer_set_release(set);
        return NULL;
    }
    operation->prepared = HAFT_SITE_UNKNOWN;
    operation->stack_pointer = UINTPTR_MAX;
    operation->held = NULL;
    operation->owner = NULL;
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
        pending_set_active(buffer, true);
        if (!reported && buffer->access != BUFFER_KEPT)
            accesses_offer(buffer);
    }
    haft_lock_drop(&pending_lock);
}

void pending_start(pending_operation *operation, audit_origin *origin, const haft_caller *caller)
{
    if (operation->buffers[0].active)
        return;
    operation->started = origin->site;
    operation->turns = origin->turns;
    haft_poke(&operation->was_tested, false);
    operation->stack_pointer = caller->sp;
    for (uint32_t i = 0; i < (operation->partitioned ? 1 : operation->count); i++) {
        pending_buffer *buffer = &operation->buffers[i];
        const uintptr_t start = (uintptr_t)buffer->entry.bytes.start;
        buffer->canary =
            start - caller->sp < STACK_REACH ? stack_find_canary(start, caller) : (stack_canary){0};
        if (buffer->canary.place && buffer_is_written(buffer->access))
            pending_deepest_receive = haft_min(pending_deepest_receive, start);
    }
    /* A partition that is sent becomes active only when it is declared ready. */
    const bool waits = operation->partitioned && operation->buffers[1].access == BUFFER_READ;
    activate(operation->buffers, operation->buffers + (waits ? 1 : operation->count));
    /* That the GPU then changes a buffer from there is the same mistake. */
    if (haft_unlikely(haft_peek(&origin->is_unsynchronised))) {
        haft_lock_take(&pending_lock);
        for (uint32_t i = 0; i < operation->count; i++)
            pending_excuse(&operation->buffers[i]);
        haft_lock_drop(&pending_lock);
    }
}

void pending_pass_partitions(pending_operation *operation, int64_t first, int64_t last)
{
    if (!operation->partitioned || first < 0 || first > last || last + 1 >= operation->count)
        return;
    pending_buffer *partitions = operation->buffers + 1;
    haft_lock_take(&pending_lock);
    const bool started = operation->buffers[0].active;
    for (int64_t i = first; i <= last; i++)
        pending_set_active(&partitions[i], false);
    haft_lock_drop(&pending_lock);
    if (started && partitions->access == BUFFER_READ)
        activate(partitions + first, partitions + last + 1);
}

pending_buffer *pending_find_changed(pending_operation *operation)
{
    for (uint32_t i = 0; i < operation->count; i++) {
        pending_buffer *buffer = &operation->buffers[i];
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
        pending_set_active(&operation->buffers[i], false);
    if (haft_unlikely(operation->held))
        pending_hand_on_blocks(operation, unused);
    if (!operation->owner)
        return;
    index_remove(operation->owner, &operation->among_owned);
    operation->owner = NULL;
    if (!operation->has_request)
        pending_drop(operation);
}

void pending_only_keep(pending_operation *operation)
{
    haft_lock_take(&pending_lock);
    operation->has_request = false;
    for (uint32_t i = 0; i < operation->count; i++) {
        pending_buffer *buffer = &operation->buffers[i];
        pending_set_active(buffer, false);
        buffer->access = BUFFER_KEPT;
        buffer->checksum = 0;
        buffer->freed = true;
        pending_set_active(buffer, true);
    }
    haft_lock_drop(&pending_lock);
}

/* ---- Stack frames that are gone ---- */

void pending_report_frames_gone(pending_operation *operation, const haft_caller *caller,
                                haft_site_id site)
{
    bool reported = false;
    for (uint32_t i = 0; i < operation->count; i++) {
        pending_buffer *buffer = &operation->buffers[i];
        const uintptr_t start = (uintptr_t)buffer->entry.bytes.start;
        if (!buffer->active || buffer->freed ||
            !(stack_canary_is_overwritten(buffer->canary) || (operation->partitioned && reported) ||
              (caller && stack_frame_is_gone(start, operation->stack_pointer, caller))))
            continue;
        if (!reported)
            report_frame_gone(pending_use_of(buffer), site);
        reported = buffer->freed = true;
        pending_excuse(buffer);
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
    if (buffer->canary.place && !buffer->freed)
        pending_report_frames_gone(buffer->operation, call->caller, call->site);
    return false;
}

void pending_report_lost_receives(const audit_call *call)
{
    const haft_caller *caller = &call->caller;
    const audit_origin *origin = pending_any() ? audit_origin_here(call) : NULL;
    if (!origin)
        return;
    const region below = {(int64_t)pending_deepest_receive,
                          (int64_t)(caller->sp - pending_deepest_receive), NULL};
    pending_deepest_receive = caller->sp;
    haft_lock_take(&pending_lock);
    index_find(&pending_indexes[BUFFER_WRITTEN], below, report_if_frame_gone,
               &(noticing_call){caller, origin->site}, &(int64_t){BUFFERS_VISIT_LIMIT});
    haft_lock_drop(&pending_lock);
}
