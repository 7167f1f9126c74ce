/* The system call is never made under a lock of haft's: UCX and Open MPI patch the C library's
 * munmap, and take locks of their own there. A range is therefore taken out of the accounts before
 * it is unmapped, and put in after it is mapped. */
#include "audit/heap/mappings.h"

#include "audit/heap/blocks.h"
#include "audit/heap/touched.h"
#include "base/lock.h"
#include "base/pages.h"
#include "finding/record/vitals.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define FIRST_VERSION "GLIBC_2.2.5"
#elif defined(__riscv)
#define FIRST_VERSION "GLIBC_2.27"
#else
#define FIRST_VERSION "GLIBC_2.17"
#endif

/* UCX overwrites the code of the function that dlsym finds, which must be the C library's. These
 * are exported under its version, but not as the default: calls bind to that, and dlsym skips it.
 */
#define STAND_IN(name)                                               \
    __asm__(".symver stand_in_" #name ", " #name "@" FIRST_VERSION); \
    AUDIT_EXPORT __typeof__(name) stand_in_##name

/* haft's own mappings, which may be made under any lock. Any that do not fit here are searched for
 * pointers like the program's, which can only hide a leak. */
static struct {
    _Atomic(char *) start;
    _Atomic size_t size;
} own[1 << 16];
static _Atomic size_t own_count;

static _Atomic intptr_t taken_with_sbrk; /* UCX tests its hooks with some, and gives it back */

static void *list_own(void *start, size_t size)
{
    const size_t at = start == MAP_FAILED ? SIZE_MAX : atomic_fetch_add(&own_count, 1);
    if (at < HAFT_COUNT_OF(own)) {
        own[at].start = start;
        own[at].size = size;
    }
    return start;
}

/* haft gives back whole mappings, or their ends. */
static void forget_own(const void *start, size_t length)
{
    for (size_t at = haft_min(own_count, HAFT_COUNT_OF(own)); at-- > 0;) {
        const size_t size = own[at].size, offset = (uintptr_t)start - (uintptr_t)own[at].start;
        if (offset < size) {
            own[at].size = offset ? offset : size - haft_min(length, size);
            own[at].start = haft_peek(&own[at].start) + (offset ? 0 : length);
            return;
        }
    }
}

/* The linker sends the calls of this copy of haft here. They go past other libraries' hooks. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__typeof__(mmap) __wrap_mmap64;
__typeof__(munmap) __wrap_munmap;
__typeof__(mremap) __wrap_mremap;
void *__sbrk(intptr_t increment); /* the C library's other name for it */

void *__wrap_mmap64(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    void *const result = (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
    return flags & MAP_ANONYMOUS ? list_own(result, length) : result;
}

int __wrap_munmap(void *address, size_t length)
{
    forget_own(address, length);
    return (int)syscall(SYS_munmap, address, length);
}

void *__wrap_mremap(void *address, size_t length, size_t new_length, int flags, ...)
{
    forget_own(address, length);
    void *const result = (void *)syscall(SYS_mremap, address, length, new_length, flags);
    list_own(result == MAP_FAILED ? address : result, result == MAP_FAILED ? length : new_length);
    return result;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

void audit_own_mappings_each(void (*visit)(void *start, size_t size, void *argument),
                             void *argument)
{
    for (size_t at = haft_min(own_count, HAFT_COUNT_OF(own)); at-- > 0;)
        if (own[at].size)
            visit(own[at].start, own[at].size, argument);
}

/* Returns the bytes of it that were in use. */
static size_t count_out(void *start, size_t length)
{
    const int saved_errno = errno;
    const size_t page = haft_page_size();
    if ((uintptr_t)start % page || length > PTRDIFF_MAX || !audit_heap_enter())
        return 0;
    audit_touched_look_for_peak(start, length);
    const size_t touched = audit_touched_remove(start, haft_round_up(length, page));
    audit_heap_leave();
    errno = saved_errno;
    return touched;
}

static void count_in(void *start, size_t length, size_t touched, haft_caller caller)
{
    const int saved_errno = errno;
    /* What an allocator maps is counted as it hands it out. */
    if (audit_is_other_allocator(caller.return_address) || !audit_heap_enter())
        return;
    audit_touched_add(start, haft_round_up(length, haft_page_size()), touched,
                      audit_block_from(caller, length).created);
    audit_heap_leave();
    errno = saved_errno;
}

STAND_IN(mmap);
void *stand_in_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    /* An allocator or a sanitizer may map memory as it starts, and must not be called back. */
    if (audit_heap.mode == AUDIT_HEAP_UNSTARTED || !audit_next.mmap)
        return (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
    if (flags & MAP_FIXED)
        count_out(address, length);
    void *const result = audit_next.mmap(address, length, protection, flags, fd, offset);
    if (result != MAP_FAILED && audit_heap_note_mapping)
        audit_heap_note_mapping(result, length, protection, flags);
    if (result != MAP_FAILED && flags & MAP_ANONYMOUS)
        count_in(result, length, 0, HAFT_CALLER);
    else if (result == MAP_FAILED && errno == ENOMEM)
        haft_store_note_refusal(length);
    return result;
}

STAND_IN(mmap64) __attribute__((alias("stand_in_mmap")));

int audit_unmap(void *start, size_t length)
{
    if (!audit_next.munmap)
        return (int)syscall(SYS_munmap, start, length);
    count_out(start, length);
    return audit_next.munmap(start, length);
}

STAND_IN(munmap);
int stand_in_munmap(void *start, size_t length)
{
    audit_release_hook *const hook = atomic_load(&audit_heap_release_hook);
    if (hook && !audit_heap_self.busy && !haft_lock_any_held() &&
        hook(start, length, AUDIT_RELEASE_UNMAP, __builtin_return_address(0)))
        return 0;
    return audit_unmap(start, length);
}

static size_t counted_bytes(const void *start)
{
    if (!audit_heap_enter())
        return 0;
    audit_touched_freeze();
    const size_t listed = audit_touched_bytes_from((uintptr_t)start);
    audit_touched_thaw();
    audit_heap_leave();
    return listed;
}

STAND_IN(mremap);
void *stand_in_mremap(void *start, size_t length, size_t new_length, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *const target = flags & MREMAP_FIXED ? va_arg(rest, void *) : NULL;
    va_end(rest);
    if (!audit_next.mremap)
        return (void *)syscall(SYS_mremap, start, length, new_length, flags, target);
    const bool counted = counted_bytes(start);
    const size_t touched = counted ? count_out(start, length) : 0;
    void *const result = audit_next.mremap(start, length, new_length, flags, target);
    if (counted && result == MAP_FAILED)
        count_in(start, length, touched, HAFT_CALLER);
    else if (counted)
        count_in(result, new_length, haft_min(touched, new_length), HAFT_CALLER);
    return result;
}

/* UCX keeps unexpected messages in System V segments. Each counts for the process that made it. */
STAND_IN(shmat);
void *stand_in_shmat(int id, const void *address, int flags)
{
    audit_next_find();
    void *const result = audit_next.shmat(id, address, flags);
    struct shmid_ds segment;
    if (result != MAP_FAILED && audit_heap_is_traced() && shmctl(id, IPC_STAT, &segment) == 0 &&
        segment.shm_cpid == getpid())
        count_in(result, segment.shm_segsz, 0, HAFT_CALLER);
    return result;
}

STAND_IN(shmdt);
int stand_in_shmdt(const void *start)
{
    audit_next_find();
    const size_t length = counted_bytes(start);
    if (length)
        count_out((void *)start, length);
    return audit_next.shmdt(start);
}

static atomic_bool block_was_protected;

STAND_IN(mprotect);
int stand_in_mprotect(void *start, size_t length, int protection)
{
    if (!(protection & PROT_WRITE) && !block_was_protected && audit_heap_is_traced() &&
        audit_heap_enter()) {
        if (audit_heap_find(start, &(audit_block){0}))
            block_was_protected = true;
        audit_heap_leave();
    }
    const int result = audit_next.mprotect ? audit_next.mprotect(start, length, protection)
                                           : (int)syscall(SYS_mprotect, start, length, protection);
    if (audit_heap_note_mapping)
        audit_heap_note_mapping(start, length, protection, MAP_ANONYMOUS);
    return result;
}

void audit_unprotect(const void *start, size_t size)
{
    if (!block_was_protected)
        return;
    const size_t page = haft_page_size();
    const uintptr_t first = haft_round_up((uintptr_t)start, page),
                    end = ((uintptr_t)start + size) & ~(page - 1);
    if (first < end)
        syscall(SYS_mprotect, first, end - first, PROT_READ | PROT_WRITE);
}

static _Atomic pid_t withholding_process;

/* libibverbs keeps the pages that it has registered from a child. */
STAND_IN(madvise);
int stand_in_madvise(void *start, size_t length, int advice)
{
    if (advice == MADV_DONTFORK && !audit_heap_self.busy && !haft_lock_any_held())
        atomic_compare_exchange_strong(&withholding_process, &(pid_t){0}, getpid());
    return audit_next.madvise ? audit_next.madvise(start, length, advice)
                              : (int)syscall(SYS_madvise, start, length, advice);
}

bool audit_parent_withheld_pages(void)
{
    return withholding_process && withholding_process != getpid();
}

STAND_IN(sbrk);
void *stand_in_sbrk(intptr_t increment)
{
    taken_with_sbrk += increment;
    return __sbrk(increment);
}

bool audit_program_moved_the_break(void)
{
    return taken_with_sbrk > 0;
}
