/* Reads /proc/self/maps, and takes out what must not be searched. */
#include "audit/heap/roots.h"

#include "audit/heap/blocks.h"
#include "audit/heap/mappings.h"
#include "audit/heap/touched.h"
#include "audit/hook/names.h"
#include "base/pages.h"
#include "finding/record/store_format.h"
#include "trmem/large.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MAPPING_LIMIT = 1 << 20,
    RED_ZONE = 128, /* a function may keep this much below its stack pointer */
};

/* glibc's heap for each further arena is aligned to this, and no larger. */
#define ARENA_SIZE ((uintptr_t)64 << 20)

typedef struct mapping {
    uintptr_t start, end;
    char permissions[5];
    const char *name;
    bool follows_guard;
} mapping;

static void add(audit_roots *roots, audit_ranges *ranges, uintptr_t start, uintptr_t end)
{
    haft_range *const last = ranges->count ? &ranges->items[ranges->count - 1] : NULL;
    if (start >= end)
        return;
    if (last && (uintptr_t)last->start + last->size == start)
        last->size += end - start;
    else if (!ranges->items || ranges->count == ranges->capacity)
        roots->failed = true;
    else
        ranges->items[ranges->count++] = (haft_range){(const void *)start, end - start};
}

static void leave_out_pages(void *start, size_t size, void *argument)
{
    audit_roots *const roots = argument;
    add(roots, &roots->left_out, (uintptr_t)start, (uintptr_t)start + size);
}

static void leave_out_block(const haft_block *block, void *roots)
{
    /* From its guard, since qsort leaves a copy of the list in memory that may be searched. */
    leave_out_pages(block->start - 1, block->size + 1, roots);
}

static void count_block(const haft_block *block, void *count)
{
    (void)block;
    ++*(size_t *)count;
}

static void add_untraced(void *block, void *argument)
{
    audit_roots *const roots = argument;
    add(roots, &roots->found, (uintptr_t)block,
        (uintptr_t)block + audit_next.malloc_usable_size(block));
}

static int lower_first(const void *left, const void *right)
{
    const uintptr_t a = (uintptr_t)((const haft_range *)left)->start,
                    b = (uintptr_t)((const haft_range *)right)->start;
    return (a > b) - (a < b);
}

void audit_roots_prepare(audit_roots *roots)
{
    size_t capacity = MAPPING_LIMIT;
    haft_large_each(count_block, &capacity);
    haft_range *const items = haft_pages_map(2 * capacity * sizeof *items, 0);
    *roots = (audit_roots){.failed = !items};
    if (!items)
        return;
    roots->found = (audit_ranges){items, 0, capacity};
    roots->left_out = (audit_ranges){items + capacity, 0, capacity};
    haft_large_each(leave_out_block, roots);
    audit_own_mappings_each(leave_out_pages, roots);
    qsort(roots->left_out.items, roots->left_out.count, sizeof *items, lower_first);
}

/* Ranges must come in rising order. */
static void add_remainder(audit_roots *roots, uintptr_t start, uintptr_t end)
{
    audit_ranges *const holes = &roots->left_out;
    for (; holes->count && (uintptr_t)holes->items->start < end; holes->items++, holes->count--) {
        const uintptr_t hole_end = (uintptr_t)holes->items->start + holes->items->size;
        add(roots, &roots->found, start, (uintptr_t)holes->items->start);
        start = haft_max(start, hole_end);
        if (hole_end > end)
            return;
    }
    add(roots, &roots->found, start, end);
}

static void add_used_page(const void *start, size_t size, void *roots)
{
    add_remainder(roots, (uintptr_t)start, (uintptr_t)start + size);
}

/* Reading a device's memory can have effects. */
static bool may_hold_pointers(const mapping *each)
{
    const char *const name = each->name;
    const bool in_dev = audit_starts_with(name, "/dev/");
    const bool device =
        audit_starts_with(name, "anon_inode:") || audit_starts_with(name, "/sys/") ||
        audit_starts_with(name, "[v") ||
        (in_dev && !audit_starts_with(name, "/dev/zero") && !audit_starts_with(name, "/dev/shm/") &&
         !audit_starts_with(name, "/dev/hugepages/"));
    const bool no_file = !*name || in_dev || audit_starts_with(name, "/memfd:");
    return each->permissions[0] == 'r' && (each->permissions[1] == 'w' || no_file) && !device &&
           !strstr(name, HAFT_STORE_SUFFIX);
}

/* Such a heap starts with its arena, the heap before it, its size, and its writable size. */
static uintptr_t skip_arenas(uintptr_t start, uintptr_t end)
{
    const size_t page = haft_page_size();
    while (start < end && start % ARENA_SIZE == 0 && !audit_touched_bytes_from(start)) {
        const uintptr_t *const words = (const uintptr_t *)start;
        if (!words[0] || !words[2] || words[2] > words[3] || words[3] > ARENA_SIZE ||
            words[3] % page)
            break;
        start += words[3];
    }
    return start;
}

