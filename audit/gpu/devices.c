/* Each device that the process uses has a record in the findings file, and an account of the
 * totals. No check is made at exit: the command takes what the totals hold then for leaks. */
#include "audit/gpu/gpu.h"
#include "audit/start.h"
#include "base/io.h"
#include "base/lock.h"
#include "finding/record/refusal.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

enum {
    DEVICE_LIMIT = 64,
    /* For the frames of the driver's runtime, which lie between haft and the program. */
    RUNTIME_FRAMES = 8,
    /* The driver's figure takes microseconds. It is taken again after this long, or when the
     * process has passed its earlier height by this much. */
    ASKING_NS = 100000000,
    ASKING_BYTES = 1 << 20,
};
_Static_assert(DEVICE_LIMIT + 2 <= HAFT_ACCOUNT_LIMIT, "with the host's, and pinned memory's");

const char *const audit_gpu_kinds[HAFT_DEVICE_KINDS] = HAFT_DEVICE_KIND_NAMES;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
static const audit_gpu_driver *driver;
static audit_device devices[1 + DEVICE_LIMIT]; /* HAFT_NO_DEVICE's comes first */
static atomic_bool started, is_exiting;
static bool no_leak_check;
static bool is_forked;
static HAFT_THREAD_LOCAL int saved_errno;

bool audit_gpu_is_wanted(void)
{
    return (haft_option_value(HAFT_OPTION_GPU) || audit_observes()) &&
           *haft_option_text(HAFT_OPTION_OUT);
}

void audit_gpu_use_driver(const audit_gpu_driver *chosen)
{
    driver = chosen;
}

/* A child cannot use a driver that its parent has started, and may hang if haft asks it. */
static void forget_devices(void)
{
    memset(devices, 0, sizeof devices);
    audit_gpu_blocks.blocks.root = audit_gpu_handles.blocks.root = NULL;
    is_forked = true;
}

/* Needs the lock. */
static void flag_devices(uint32_t flags)
{
    for (size_t index = 0; index < HAFT_COUNT_OF(devices); index++)
        if (devices[index].record)
            devices[index].record->flags |= flags;
}

/* Registered after the handlers of the driver and its runtime, so it runs before them. Under a
 * launcher nobody else tells this process's status. */
static void note_exit(int status, void *unused)
{
    (void)unused;
    is_exiting = true;
    if (!(status & 0xff) || !audit_gpu_enter())
        return;
    haft_lock_take(&lock);
    flag_devices(HAFT_DEVICE_EXIT_FAILED);
    haft_lock_drop(&lock);
    audit_gpu_leave();
}

bool audit_gpu_is_exiting(void)
{
    return is_exiting;
}

bool audit_gpu_enter(void)
{
    static haft_fork_hooks hooks = {.rank = HAFT_RANK_CLIENT, .in_child = forget_devices};
    const int before = errno;
    if (!driver || is_forked || !audit_space_enter())
        return false;
    saved_errno = before;
    if (haft_unlikely(!started)) {
        audit_start_library();
        haft_fork_watch(&hooks);
        started = true;
    }
    return true;
}

void audit_gpu_leave(void)
{
    audit_heap_leave();
    errno = saved_errno;
}

static void open_device(audit_device *device, int32_t number)
{
    static atomic_bool watches_exit;
    haft_device_record first = {.number = number};
    if (!atomic_exchange(&watches_exit, true))
        on_exit(note_exit, NULL);
    if (number != HAFT_NO_DEVICE) {
        first.card = driver->card_of(number);
        first.capacity_bytes = driver->capacity_of(number);
    }
    haft_lock_take(&lock);
    first.flags = no_leak_check || audit_observes() ? HAFT_DEVICE_NO_LEAK_CHECK : 0;
    haft_device_record *const record =
        !device->record && haft_store_header_get(true)
            ? haft_store_append(HAFT_RECORD_DEVICE, &first, sizeof first, NULL)
            : NULL;
    if (record) {
        device->account = haft_totals_open_account(&record->account);
        device->record = record;
    }
    haft_lock_drop(&lock);
}

audit_device *audit_device_of(int32_t number)
{
    static atomic_bool noted;
    audit_device *const device =
        number >= HAFT_NO_DEVICE && number < DEVICE_LIMIT ? &devices[1 + number] : NULL;
    if (device && !device->record && !noted)
        open_device(device, number);
    if (device && device->record)
        return device;
    if (!atomic_exchange(&noted, true))
        haft_store_unchecked(HAFT_GAP_PARTIAL, "the memory of some devices",
                             "there was no room to follow device %d", (int)number);
    return NULL;
}

const audit_device *audit_device_holding(const haft_region *block)
{
    for (size_t index = 0; index < HAFT_COUNT_OF(devices); index++)
        if (devices[index].record && devices[index].account == block->account)
            return &devices[index];
    return NULL;
}

