/* One stack of callbacks for each priority. A run takes them off one at a time and calls each with
 * no lock held, so a callback may register, cancel or even run others. */
#include "finalize/callbacks.h"

#include "base/backend.h"
#include "base/lock.h"

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_FINALIZE);
static haft_registration *stacks[HAFT_PRIORITY_HIGHEST - HAFT_PRIORITY_LIBRARY + 1];

static haft_registration **stack_of(int priority)
{
    return &stacks[priority - HAFT_PRIORITY_LIBRARY];
}

static bool is_users(int priority)
{
    return priority >= HAFT_PRIORITY_LOWEST && priority <= HAFT_PRIORITY_HIGHEST;
}

static void push(haft_registration *registration, int priority)
{
    haft_lock_take(&lock);
    registration->older = *stack_of(priority);
    *stack_of(priority) = registration;
    haft_lock_drop(&lock);
}

static haft_registration *pop_highest(int lowest, int highest)
{
    haft_lock_take(&lock);
    while (highest > lowest && !*stack_of(highest))
        highest--;
    haft_registration *const next = *stack_of(highest);
    if (next)
        *stack_of(highest) = next->older;
    haft_lock_drop(&lock);
    return next;
}

void haft_callbacks_add_own(haft_registration *registration)
{
    push(registration, HAFT_PRIORITY_LIBRARY);
}

void haft_callbacks_drop_own(void)
{
    *stack_of(HAFT_PRIORITY_LIBRARY) = NULL;
}

haft_status haft_at_finalize(haft_finalize_callback *callback, void *argument, int priority)
{
    if (!callback || !is_users(priority))
        return HAFT_ERR_ARGUMENT;
    haft_registration *const registration = haft_raw_alloc(sizeof *registration);
    if (!registration)
        return HAFT_ERR_NO_MEMORY;
    *registration = (haft_registration){callback, argument, NULL, true};
    push(registration, priority);
    return HAFT_OK;
}

haft_status haft_cancel_finalize(haft_finalize_callback *callback, void *argument)
{
    haft_status status = HAFT_ERR_NOT_FOUND;
    haft_lock_take(&lock);
    for (int priority = HAFT_PRIORITY_LOWEST; priority <= HAFT_PRIORITY_HIGHEST; priority++)
        for (haft_registration **link = stack_of(priority); *link;) {
            haft_registration *const each = *link;
            if (each->callback != callback || each->argument != argument) {
                link = &each->older;
                continue;
            }
            *link = each->older;
            haft_raw_free(each);
            status = HAFT_OK;
        }
    haft_lock_drop(&lock);
    return status;
}

haft_status haft_callbacks_run(int lowest, int highest)
{
    haft_status status = HAFT_OK;
    for (haft_registration *next; (next = pop_highest(lowest, highest));) {
        const haft_registration taken = *next;
        if (taken.allocated)
            haft_raw_free(next);
        if (taken.callback(taken.argument) != 0)
            status = HAFT_ERR_CALLBACK;
    }
    return status;
}

haft_status haft_run_finalize_callbacks(int lowest, int highest)
{
    if (!is_users(lowest) || !is_users(highest) || lowest > highest)
        return HAFT_ERR_ARGUMENT;
    return haft_callbacks_run(lowest, highest);
}
