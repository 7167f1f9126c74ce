/* Watches some words of pending buffers for the program's own loads and stores.
 *
 * Watchpoints are few and slow, so operations take turns by site: a site's first ones are watched,
 * then ever fewer, and all in a season (audit/fault/watch.h). An access is reported only when the
 * watch ends. By then it may have proved to be part of another finding, as when a vector copies
 * its elements and then frees them. */
#include "audit/fault/instruction.h"
#include "audit/fault/watch.h"
#include "audit/hook/names.h"
#include "audit/mpi/buffers/pending.h"
#include "base/launcher.h"

#include <time.h>

enum {
    WORDS = 4, /* of one buffer */
    MOST_WATCHED = 12,
    MOST_EXTRA_LEAD = 7,
    FIRST_TURNS = 16, /* of a site's operations; of each e-fold of their number, as many again */
    SURE_TURNS = 2,   /* of those, whatever other sites have had */
    SEND_TURNS = 4,   /* a send's watch adds a line only to the first of its findings */
    LONGEST_GAP = 32, /* operations between two looks at the clock */
    /* Turns out of season, in all: so many at first, and one more at this interval. */
    TURNS_AT_FIRST = 256,
    TURN_NANOSECONDS = 1 << 27,
    MOST_HITS = 32,     /* on one buffer; MPI's own count too */
    VECTOR_REACH = 128, /* parts of a buffer that are this close may share a compiler's vector */
    READ_AHEAD = 256,   /* of a numerical library, past the end of its operand */
};

typedef struct watched_word {
    struct watched_buffer *owner;
    audit_watch_id id;
    const char *start;
    uint64_t value; /* of a send */
    region run;     /* the bytes around it, up to the nearest holes */
    bool is_interleaved;
} watched_word;

/* The handler changes it under the watches' lock, and the rest is done with no watch added. */
typedef struct watched_buffer {
    pending_buffer *buffer; /* NULL if it is free */
    watched_word words[WORDS];
    uint32_t hits;
    haft_site_id read, written;
    void *saved; /* the finding, in case the operation never ends */
} watched_buffer;

/* Under pending_lock. */
static watched_buffer watched[MOST_WATCHED];

/* Each rank draws other numbers, so together they watch more. */
static uint64_t random_number(void)
{
    static uint64_t count;
    count = count ?: (uint64_t)haft_rank() << 40;
    return haft_mix(++count);
}

/* ---- A hit ---- */

static bool is_named(const haft_return_point *frame, const char *const *patterns)
{
    return audit_matches_any(frame->module->path, patterns);
}

/* MPI's threads never pass through the program, and its callbacks have MPI further up. */
static bool is_programs_own(haft_stack stack)
{
    /* These may complete MPI's operations for another user of theirs, or scan all memory. */
    static const char *const others[] = {"libuc[pts].so*", "libfabric.so*", "libpsm*", "libgc.so*",
                                         NULL};
    bool reached_program = false;
    for (uint32_t i = 0; i < stack.count; i++) {
        const haft_return_point *frame = stack.frames[i];
        const audit_caller caller = audit_caller_at(frame, NULL);
        const audit_elf module = audit_elf_at(frame->address - 1);
        if (reached_program ? caller == AUDIT_CALLER_MPI && !audit_elf_is_auditor(&module)
                            : caller != AUDIT_CALLER_PROGRAM || is_named(frame, others))
            return false;
        reached_program = reached_program || audit_is_programs(frame);
    }
    return reached_program;
}

/* Whether a correct program may have made this load. */
static bool is_harmless(const watched_word *word, audit_touch touch, audit_load load,
                        const haft_return_point *frame)
{
    static const char *const numerical[] = {"lib*@(blas|blis|lapack|mkl)*", NULL};
    const uint64_t offset = load.start - (uint64_t)word->run.start;
    const bool starts_inside = offset < (uint64_t)word->run.length;
    const bool is_inside = starts_inside && offset + load.bytes <= (uint64_t)word->run.length;

    if (touch == AUDIT_TOUCH_DOUBTFUL)
        return !(load.begins_string && starts_inside);
    /* A program that tests a request reads its buffer under a condition. */
    if (load.may_be_early && haft_peek(&word->owner->buffer->operation->was_tested))
        return true;
    if (touch == AUDIT_TOUCH_VECTOR && (word->is_interleaved || (load.is_shuffled && !is_inside)))
        return true;
    return touch != AUDIT_TOUCH_STORE && (int64_t)word->start - word->run.start < READ_AHEAD &&
           is_named(frame, numerical);
}

