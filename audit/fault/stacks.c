/* Stands in for pthread_create, thrd_create and sigaltstack. Stacks are cut from mappings that
 * double in size, so that ten thousand threads add only fourteen to the process's limited number.
 */
#include "audit/fault/stacks.h"

#include "audit/fault/masks.h"
#include "audit/hook/hook.h"
#include "base/lock.h"
#include "base/pages.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <threads.h>
#include <ucontext.h>

#define STACK_SIZE ((size_t)256 << 10)

typedef struct slot {
    char *stack;
    union {
        struct slot *next_free;
        void *(*routine)(void *); /* until the thread has started */
    };
    void *argument; /* the leak check finds it here, as it would in the C library's own record */
    size_t thread_stack_size;
    stack_t stands_in_for; /* a signal stack of the program's that cannot serve, if it has a size */
    const void *programs; /* the start of the one that it has set, inverted so as to hide no leak */
    audit_pretence pretence; /* of the thread's creator */
    bool is_main, is_in_use;
} slot;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_LEAF);
static slot slots[1 << 15]; /* further threads go without */
static size_t slot_count;
static slot *free_slots;
static pthread_key_t end_key;
static HAFT_THREAD_LOCAL slot *own;

static slot *new_slot(void)
{
    if (slot_count == HAFT_COUNT_OF(slots))
        return NULL;
    slot *const added = &slots[slot_count];
    added->stack = haft_is_power_of_two(slot_count + 1)
                       ? haft_pages_map((slot_count + 1) * STACK_SIZE, 0)
                       : added[-1].stack + STACK_SIZE;
    slot_count += added->stack != NULL;
    return added->stack ? added : NULL;
}

static slot *take_slot(void)
{
    const int saved_errno = errno;
    haft_lock_take(&lock);
    slot *taken = free_slots;
    if (taken)
        free_slots = taken->next_free;
    else
        taken = new_slot();
    haft_lock_drop(&lock);
    errno = saved_errno;
    return taken;
}

static void give_back(slot *ended)
{
    haft_lock_take(&lock);
    *ended = (slot){.stack = ended->stack, .next_free = free_slots};
    free_slots = ended;
    haft_lock_drop(&lock);
}

/* A program that expects no signal can live with such a stack, but not once haft causes some. */
static bool is_too_small(const stack_t *stack)
{
    enum {
        FRAME_SIZE_ENTRY = 51, /* AT_MINSIGSTKSZ, which older headers lack */
        USUAL_FRAME_SIZE = 4096,
        HANDLERS_ROOM = 2048
    };
    return stack->ss_size < (getauxval(FRAME_SIZE_ENTRY) ?: USUAL_FRAME_SIZE) + HANDLERS_ROOM;
}

static __typeof__(sigaltstack) *real_sigaltstack;

static void install(void)
{
    real_sigaltstack(&(stack_t){.ss_sp = own->stack, .ss_size = STACK_SIZE}, NULL);
}

static int change_stack(const stack_t *wanted, stack_t *old)
{
    const stack_t copy = wanted ? *wanted : (stack_t){0}; /* the two may be one */
    if (real_sigaltstack(wanted, old) != 0)
        return -1;
    if (own && old && old->ss_sp == own->stack) {
        const int state = own->stands_in_for.ss_size ? old->ss_flags : SS_DISABLE;
        *old = own->stands_in_for;
        old->ss_flags |= state;
    }
    if (own && wanted && !audit_is_bare_child()) {
        const bool is_disabled = copy.ss_flags & SS_DISABLE;
        own->stands_in_for = !is_disabled && is_too_small(&copy) ? copy : (stack_t){0};
        own->programs = is_disabled ? NULL : (const void *)~(uintptr_t)copy.ss_sp;
        if (is_disabled || own->stands_in_for.ss_size)
            install();
    }
    return 0;
}

/* No tick of haft's may arrive while a stack that is too small is set. */
static int wrap_sigaltstack(const stack_t *wanted, stack_t *old)
{
    const audit_mask mask = audit_mask_swap(UINT64_MAX);
    const int result = change_stack(wanted, old), saved_errno = errno;
    audit_mask_swap(mask);
    errno = saved_errno;
    return result;
}

void audit_stack_memory_goes(const void *start, size_t size)
{
    stack_t now;
    if (!own || ~(uintptr_t)own->programs - (uintptr_t)start >= size ||
        real_sigaltstack(NULL, &now) != 0 || now.ss_sp == own->stack || now.ss_flags & SS_ONSTACK)
        return;
    own->programs = NULL;
    own->stands_in_for = now;
    install();
}

void (*audit_before_thread_end)(void);
void (*audit_after_thread_refused)(size_t stack_size, haft_caller caller);

