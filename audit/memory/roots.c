/* Reads the list of mappings, keeps the pages that were used, and takes out what must not be
 * searched. */
#include "audit/memory/roots.h"

#include "audit/hook/names.h"
#include "audit/memory/proc.h"
#include "trmem/large.h"

/* A larger mapping that cannot be read is a reservation, such as a virtual machine makes for its
 * heap. Asking about each page of terabytes would take seconds. */
#define LARGEST_PROTECTED ((uintptr_t)4 << 30)

static void add(const void *start, size_t size, void *argument)
{
    audit_roots *const roots = argument;
    roots->failed |= !haft_regions_make_room(&roots->ranges);
    if (!roots->failed)
        haft_regions_insert(&roots->ranges, (haft_region){.start = (uintptr_t)start,
                                                          .end = (uintptr_t)start + size});
}

static void leave_out(const void *start, size_t size, void *argument)
{
    audit_roots *const roots = argument;
    roots->failed |= !haft_regions_make_room(&roots->ranges);
    if (!roots->failed)
        haft_regions_forget(&roots->ranges, (uintptr_t)start, (uintptr_t)start + size);
}

static void leave_out_block(const haft_block *block, void *roots)
{
    leave_out(block->start, block->size, roots);
}

static void add_used(audit_roots *roots, uintptr_t start, uintptr_t end, bool only_private)
{
    if (start < end)
        haft_pages_each_used((const void *)start, end - start, only_private, add, roots);
}

/* Reading a device's memory can have effects. */
static bool is_device(const char *name)
{
    static const char *const plain[] = {"/dev/zero", "/dev/shm/", "/dev/hugepages/",
                                        "anon_inode:[io_uring]"};
    for (size_t i = 0; i < HAFT_COUNT_OF(plain); i++)
        if (audit_starts_with(name, plain[i]))
            return false;
    return audit_starts_with(name, "/dev/") || audit_starts_with(name, "/sys/") ||
           audit_starts_with(name, "anon_inode:") || audit_starts_with(name, "[v");
}

/* @p own has haft's own mappings, of which there may be thousands, and some huge. */
static void add_mapping(audit_roots *roots, const audit_mapping *each, const haft_regions *own)
{
    const bool readable = each->permissions[0] == 'r', writable = each->permissions[1] == 'w',
               executable = each->permissions[2] == 'x', shared = each->permissions[3] == 's';
    const bool is_code = executable && !writable && each->name[0] == '/';
    if (each->start >= each->end || is_device(each->name) || is_code ||
        (!readable && each->end - each->start > LARGEST_PROTECTED))
        return;
    /* The program may have written a page before it protected it. A file that it could only ever
     * read has no pointers. */
    const bool is_memory =
        audit_starts_with(each->name, "/dev/") || audit_starts_with(each->name, "/memfd:");
    const bool only_private = !writable && !(shared && is_memory);
    uintptr_t at = each->start;
    HAFT_EACH_REGION (part, own, each->start, each->end) {
        add_used(roots, at, part->start, only_private);
        at = part->end;
    }
    add_used(roots, at, each->end, only_private);
}

audit_roots audit_roots_find(const audit_threads *threads, const audit_allocator *allocator)
{
    char *text = audit_proc_read("/proc/thread-self/maps");
    audit_roots own = {0};
    audit_own_mappings_each(add, &own);
    audit_roots roots = {.failed = !text || own.failed};
    audit_mapping main_stack = {0};
    for (audit_mapping each; audit_proc_next_mapping(&text, &each);) {
        if (strcmp(each.name, "[stack]") == 0)
            main_stack = each;
        roots.request_queues += strstr(each.name, "[io_uring]") || strstr(each.name, "/[aio]");
        allocator->narrow(&each);
        add_mapping(&roots, &each, &own.ranges);
    }
    audit_dead_stacks_each(threads, main_stack.start, main_stack.end, leave_out, &roots);
    haft_large_each(leave_out_block, &roots);
    haft_large_each_closed(leave_out_block, &roots);

    audit_registers_each(threads, add, &roots);
    audit_kernel_pointers_each(add, &roots);
    allocator->each_untraced(add, &roots);
    return roots;
}
