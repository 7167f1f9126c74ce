/* The system call is never made under a lock of haft's: UCX and Open MPI patch the C library's
 * munmap, and take locks of their own there. A range is therefore taken out of the accounts before
 * it is unmapped, and put in after it is mapped. */
#include "audit/heap/mappings.h"

#include "audit/fault/stacks.h"
#include "audit/heap/heap.h"
#include "audit/heap/next.h"
#include "audit/heap/refusals.h"
#include "audit/heap/shared.h"
#include "audit/heap/start.h"
#include "audit/hook/hook.h"
#include "audit/memory/space.h"
#include "base/pages.h"
#include "base/section.h"
#include "finding/record/vitals.h"
#include "trmem/large.h"
#include "trmem/large_quarantine.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* madvise's, from Linux 5.18 and 6.13 */
    DONTNEED_LOCKED = 24,
    GUARD_INSTALL = 102,
};

/* Tells the traced heap of a range that the program has protected, or with none of a new mapping.
 */
static void tell_heap(const void *protected, size_t length)
{
    const int saved_errno = errno;
    if (!audit_heap_enter())
        return;
    haft_thread *const section = haft_section_enter();
    if (protected)
        haft_large_keep_out(protected, length);
    else
        haft_large_make_way(HAFT_SITE_UNKNOWN);
    haft_section_leave(section);
    audit_heap_leave();
    errno = saved_errno;
}

static size_t whole_pages(const void *start, size_t length)
{
    const size_t page = haft_page_size();
    return (uintptr_t)start % page || length > PTRDIFF_MAX ? 0 : haft_round_up(length, page);
}

/* The space for a mapping at @p start, which need not be listed. */
static audit_space *space_at(const void *start)
{
    return haft_peek(&haft_own_resident()->counted_shared) &&
                   audit_space_bytes_from(&audit_shared_memory, start)
               ? &audit_shared_memory
               : &audit_host_memory;
}

/* Where a new mapping counts, or NULL. */
static audit_space *space_for(size_t length, int protection, int flags, int fd, off_t offset)
{
    if (!(flags & MAP_SHARED))
        return flags & MAP_ANONYMOUS ? &audit_host_memory : NULL;
    return flags & MAP_ANONYMOUS ||
                   (protection & PROT_WRITE && audit_shared_claim(fd, offset, length))
               ? &audit_shared_memory
               : NULL;
}

/* One range may cover mappings of both spaces. */
static void remove_range(const void *start, size_t length)
{
    audit_space_remove(&audit_host_memory, start, whole_pages(start, length));
    if (haft_peek(&haft_own_resident()->counted_shared))
        audit_space_remove(&audit_shared_memory, start, whole_pages(start, length));
}

AUDIT_STAND_IN(mmap);
void *stand_in_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    /* An allocator or a sanitizer may map memory as it starts, and must not be called back. */
    if (audit_heap.mode == AUDIT_HEAP_UNSTARTED || !audit_next.mmap)
        return (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
    /* What an allocator maps is counted as it hands it out. It holds its own locks here. */
    const bool counts =
        audit_heap_is_traced() && !audit_is_other_allocator(__builtin_return_address(0));
    if (counts && flags & MAP_FIXED) {
        remove_range(address, length);
        tell_heap(address, length);
    } else if (counts) {
        tell_heap(NULL, 0);
    }
    void *const result = audit_next.mmap(address, length, protection, flags, fd, offset);
    if (result != MAP_FAILED && audit_heap_note_mapping)
        audit_heap_note_mapping(result, length, protection, flags);
    const size_t size = counts && result != MAP_FAILED ? whole_pages(result, length) : 0;
    audit_space *const space = size ? space_for(size, protection, flags, fd, offset) : NULL;
    if (space)
        audit_space_add(space, result, size, HAFT_CALLER);
    /* Programs try for huge pages, or for a vast range to use later, and do without. */
    if (result == MAP_FAILED && errno == ENOMEM && counts)
        audit_refusal_note(length,
                           !(protection & PROT_WRITE) || flags & (MAP_HUGETLB | MAP_NORESERVE),
                           HAFT_CALLER);
    else if (haft_unlikely(audit_refused_ns) && size > AUDIT_MEASURED_SIZE) /* not a pool's arena */
        audit_refusal_follow(size);
    return result;
}

AUDIT_STAND_IN(mmap64) __attribute__((alias("stand_in_mmap")));

int audit_unmap(void *start, size_t length)
{
    if (!audit_next.munmap)
        return (int)syscall(SYS_munmap, start, length);
    remove_range(start, length);
    return audit_next.munmap(start, length);
}

