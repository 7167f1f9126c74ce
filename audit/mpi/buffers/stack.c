/* Two stack pointers can be compared only if they are on one stack. The earlier one may be another
 * thread's, and either may be a fiber's, whose stack can even be an array on the thread's own. */
#include "audit/mpi/buffers/stack.h"

#include "base/backend.h"
#include "finding/site/loader.h"
#include "finding/site/stack.h"
#include "valgrind/annotate.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>

static bool is_in_libc(const haft_return_point *frame)
{
    haft_loaded module;
    return haft_loader_find(frame->address, &module) && strstr(module.name, "/libc.so");
}

/* A thread begins with two frames of the C library, and a fiber with at most one. The main thread
 * has _start outside those. */
static bool begins_a_thread(haft_stack stack)
{
    uint32_t of_libc = 0;
    for (uint32_t i = 1; i <= haft_min(stack.count, 3); i++)
        of_libc += is_in_libc(stack.frames[stack.count - i]);
    return of_libc >= 2 && stack.count < HAFT_STACK_LIMIT;
}

/* Adds 1 to its answer, since the cache of stacks takes 0 for a miss. */
static uintptr_t describe_base(haft_stack stack, const haft_return_point *direct, const void *none)
{
    (void)direct, (void)none;
    return 1 + begins_a_thread(stack);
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

bool stack_is_unwound_from(uintptr_t then, const haft_caller *now)
{
    static const haft_stack_query query = {.depth = HAFT_STACK_LIMIT, .describe = describe_base};
    if (!is_in_threads_range(then) || !is_in_threads_range(now->sp) ||
        haft_stack_resolve(now, (uintptr_t)&query, &query) == 1)
        return false;
    /* The main thread's range is only what it may grow to, and other mappings can lie in that.
     * This call does nothing, but fails if there is a gap. */
    const uintptr_t page = then & ~(getauxval(AT_PAGESZ) - 1);
    return msync((void *)page, now->sp - page, MS_ASYNC) == 0;
}

#define NO_PLACE 1 /* 0 is not cached */

typedef struct mark_search {
    const haft_caller *caller;
    uintptr_t address;
} mark_search;

/* The mark's place. The cache does not tell where it read, so this unwinds once more. */
static uintptr_t describe_mark(haft_stack stack, const haft_return_point *direct,
                               const void *context)
{
    (void)direct;
    const mark_search *sought = context;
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
        if (check->value != (uintptr_t)stack.frames[frame]->address)
            continue;
        frame++;
        if ((uintptr_t)check->place > sought->address)
            place = (uintptr_t)check->place;
    }
    haft_raw_free(room);
    return place;
}

/* @p address is also the cache's tag, and so must be even. */
static uintptr_t place_above(uintptr_t address, const haft_caller *now)
{
    return haft_stack_cached(*now, address)
               ?: haft_stack_resolve(now, address,
                                     &(haft_stack_query){HAFT_STACK_LIMIT, NULL, describe_mark,
                                                         &(mark_search){now, address}});
}

stack_mark stack_find_mark(uintptr_t address, const haft_caller *now)
{
    if (!is_in_threads_range(address) || !is_in_threads_range(now->sp))
        return (stack_mark){0};
    /* The elements of a long array share a few answers, so that they do not fill the cache. */
    const uintptr_t coarse = 1024;
    uintptr_t place = address - now->sp > coarse ? place_above(address & ~(coarse - 1), now) : 0;
    if (place != NO_PLACE && place <= address)
        place = place_above(address & ~(sizeof address - 1), now);
    const uintptr_t *word = (const uintptr_t *)place;
    return place == NO_PLACE ? (stack_mark){0} : (stack_mark){word, *word};
}

bool stack_mark_is_overwritten(stack_mark mark)
{
    if (!mark.place || !is_in_threads_range((uintptr_t)mark.place))
        return false;
    /* Memcheck knows that the word may be dead, and would blame this read. */
    haft_tool_allow((void *)mark.place, sizeof *mark.place);
    return *mark.place != mark.value;
}