void audit_gpu_give_up_leaks(void)
{
    haft_lock_take(&lock);
    no_leak_check = true;
    flag_devices(HAFT_DEVICE_NO_LEAK_CHECK);
    haft_lock_drop(&lock);
}

uint64_t audit_gpu_time(void)
{
    const haft_store_header *const header = haft_store_header_get(true);
    return header ? haft_max(haft_nanoseconds(CLOCK_REALTIME) - header->started_ns, 1) : 1;
}

uint32_t audit_gpu_saved_site(haft_site_id site)
{
    typedef struct saved_site {
        haft_site_id site;
        uint32_t number;
    } saved_site;
    static haft_intern_table saved;
    const size_t key_size = offsetof(saved_site, number);
    saved_site wanted = {site, UINT32_MAX};
    const saved_site *const found = haft_entry_lookup(&saved, &wanted, key_size, sizeof wanted);
    if (!found && haft_store_site(site, &wanted.number))
        haft_entry_of(&saved, &wanted, key_size, sizeof wanted);
    return found ? found->number : wanted.number;
}

haft_site_id audit_gpu_site(haft_caller caller, haft_site_id place)
{
    const uint32_t depth =
        (uint32_t)haft_min(audit_stack_depth() + RUNTIME_FRAMES, HAFT_STACK_LIMIT);
    return audit_python_is_present() ? audit_python_site_here(caller, place, depth)
                                     : haft_site_here(caller, place, depth);
}

static uint64_t ask_driver(haft_device_record *record)
{
    const uint64_t used = driver->used_on(record->number);
    if (used) {
        record->used_bytes = used;
        record->most_used_bytes = haft_max(record->most_used_bytes, used);
    }
    return used;
}

void audit_device_grew(audit_device *device, uint64_t bytes)
{
    haft_device_record *const record = device->record;
    if (record->refusal.time_ns && !record->refusal.went_on) {
        record->refusal.went_on = true;
        haft_refusal_replace();
    }
    if (record->refusal.time_ns && bytes >= record->refusal.bytes) {
        record->refusal.time_ns = 0;
        haft_refusal_withdraw(
            audit_gpu_kinds[record->number == HAFT_NO_DEVICE ? HAFT_PINNED_MEMORY
                                                             : HAFT_DEVICE_MEMORY]);
    }
    const uint64_t held = haft_max((uint64_t)record->account.live.bytes + record->pool_unused_bytes,
                                   record->most_pool_bytes);
    const uint64_t now = haft_nanoseconds(CLOCK_MONOTONIC_COARSE);
    const uint64_t height = haft_peek(&device->asked_at_bytes);
    if (record->number == HAFT_NO_DEVICE ||
        (now - haft_peek(&device->asked_ns) < ASKING_NS && held < height + ASKING_BYTES))
        return;
    haft_poke(&device->asked_ns, now);
    haft_poke(&device->asked_at_bytes, haft_max(height, held));
    ask_driver(record);
}

static haft_device_kind kind_named(const char *name)
{
    haft_device_kind kind = HAFT_DEVICE_KINDS - 1;
    while (kind > 0 && audit_gpu_kinds[kind] != name)
        kind--;
    return kind;
}

/* The state is saved now, since a program that is refused usually frees much on its way out. */
void audit_device_refused(audit_device *device, haft_device_kind kind, uint64_t bytes,
                          haft_site_id site)
{
    haft_device_record *const record = device->record;
    haft_device_refusal state = {.bytes = bytes,
                                 .live_bytes = (uint64_t)record->account.live.bytes,
                                 .pool_unused_bytes = record->pool_unused_bytes,
                                 .site = audit_gpu_saved_site(site)};
    if (record->number != HAFT_NO_DEVICE) {
        state.used_bytes = ask_driver(record);
        state.pool_unused_bytes += driver->unused_in_own_pool(record->number);
    }
    haft_holder holders[HAFT_DEVICE_HOLDERS];
    state.holder_count =
        (uint16_t)haft_totals_largest(device->account, holders, HAFT_DEVICE_HOLDERS);
    for (uint32_t index = 0; index < state.holder_count; index++)
        state.holders[index] = (struct haft_device_holder){
            (uint64_t)holders[index].live.bytes, audit_gpu_saved_site(holders[index].key.site),
            kind_named(holders[index].key.kind)};
    const uint64_t now = audit_gpu_time();
    haft_lock_take(&lock);
    record->refusal = state;
    __atomic_store_n(&record->refusal.time_ns, now, __ATOMIC_RELEASE); /* for a reader's load */
    haft_lock_drop(&lock);
    haft_refusal_note(bytes, audit_gpu_kinds[kind], site, false);
}