static void end_thread(void *ended)
{
    stack_t now;
    if (audit_before_thread_end)
        audit_before_thread_end();
    /* A thread that ends within a handler is still on the stack, and then keeps it. */
    if (real_sigaltstack(NULL, &now) != 0 ||
        (now.ss_sp == own->stack &&
         real_sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) != 0))
        return;
    own = NULL;
    give_back(ended);
}

__attribute__((noinline)) static void begin_thread(slot *given)
{
    own = given;
    pthread_setspecific(end_key, given);
    install();
    audit_thread_pretence = given->pretence;
    audit_mask_take_over();
}

/* This ends in a jump, so that no stack shows it. */
static void *run_thread(void *argument)
{
    slot *const given = argument;
    begin_thread(given);
    return given->routine(given->argument);
}

/* Also right for attributes that leave the size to the default. */
static size_t stack_size_for(const pthread_attr_t *attributes)
{
    pthread_attr_t defaults;
    size_t size = 0;
    if (attributes || pthread_attr_init(&defaults) == 0)
        pthread_attr_getstacksize(attributes ?: &defaults, &size);
    return size;
}

static slot *slot_for_thread(const pthread_attr_t *attributes, void *(*routine)(void *),
                             void *argument)
{
    slot *const taken = take_slot();
    if (taken)
        *taken = (slot){.stack = taken->stack,
                        .routine = routine,
                        .argument = argument,
                        .thread_stack_size = stack_size_for(attributes),
                        .pretence = audit_thread_pretence};
    return taken;
}

static __typeof__(pthread_create) *real_pthread_create;

static int wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                               void *(*routine)(void *), void *argument)
{
    slot *const taken = slot_for_thread(attributes, routine, argument);
    const int error = taken ? real_pthread_create(thread, attributes, run_thread, taken)
                            : real_pthread_create(thread, attributes, routine, argument);
    if (error && taken)
        give_back(taken);
    if ((error == EAGAIN || error == ENOMEM) && audit_after_thread_refused)
        audit_after_thread_refused(stack_size_for(attributes), HAFT_CALLER);
    return error;
}

/* Its routine returns an int, which comes back in the same register as a pointer. */
static int (*real_thrd_create)(thrd_t *thread, void *(*routine)(void *), void *argument);

static int wrap_thrd_create(thrd_t *thread, void *(*routine)(void *), void *argument)
{
    slot *const taken = slot_for_thread(NULL, routine, argument);
    if (!taken)
        return real_thrd_create(thread, routine, argument);
    const int result = real_thrd_create(thread, run_thread, taken);
    if (result != thrd_success)
        give_back(taken);
    return result;
}

/* It lies at the bottom of haft's stack, since it is too large for a small one. */
typedef struct visit {
    ucontext_t from, to;
    void (*work)(void *argument);
    void *argument;
} visit;

static void do_visit(void)
{
    const visit *const wanted = (const visit *)own->stack;
    wanted->work(wanted->argument);
}

void audit_on_own_stack(void (*work)(void *argument), void *argument)
{
    if (!own || own->is_in_use ||
        (uintptr_t)__builtin_frame_address(0) - (uintptr_t)own->stack < STACK_SIZE) {
        work(argument);
        return;
    }
    visit *const wanted = (visit *)own->stack;
    own->is_in_use = true;
    wanted->work = work;
    wanted->argument = argument;
    getcontext(&wanted->to);
    wanted->to.uc_stack = (stack_t){.ss_sp = wanted + 1, .ss_size = STACK_SIZE - sizeof *wanted};
    wanted->to.uc_link = &wanted->from;
    makecontext(&wanted->to, do_visit, 0);
    swapcontext(&wanted->from, &wanted->to);
    own->is_in_use = false;
}

audit_stack_extent audit_thread_stack(void)
{
    /* A thread's descriptor lies at the top of its stack, as the program's name does of the main.
     */
    if (!own || !own->is_main)
        return (audit_stack_extent){pthread_self(), own ? own->thread_stack_size : 0, false};
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_STACK, &limit);
    return (audit_stack_extent){getauxval(AT_EXECFN),
                                limit.rlim_cur == RLIM_INFINITY ? 0 : limit.rlim_cur, true};
}

void audit_stacks_start(void)
{
    static const audit_hook hooks[] = {AUDIT_HOOK(sigaltstack), AUDIT_HOOK(pthread_create),
                                       AUDIT_HOOK(thrd_create)};
    stack_t now;
    if (pthread_key_create(&end_key, end_thread) != 0)
        return;
    audit_hook_c_library(hooks, HAFT_COUNT_OF(hooks));
    if (!real_sigaltstack || real_sigaltstack(NULL, &now) != 0 || !(own = take_slot()))
        return;
    own->is_main = true;
    if (now.ss_flags & SS_DISABLE)
        install();
}
