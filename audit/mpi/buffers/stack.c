/* Whether a buffer lay in a stack frame that is gone.
 *
 * Two stack pointers can be compared only if they are on one stack. The earlier one may be another
 * thread's, and either may be a fiber's, whose stack can even be an array on the thread's own. So
 * everything here first makes sure that it is on the stack that the thread began with. */
#include "audit/mpi/buffers/pending.h"

#include "audit/hook/elf.h"
#include "finding/site/stack.h"
#include "valgrind/annotate.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The second frame of a thread's stack belongs to the code that started it: libc, or before glibc
 * 2.34 libpthread. The second frame of a fiber's is already the program's. */
static bool begins_a_thread(haft_stack stack)
{
    if (stack.count < 2 || stack.count >= HAFT_STACK_LIMIT)
        return false;
    const audit_elf module = audit_elf_at(stack.frames[stack.count - 2]->address - 1);
    return !audit_elf_is_auditor(&module) && (audit_elf_find(&module, "__libc_start_main") ||
                                              audit_elf_find(&module, "pthread_create"));
}

static bool is_in_threads_range(uintptr_t address)
{
    static HAFT_THREAD_LOCAL void *lowest;
    static HAFT_THREAD_LOCAL size_t size;
    static HAFT_THREAD_LOCAL bool asked;
    if (haft_unlikely(!asked)) {
        pthread_attr_t attributes;
        asked = true;
        if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
            pthread_attr_getstack(&attributes, &lowest, &size);
            pthread_attr_destroy(&attributes);
        }
    }
    return address - (uintptr_t)lowest < size;
}

bool stack_frame_is_gone(uintptr_t address, uintptr_t then, const haft_caller *now)
{
    /* Only on a thread's own stack is there a canary. */
    if (address < then || address >= now->sp || !is_in_threads_range(then) ||
        !stack_find_canary(now->sp, now).place)
        return false;
    /* The main thread's range is only what it may grow to, and other mappings can lie in that.
     * This call does nothing, but fails if there is a gap. libc's msync is a cancellation point. */
    const uintptr_t page = then & ~(getauxval(AT_PAGESZ) - 1);
    return syscall(SYS_msync, page, now->sp - page, MS_ASYNC) == 0;
}

#define NO_PLACE 1 /* 0 is not cached */

typedef struct canary_search {
    const haft_caller *caller;
    uintptr_t address;
} canary_search;

/* The canary's place. The cache does not tell where it read, so this unwinds once more. */
static uintptr_t describe_canary(haft_stack stack, const haft_return_point *direct,
                                 const void *context)
{
    (void)direct;
    const canary_search *sought = context;
    struct {
        haft_unwinder unwinder;
        haft_stack_check checks[HAFT_STACK_CHECK_LIMIT];
    } *room = begins_a_thread(stack) ? haft_raw_alloc(sizeof *room) : NULL;
    if (!room)
        return NO_PLACE;
    room->unwinder.fp = sought->caller->fp;
    haft_stack_check *end = room->checks;
    stack = haft_unwind(&room->unwinder, sought->caller,
                        &(haft_stack_query){.depth = HAFT_STACK_LIMIT}, &end);
    uintptr_t place = NO_PLACE;
    uint32_t frame = 1;
    for (const haft_stack_check *check = room->checks;
         end && check < end && frame < stack.count && place == NO_PLACE; check++) {
        if (haft_without_signature(check->value) != (uintptr_t)stack.frames[frame]->address)
            continue;
        /* It is the top of the frame that counts: aarch64 saves the address below the variables. */
        const haft_unwind_place saved = stack.frames[frame++ - 1]->rule.return_address;
        if ((uintptr_t)check->place - (saved.base == HAFT_UNWIND_CFA ? saved.offset : 0) >
            sought->address)
            place = (uintptr_t)check->place;
    }
    haft_raw_free(room);
    return place;
}

/* @p address is also the cache's tag, and so must be even. */
static uintptr_t place_above(uintptr_t address, const haft_caller *now)
{
    const haft_stack_query query = {.depth = HAFT_STACK_LIMIT,
                                    .describe = describe_canary,
                                    .context = &(canary_search){now, address}};
    return haft_stack_cached(*now, address) ?: haft_stack_resolve(now, address, &query);
}

stack_canary stack_find_canary(uintptr_t address, const haft_caller *now)
{
    if (!is_in_threads_range(address) || !is_in_threads_range(now->sp))
        return (stack_canary){0};
    /* The elements of a long array share a few answers, so that they do not fill the cache. */
    const uintptr_t coarse = 1024;
    uintptr_t place = address - now->sp > coarse ? place_above(address & ~(coarse - 1), now) : 0;
    if (place != NO_PLACE && place <= address)
        place = place_above(address & ~(sizeof address - 1), now);
    const uintptr_t *word = (const uintptr_t *)place;
    return place == NO_PLACE ? (stack_canary){0} : (stack_canary){word, *word};
}

bool stack_canary_is_overwritten(stack_canary canary)
{
    if (!canary.place || !is_in_threads_range((uintptr_t)canary.place))
        return false;
    /* Memcheck knows that the word may be dead, and would blame this read. */
    haft_tool_allow((void *)canary.place, sizeof *canary.place);
    return *canary.place != canary.value;
}
