/* Without a limit Linux refuses only huge requests, and those all take the slow paths. Under
 * ulimit -v or -d, or with strict overcommit, any request can be the one too many. Then the results
 * of the fast paths are checked too, and some address space is set aside for saving the stack. */
#include "audit/heap/refusals.h"

#include "audit/fault/stacks.h"
#include "audit/heap/next.h"
#include "audit/heap/start.h"
#include "audit/hook/hook.h"
#include "audit/memory/space.h"
#include "base/io.h"
#include "base/pages.h"
#include "finding/record/refusal.h"
#include "trmem/traced.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    SPARE_SIZE = 2 << 20,
    /* A large block that follows a refusal this closely was asked for in its place. */
    REPLACEMENT_NS = 100000000,
};

HAFT_THREAD_LOCAL uint64_t audit_refused_ns;

static _Atomic(void *) spare;

void audit_refusal_note(size_t size, bool is_reservation, haft_caller caller)
{
    const int saved_errno = errno;
    if (!size || !audit_heap_enter())
        return;
    if (!is_reservation) {
        haft_pages_unmap(atomic_exchange(&spare, NULL), SPARE_SIZE);
        audit_refused_ns = haft_nanoseconds(CLOCK_MONOTONIC);
    }
    haft_refusal_note(size, haft_block_kind, audit_site_of(caller), is_reservation);
    /* The file may be new, and the program about to die. */
    haft_tally *const tally = haft_tally_self();
    if (tally)
        haft_tally_flush(tally);
    audit_heap_leave();
    errno = saved_errno;
}

void audit_refusal_follow(size_t granted_size)
{
    const bool is_soon = haft_nanoseconds(CLOCK_MONOTONIC) - audit_refused_ns < REPLACEMENT_NS;
    if (is_soon && granted_size < AUDIT_MEASURED_SIZE)
        return;
    audit_refused_ns = 0;
    if (is_soon && audit_heap_enter()) {
        haft_refusal_replace();
        audit_heap_leave();
    }
}

static void *checked_malloc(size_t size)
{
    return audit_refusal_check(audit_next.malloc(size), size, HAFT_CALLER);
}

static void *checked_calloc(size_t count, size_t size)
{
    return audit_refusal_check(audit_next.calloc(count, size), count * size, HAFT_CALLER);
}

static void *checked_realloc(void *block, size_t size)
{
    return audit_refusal_check(audit_next.realloc(block, size), size, HAFT_CALLER);
}

static int checked_posix_memalign(void **result, size_t alignment, size_t size)
{
    const int error = audit_next.posix_memalign(result, alignment, size);
    if (error == ENOMEM)
        audit_refusal_note(size, false, HAFT_CALLER);
    return error;
}

/* pthread_create has one error for too many threads and for no room, so this tries for the room. */
static void check_thread(size_t stack_size, haft_caller caller)
{
    const int saved_errno = errno;
    const size_t size = stack_size + haft_page_size(); /* with its guard */
    const long tried =
        syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    if (tried == -1)
        audit_refusal_note(stack_size, false, caller);
    else
        syscall(SYS_munmap, tried, size);
    errno = saved_errno;
}

static bool overcommit_is_strict(void)
{
    char mode = '0';
    const int file = haft_open("/proc/sys/vm/overcommit_memory", O_RDONLY);
    haft_read(file, &mode, sizeof mode, 0);
    haft_close(file);
    return mode == '2';
}

static void expect_refusals(void)
{
    if (!audit_heap_is_traced() || audit_next.unsampled.malloc == checked_malloc ||
        (haft_address_space_limit() == UINT64_MAX && !overcommit_is_strict()))
        return;
    spare = haft_pages_map(SPARE_SIZE, 0);
    audit_next.unsampled = (struct audit_unsampled){checked_malloc, checked_calloc, checked_realloc,
                                                    checked_posix_memalign};
}

static int (*real_setrlimit)(int resource, const struct rlimit *limit);
static int (*real_setrlimit64)(int resource, const struct rlimit *limit);

static int wrap_setrlimit(int resource, const struct rlimit *limit)
{
    const int result = real_setrlimit(resource, limit), saved_errno = errno;
    if (resource == RLIMIT_AS || resource == RLIMIT_DATA)
        expect_refusals();
    errno = saved_errno;
    return result;
}
#define wrap_setrlimit64 wrap_setrlimit

static void begin(void)
{
    static const audit_hook hooks[] = {AUDIT_HOOK(setrlimit), AUDIT_HOOK(setrlimit64)};
    static bool begun;
    audit_heap_start();
    if (begun || !audit_heap_is_traced())
        return;
    begun = true;
    audit_after_thread_refused = check_thread;
    expect_refusals();
    audit_hook_by_mark("gnu_get_libc_version", hooks, HAFT_COUNT_OF(hooks));
}
AUDIT_WATCH_LIBRARIES(begin);