static uintptr_t end_of_executable(void)
{
    haft_loaded executable = {0};
    uintptr_t end = 0;
    haft_loader_find((const void *)getauxval(AT_ENTRY), &executable);
    for (size_t i = 0; i < executable.segment_count; i++)
        end = haft_max(end, executable.bias + executable.segments[i].p_vaddr +
                                executable.segments[i].p_memsz);
    return end;
}

/* Only for a stack that the kernel or the C library made: one of the program's may share its
 * mapping with anything. */
static uintptr_t skip_dead_stack(const mapping *each, const audit_stopped *others, uintptr_t sp)
{
    if (strcmp(each->name, "[stack]") != 0 &&
        (!each->follows_guard || audit_touched_bytes_from(each->start)))
        return each->start;
    uintptr_t lowest = sp - each->start < each->end - each->start ? sp : UINTPTR_MAX;
    for (size_t i = 0; i < others->count; i++)
        if (others->threads[i].sp - each->start < each->end - each->start)
            lowest = haft_min(lowest, others->threads[i].sp - RED_ZONE);
    return haft_max(each->start,
                    lowest != UINTPTR_MAX ? lowest : audit_ended_stack_top(each->start, each->end));
}

/* A block is searched whole, but the program may have made a guard page of a part of it. */
static void open_guard_in_block(const audit_roots *roots, const mapping *each)
{
    const haft_range *hole = roots->left_out.items, *const end = hole + roots->left_out.count;
    for (; hole < end && (uintptr_t)hole->start < each->end; hole++)
        if ((uintptr_t)hole->start + hole->size > each->start)
            mprotect((void *)each->start, each->end - each->start,
                     PROT_READ | (each->permissions[1] == 'w' ? PROT_WRITE : 0) |
                         (each->permissions[2] == 'x' ? PROT_EXEC : 0));
}

/* With sampling, or another allocator, the untraced blocks are among its free memory, so all of
 * that is searched. */
static void add_mapping(audit_roots *roots, const mapping *each, const audit_stopped *others,
                        uintptr_t sp)
{
    if (each->permissions[0] != 'r')
        open_guard_in_block(roots, each);
    if (!may_hold_pointers(each))
        return;
    uintptr_t start = skip_dead_stack(each, others, sp), end = each->end;
    if (audit_all_blocks_known()) {
        if (!*each->name && start == each->start)
            start = skip_arenas(start, end);
        else if (strcmp(each->name, "[heap]") == 0 && !audit_program_moved_the_break())
            end = haft_min(end, end_of_executable()); /* whose data can share the mapping */
    }
    /* A page beyond the end of a file cannot be read. */
    if (each->name[0] == '/' && end > start)
        haft_pages_each_used((const void *)start, end - start, add_used_page, roots);
    else
        add_remainder(roots, start, end);
}

static void parse(const char *line, mapping *each)
{
    const mapping before = *each;
    int name_at = 0;
    char *rest;
    each->start = strtoull(line, &rest, 16);
    each->end = strtoull(rest + 1, &rest, 16);
    sscanf(rest, "%4s %*s %*s %*s %n", each->permissions, &name_at);
    each->name = rest + name_at;
    each->follows_guard = before.end == each->start && before.permissions[0] == '-' && !*each->name;
}

void audit_roots_find(audit_roots *roots, const audit_stopped *others, uintptr_t sp)
{
    /* Not /proc/self, which is empty once the main thread has ended. */
    static char text[4 * PATH_MAX];
    const int maps = open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    mapping each = {0};
    size_t length = 0;
    for (ssize_t more; (more = read(maps, text + length, sizeof text - length)) > 0;) {
        char *line = text, *const end = text + length + more;
        for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));
             line = newline + 1) {
            *newline = '\0';
            parse(line, &each);
            add_mapping(roots, &each, others, sp);
        }
        length = (size_t)(end - line);
        memmove(text, line, length);
    }
    close(maps);
    roots->failed |= length || !each.end;
    add(roots, &roots->found, (uintptr_t)others->threads,
        (uintptr_t)(others->threads + others->count));
    audit_untraced_each(add_untraced, roots);
    /* Often only the kernel points to this; static memory is searched. */
    static stack_t signal_stack;
    sigaltstack(NULL, &signal_stack);
}

/* The frames of exit and its handlers lie where the program's deepest calls once were, and have
 * not overwritten all that those left. The registers of exit's caller are saved next to the address
 * at which exit will be returned to. */
__attribute__((no_sanitize_address)) uintptr_t audit_stack_before_exit(void)
{
    enum {
        SAVED_REGISTERS = 6,
        FARTHEST = 256
    };
    const uintptr_t *const frame = __builtin_frame_address(0);
    const ElfW(Sym) *symbol = NULL;
    Dl_info info;
    if (dladdr1(dlsym(RTLD_NEXT, "exit"), &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol)
        for (size_t i = SAVED_REGISTERS; i < FARTHEST; i++)
            if (frame[i] - (uintptr_t)info.dli_saddr - 1 < symbol->st_size)
                return (uintptr_t)&frame[i - SAVED_REGISTERS];
    return (uintptr_t)frame;
}
