/* Stands in for the functions that hand a buffer to the kernel. The kernel raises no signal at a
 * guard page: it would transfer less or fail, and the program would go on with wrong data and no
 * finding. So the page is opened for the call, and what the call then reached is reported. */
#include "audit/fault/guards.h"
#include "audit/hook/hook.h"
#include "audit/memory/context.h"
#include "base/options.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum {
    LEAST_PAGE = 4096
};

/* Most buffers lie within one page. Those are looked up only once the kernel has refused them. */
static bool begin(const audit_transfer *it)
{
    return (uintptr_t)it->start % LEAST_PAGE + it->bytes > LEAST_PAGE && audit_guards_open_for(it);
}

/* The body of a wrapper whose @p call returns a number of bytes, or -1. */
#define TRANSFER(call, ...)                                                      \
    const audit_transfer it = {__VA_ARGS__};                                     \
    bool opened = begin(&it);                                                    \
    ssize_t done = call;                                                         \
    if (done < 0 && errno == EFAULT && !opened && audit_guards_open_for(&it)) {  \
        opened = true;                                                           \
        done = call;                                                             \
    }                                                                            \
    if (opened)                                                                  \
        audit_guards_transferred(&it, done < 0 ? 0 : (size_t)done, HAFT_CALLER); \
    return done

static __typeof__(read) *real_read;
static __typeof__(write) *real_write;
static __typeof__(pread) *real_pread, *real_pread64;
static __typeof__(pwrite) *real_pwrite, *real_pwrite64;
static __typeof__(fread) *real_fread;
static __typeof__(fwrite) *real_fwrite;

static ssize_t wrap_read(int file, void *buffer, size_t bytes)
{
    TRANSFER(real_read(file, buffer, bytes), buffer, bytes, true);
}

static ssize_t wrap_write(int file, const void *buffer, size_t bytes)
{
    TRANSFER(real_write(file, buffer, bytes), buffer, bytes, false);
}

static ssize_t wrap_pread(int file, void *buffer, size_t bytes, off_t offset)
{
    TRANSFER(real_pread(file, buffer, bytes, offset), buffer, bytes, true);
}
#define wrap_pread64 wrap_pread

static ssize_t wrap_pwrite(int file, const void *buffer, size_t bytes, off_t offset)
{
    TRANSFER(real_pwrite(file, buffer, bytes, offset), buffer, bytes, false);
}
#define wrap_pwrite64 wrap_pwrite

/* These two copy a small amount themselves, and then fault as any code does. */
static size_t wrap_fread(void *buffer, size_t size, size_t count, FILE *stream)
{
    const audit_transfer it = {buffer, size * count, true};
    const bool opened = begin(&it);
    const size_t done = real_fread(buffer, size, count, stream);
    if (opened)
        audit_guards_transferred(&it, size * done, HAFT_CALLER);
    return done;
}

static size_t wrap_fwrite(const void *buffer, size_t size, size_t count, FILE *stream)
{
    const audit_transfer it = {buffer, size * count, false};
    const bool opened = begin(&it);
    const size_t done = real_fwrite(buffer, size, count, stream);
    if (opened)
        audit_guards_transferred(&it, size * done, HAFT_CALLER);
    return done;
}

__attribute__((constructor)) static void start_transfers(void)
{
    static const audit_hook hooks[] = {
        AUDIT_HOOK(read),   AUDIT_HOOK(write),    AUDIT_HOOK(pread), AUDIT_HOOK(pread64),
        AUDIT_HOOK(pwrite), AUDIT_HOOK(pwrite64), AUDIT_HOOK(fread), AUDIT_HOOK(fwrite)};
    const int saved_errno = errno;
    if (audit_heap.mode == AUDIT_HEAP_EXACT && haft_option_value(HAFT_OPTION_CHECK_ACCESSES))
        audit_hook_c_library(hooks, HAFT_COUNT_OF(hooks));
    errno = saved_errno;
}
