/* Follows a call stack from frame to frame. Each return address is looked up in the unwind
 * tables once, and its rule kept. A frame then costs one look into a cache and one read of the
 * stack. */
#include "finding/site/unwind.h"

#include "finding/site/intern.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PAGE_BITS = 12 /* no page is smaller */
};

const uintptr_t haft_unwind_zero;

/* The key is `unloadable` and the point's address. */
typedef struct stored_point {
    const haft_module *unloadable; /* the point's module, or NULL if that is permanent */
    haft_return_point point;
} stored_point;

#define KEY_SIZE offsetof(stored_point, point.module)

static haft_intern_table points;

HAFT_INLINE const haft_return_point *find_point(const char *address, const haft_module *unloadable)
{
    const void *const key[] = {unloadable, address};
    const stored_point *const found = haft_entry_lookup(&points, key, KEY_SIZE, sizeof *found);
    return found ? &found->point : NULL;
}

static const haft_return_point *ask_the_loader(const char *address)
{
    /* The call is the instruction before the return address, which may be past its function. */
    const haft_module *const module = haft_module_at(address - 1);
    const haft_return_point *const known = module ? find_point(address, module) : NULL;
    if (known || !module)
        return known;
    const stored_point added = {
        module->permanent ? NULL : module,
        {address, module, haft_unwind_rule_at(module->unwind_index, (uintptr_t)address - 1)}};
    const stored_point *const stored = haft_entry_of(&points, &added, KEY_SIZE, sizeof added);
    return stored ? &stored->point : NULL;
}

/* By address, in front of the table. Their modules may have been unloaded. */
typedef _Atomic(const haft_return_point *) recent_point;

HAFT_INLINE recent_point *recent_at(const void *address)
{
    static recent_point recent[1 << 13];
    return &recent[((uintptr_t)address ^ (uintptr_t)address >> 13) % HAFT_COUNT_OF(recent)];
}

__attribute__((noinline)) const haft_return_point *haft_return_point_at(const void *address)
{
    const haft_return_point *const point = find_point(address, NULL) ?: ask_the_loader(address);
    /* Release: pairs with the load in haft_unwind. */
    atomic_store_explicit(recent_at(address), point, memory_order_release);
    return point;
}

/* Tables can be wrong, as where assembly code switches stacks, so the kernel is asked before a page
 * is first read. This call compares the word and wakes nobody. */
HAFT_RARE bool haft_is_readable(uintptr_t place)
{
    const int saved_errno = errno;
    const bool readable =
        syscall(SYS_futex, place, FUTEX_CMP_REQUEUE_PRIVATE, 0, NULL, &haft_unwind_zero, 0) == 0 ||
        errno == EAGAIN;
    errno = saved_errno;
    return readable;
}

typedef struct walk {
    haft_unwinder *unwinder;
    haft_stack_check *next_check;
    uintptr_t sp;
    /* The frame pointer is read only when a rule uses it, since most code keeps other things in
     * that register. 0 for each that is not known. */
    uintptr_t fp, fp_place;
    bool checks_epoch;
} walk;

/* The word at @p place, which becomes a check; 0 if it cannot be read. */
HAFT_INLINE uintptr_t read_word(walk *at, uintptr_t place)
{
    uintptr_t *const pages = at->unwinder->readable_pages;
    const uintptr_t page = place >> PAGE_BITS;
    uintptr_t *const known = &pages[page % HAFT_COUNT_OF(at->unwinder->readable_pages)];
    if (haft_unlikely(!page || place % sizeof place))
        return 0;
    if (haft_unlikely(*known != page)) {
        if (page != at->sp >> PAGE_BITS && !haft_is_readable(place))
            return 0;
        *known = page;
    }
    const haft_stack_check check = {(const uintptr_t *)place, *(const uintptr_t *)place};
    *at->next_check++ = check;
    return check.value;
}

/* The address that @p place stands for; 0 if it is not known. */
HAFT_INLINE uintptr_t locate(walk *at, haft_unwind_place place, uintptr_t cfa)
{
    if (place.base == HAFT_UNWIND_CFA)
        return cfa + place.offset;
    if (place.base == HAFT_UNWIND_SP)
        return at->sp + place.offset;
    if (place.base != HAFT_UNWIND_FP)
        return 0;
    if (at->fp_place)
        at->fp = read_word(at, at->fp_place);
    at->fp_place = 0;
    return at->fp >= at->sp ? at->fp + place.offset : 0;
}

/* Moves to the caller's frame, and returns its return address; NULL where the stack ends. */
HAFT_INLINE const char *step(walk *at, const haft_unwind_rule *rule)
{
    uintptr_t cfa = locate(at, rule->cfa, 0);
    if (haft_unlikely(rule->cfa_is_saved))
        cfa = read_word(at, cfa);
    if (cfa <= at->sp && !(cfa && rule->from_signal))
        return NULL;
    const uintptr_t address = read_word(at, locate(at, rule->return_address, cfa));
    if (rule->fp.base != HAFT_UNWIND_UNCHANGED) {
        at->fp_place = locate(at, rule->fp, cfa);
        at->fp = 0;
    }
    at->sp = cfa;
    /* An interrupted instruction is made to look like a call that was made there. */
    return address ? (const char *)(haft_without_signature(address) + rule->from_signal) : NULL;
}

/* For a frame that is not in the module of the frame before it. Returns @p point if its module is
 * still loaded, and else the one that has its address now, or NULL. */
HAFT_INLINE const haft_return_point *enter_module(walk *at, const haft_return_point *point,
                                                  uintptr_t epoch)
{
    if (!point->module->permanent && !haft_module_holds(point->module, point->address - 1))
        point = haft_return_point_at(point->address);
    if (!point || point->module->permanent)
        return point;
    /* Code that is in no file goes without a word from the loader. */
    if (!epoch || !*point->module->path) {
        *at->next_check++ = (haft_stack_check){&haft_unwind_zero, (uintptr_t)point};
    } else if (!at->checks_epoch) {
        *at->next_check++ = (haft_stack_check){(const uintptr_t *)&haft_loader_epoch, epoch};
        at->checks_epoch = true;
    }
    return point;
}

haft_stack haft_unwind(haft_unwinder *unwinder, const haft_caller *caller,
                       const haft_stack_query *query, haft_stack_check **checks)
{
    walk at = {unwinder, *checks, caller->sp, 0, (uintptr_t)&unwinder->fp, false};
    const uintptr_t epoch = haft_loader_epoch;
    const haft_module *module = NULL;
    uint32_t count = 0, skipped = 0;
    for (const char *address = caller->return_address; address;) {
        const haft_return_point *point =
            atomic_load_explicit(recent_at(address), memory_order_acquire);
        if (haft_unlikely(!point || point->address != address))
            point = haft_return_point_at(address);
        if (haft_unlikely(point && point->module != module)) {
            if (count && query->ends_before && query->ends_before(address))
                break;
            point = enter_module(&at, point, epoch);
        }
        if (haft_unlikely(!point)) {
            at.next_check = NULL;
            break;
        }
        module = point->module;
        if (skipped == count && query->skips && skipped < HAFT_STACK_SKIP_LIMIT &&
            query->skips(point, query->context))
            skipped++;
        unwinder->frames[count++] = point;
        address = count < skipped + query->depth && at.sp ? step(&at, &point->rule) : NULL;
    }
    *checks = at.next_check;
    if (skipped == count)
        return (haft_stack){unwinder->frames, (uint32_t)haft_min(count, query->depth)};
    return (haft_stack){unwinder->frames + skipped, count - skipped};
}