static bool note_hit(const audit_watch *watch, const audit_signal *signal)
{
    const watched_word *word = watch->context;
    watched_buffer *owner = word->owner;
    const stack_canary canary = owner->buffer->canary;
    /* In a frame that is gone, these bytes are another function's. */
    if (++owner->hits > MOST_HITS || owner->written ||
        (canary.place &&
         (!haft_is_readable((uintptr_t)canary.place) || *canary.place != canary.value)))
        return false;
    uint64_t value = 0;
    if (watch->only_stores && (memcpy(&value, watch->start, watch->length), value == word->value))
        return true;

    const haft_return_point *frames[HAFT_STACK_LIMIT];
    audit_registers at = audit_signal_registers(signal);
    at.pc--;
    const haft_stack stack = haft_site_stack(audit_native_site(at, HAFT_STACK_LIMIT), frames);
    if (!is_programs_own(stack))
        return true;
    audit_load load = {0};
    const audit_touch touch =
        watch->only_stores ? AUDIT_TOUCH_STORE : audit_touch_in_detail(signal, watch->start, &load);
    if (is_harmless(word, touch, load, frames[0]) || (touch != AUDIT_TOUCH_STORE && owner->read))
        return true;
    *(touch == AUDIT_TOUCH_STORE ? &owner->written : &owner->read) = audit_watch_site(signal);
    if (!owner->saved && !watch->only_stores)
        owner->saved = save_used(pending_use_of(owner->buffer), owner->read, owner->written);
    return !owner->written;
}

/* ---- The start and end of a watch ---- */

haft_site_id accesses_stop(pending_buffer *buffer, bool report)
{
    watched_buffer *own = buffer->watched;
    if (!own)
        return HAFT_SITE_UNKNOWN;
    for (size_t i = 0; i < WORDS; i++)
        audit_watch_remove(own->words[i].id);
    if (own->saved)
        haft_store_withdraw(own->saved);
    if (report && (own->read || own->written) && !stack_canary_is_overwritten(buffer->canary)) {
        if (buffer_is_written(buffer->access))
            report_used(pending_use_of(buffer), own->read, own->written);
        else
            report_changed(pending_use_of(buffer), own->written, HAFT_SITE_UNKNOWN);
    }
    own->buffer = NULL;
    buffer->watched = NULL;
    return own->written;
}

/* The widest watch on @p byte that stays within the word's run. */
static audit_watch watch_on(int64_t byte, watched_word *word)
{
    int64_t length = sizeof(uint64_t);
    while ((byte & -length) < word->run.start || (byte & -length) + length > region_end(word->run))
        length /= 2;
    word->start = (const char *)(byte & -length);
    return (audit_watch){word->start, (uint8_t)length, .handler = note_hit,
                         .main_byte = (const char *)byte, .context = word};
}

static bool is_watched(const watched_word *word)
{
    for (const watched_word *earlier = word->owner->words; earlier < word; earlier++)
        if (earlier->start == word->start)
            return true;
    return false;
}

/* A watch on the byte that lies @p share of the way through @p bytes. If that has one already, on
 * the next word of its run that has none. Its length is 0 if there is no such word. */
static audit_watch choose_word(region bytes, double share, watched_word *word)
{
    while (bytes.shape) {
        const int64_t count = bytes.shape->count;
        const int64_t part = (int64_t)haft_min((uint64_t)(share * (double)count), count - 1);
        word->is_interleaved |= !bytes.shape->stride || bytes.shape->stride <= VECTOR_REACH;
        share = share * (double)count - (double)part;
        bytes = region_part_at(bytes, part);
    }
    word->run = bytes;
    audit_watch watch = watch_on(bytes.start + (int64_t)(share * (double)(bytes.length - 1)), word);
    for (size_t tries = 0; tries < WORDS && is_watched(word); tries++) {
        const int64_t next = (int64_t)watch.start + watch.length;
        watch = watch_on(next < region_end(bytes) ? next : bytes.start, word);
    }
    return is_watched(word) ? (audit_watch){0} : watch;
}