AUDIT_STAND_IN(munmap);
int stand_in_munmap(void *start, size_t length)
{
    audit_stack_memory_goes(start, length);
    audit_release_hook *const hook = atomic_load(&audit_heap_release_hook);
    if (hook && !audit_heap_self.busy && !haft_lock_any_held() &&
        hook(start, length, AUDIT_RELEASE_UNMAP, __builtin_return_address(0)))
        return 0;
    return audit_unmap(start, length);
}

AUDIT_STAND_IN(mremap);
void *stand_in_mremap(void *start, size_t length, size_t new_length, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *const target = flags & MREMAP_FIXED ? va_arg(rest, void *) : NULL;
    va_end(rest);
    if (!audit_next.mremap)
        return (void *)syscall(SYS_mremap, start, length, new_length, flags, target);
    audit_space *const space = space_at(start);
    if (!audit_space_bytes_from(space, start) || !audit_heap_enter())
        return audit_next.mremap(start, length, new_length, flags, target);
    const size_t touched = audit_space_forget(space, start, whole_pages(start, length));
    void *const result = audit_next.mremap(start, length, new_length, flags, target);
    const int saved_errno = errno;
    const void *const now = result == MAP_FAILED ? start : result;
    const size_t size = whole_pages(now, result == MAP_FAILED ? length : new_length);
    audit_space_insert(space, now, size, haft_min(touched, size), audit_site_of(HAFT_CALLER));
    audit_heap_leave();
    if (result == MAP_FAILED && saved_errno == ENOMEM && flags & MREMAP_MAYMOVE)
        audit_refusal_note(new_length, false, HAFT_CALLER);
    errno = saved_errno;
    return result;
}

AUDIT_STAND_IN(mprotect);
int stand_in_mprotect(void *start, size_t length, int protection)
{
    if (!(protection & PROT_WRITE) && start)
        tell_heap(start, length);
    const int result = audit_next.mprotect ? audit_next.mprotect(start, length, protection)
                                           : (int)syscall(SYS_mprotect, start, length, protection);
    if (audit_heap_note_mapping)
        audit_heap_note_mapping(start, length, protection, MAP_ANONYMOUS);
    return result;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
AUDIT_EXPORT int pkey_mprotect(void *start, size_t length, int protection, int key)
{
    if (start)
        tell_heap(start, length);
    return key == -1 ? mprotect(start, length, protection)
                     : (int)syscall(SYS_pkey_mprotect, start, length, protection, key);
}

static _Atomic pid_t withholding_process;

/* libibverbs keeps the pages that it has registered from a child. */
AUDIT_STAND_IN(madvise);
int stand_in_madvise(void *start, size_t length, int advice)
{
    if ((advice == MADV_DONTFORK || advice == GUARD_INSTALL) && start)
        tell_heap(start, length);
    if (advice == MADV_DONTFORK && !audit_heap_self.busy && !haft_lock_any_held())
        atomic_compare_exchange_strong(&withholding_process, &(pid_t){0}, getpid());
    /* After MADV_FREE pages stay resident, and shared ones also after MADV_DONTNEED. */
    const bool purges = advice == MADV_DONTNEED || advice == DONTNEED_LOCKED;
    if ((purges || advice == MADV_REMOVE) && audit_heap_is_traced() &&
        !audit_is_other_allocator(__builtin_return_address(0)))
        audit_space_purge(purges ? &audit_host_memory : &audit_shared_memory, start,
                          whole_pages(start, length));
    return audit_next.madvise ? audit_next.madvise(start, length, advice)
                              : (int)syscall(SYS_madvise, start, length, advice);
}

bool audit_parent_withheld_pages(void)
{
    return withholding_process && withholding_process != getpid();
}

/* Or each child would count as its own what the parent has touched since the latest look. */
static void look_before_fork(void)
{
    const int saved_errno = errno;
    if (!audit_heap_enter())
        return;
    audit_spaces_look(false);
    audit_heap_leave();
    errno = saved_errno;
}

static void watch_forks(void)
{
    static bool watches;
    audit_heap_start();
    if (!watches && audit_heap_is_traced())
        watches = audit_next.__register_atfork(look_before_fork, NULL, NULL, NULL) == 0;
}
AUDIT_WATCH_LIBRARIES(watch_forks);

static _Atomic intptr_t taken_with_sbrk; /* UCX tests its hooks with some, and gives it back */

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__sbrk(intptr_t increment); /* the C library's other name for it */

AUDIT_STAND_IN(sbrk);
void *stand_in_sbrk(intptr_t increment)
{
    taken_with_sbrk += increment;
    return __sbrk(increment);
}

bool audit_program_moved_the_break(void)
{
    return taken_with_sbrk > 0;
}