/* Decides between buffers that want the watchpoints together. At first, ranks of even number favour
 * the newest and the others the oldest, so that two ranks cover eight buffers. */
static uint8_t extra_lead(uint64_t earlier_turns, uint64_t chance)
{
    if (earlier_turns >= FIRST_TURNS)
        return (chance >> 8) % (MOST_EXTRA_LEAD + 1);
    uint8_t lead = haft_rank() % 2 == 1 ? MOST_EXTRA_LEAD + 1 : 0;
    for (const watched_buffer *each = watched; each < watched + MOST_WATCHED && lead; each++)
        lead -= each->buffer != NULL;
    return lead;
}

/* A site's first turn goes to the ends of the buffer, its middle and its second word. Later ones
 * vary. */
static void watch_buffer(pending_buffer *buffer, uint64_t earlier_turns)
{
    static const uint8_t leads[2][WORDS] = {{8, 6, 4, 2}, {48, 36, 20, 16}};
    static size_t oldest;
    watched_buffer *own = watched;
    while (own < watched + MOST_WATCHED && own->buffer)
        own++;
    if (own == watched + MOST_WATCHED) {
        own = &watched[oldest++ % MOST_WATCHED];
        accesses_stop(own->buffer, true);
    }
    *own = (watched_buffer){.buffer = buffer};
    buffer->watched = own;

    const bool is_first = earlier_turns == 0;
    const uint64_t chance = is_first ? 0 : random_number();
    const double anywhere = (double)(uint32_t)(chance >> 32) / UINT32_MAX;
    /* Among many pieces, one further on tells more than the first one's second word. */
    const double fourth = !is_first ? 1 - anywhere : buffer->entry.bytes.shape ? 0.25 : 0;
    const double shares[WORDS] = {0, 1, is_first ? 0.5 : anywhere, fourth};
    const bool is_written = buffer_is_written(buffer->access);
    const uint8_t extra = extra_lead(earlier_turns, chance);
    for (size_t i = 0; i < WORDS; i++) {
        watched_word *word = &own->words[i];
        word->owner = own;
        audit_watch watch = choose_word(buffer->entry.bytes, shares[(i + chance) % WORDS], word);
        if (!watch.length)
            continue;
        watch.only_stores = !is_written;
        watch.lead = leads[is_written][i] + extra;
        if (!is_written) {
            memcpy(&word->value, watch.start, watch.length);
            watch.main_byte = NULL; /* the whole value is compared */
        }
        word->id = audit_watch_add(&watch);
    }
}

/* Keeps a program with many sites from spending its time on their first turns. */
static bool take_turn_out_of_season(void)
{
    static uint64_t began, taken;
    const uint64_t now = haft_nanoseconds(CLOCK_MONOTONIC);
    began = began ?: now;
    /* A turn is dear where MPI copies into the buffer, since each word traps. */
    static uint64_t taken_at_first;
    const bool is_early = taken_at_first < TURNS_AT_FIRST && audit_watch_leads_are_cheap();
    const bool any_left = is_early || taken < (now - began) / TURN_NANOSECONDS;
    *(is_early ? &taken_at_first : &taken) += any_left;
    return any_left;
}

void accesses_consider(pending_buffer *buffer, audit_turns *turns)
{
    const uint64_t earlier = turns->count;
    const bool is_send = !buffer_is_written(buffer->access);
    const bool in_season = !is_send && audit_watch_in_season();
    /* The gaps vary, so that in a loop over neighbours each has its turn. */
    const uint64_t widest = haft_min(earlier / FIRST_TURNS, LONGEST_GAP);
    turns->skipped = in_season || widest == 0 ? 0 : random_number() % (widest + 1);
    turns->count += 1 + turns->skipped;
    const bool is_due = is_send ? earlier < SEND_TURNS
                                : random_number() % (earlier + 1) < FIRST_TURNS * (1 + widest / 2);
    /* A send without a checksum cannot be read. */
    if ((!is_send || buffer->checksum) &&
        (in_season || earlier < SURE_TURNS || (is_due && take_turn_out_of_season())))
        watch_buffer(buffer, earlier);
}
