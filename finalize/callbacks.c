/* Registers and runs the callbacks of finalize. One stack of callbacks for each priority. A run
 * takes them off one at a time and calls each with no lock held, so a callback may register,
 * cancel or even run others. */
#include "finalize/callbacks.h"

#include "base/hash.h"
#include "base/lock.h"

#include <utlist.h>

typedef struct pair_key {
    haft_finalize_callback *callback;
    void *argument;
} pair_key;

typedef struct haft_callback_pair {
    pair_key key;
    struct haft_registration *registrations; /* at least one */
    UT_hash_handle hh;
} pair;

typedef struct haft_registration {
    pair *called;
    int priority;
    struct haft_registration *prev, *next;                 /* in its stack */
    struct haft_registration *prev_of_pair, *next_of_pair; /* among its pair's */
} registration;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_FINALIZE);
static haft_callbacks of_process;

static bool is_priority(int priority)
{
    return priority >= HAFT_PRIORITY_LOWEST && priority <= HAFT_PRIORITY_HIGHEST;
}

static pair *find_pair(const haft_callbacks *set, pair_key key)
{
    pair *found;
    HASH_FIND(hh, set->pairs, &key, sizeof key, found);
    return found;
}

static pair *find_or_add_pair(haft_callbacks *set, pair_key key)
{
    pair *found = find_pair(set, key);
    if (found || !(found = haft_raw_alloc(sizeof *found)))
        return found;
    found->key = key;
    HASH_ADD(hh, set->pairs, key, sizeof key, found);
    if (found->hh.tbl)
        return found;
    haft_raw_free(found);
    return NULL;
}

static void remove_registration(haft_callbacks *set, registration *removed)
{
    pair *const called = removed->called;
    DL_DELETE(set->stacks[removed->priority], removed);
    DL_DELETE2(called->registrations, removed, prev_of_pair, next_of_pair);
    haft_raw_free(removed);
    if (!called->registrations) {
        HASH_DEL(set->pairs, called);
        haft_raw_free(called);
    }
}

haft_status haft_callbacks_add(haft_callbacks *set, haft_finalize_callback *callback,
                               void *argument, int priority)
{
    if (!callback || !is_priority(priority))
        return HAFT_ERR_ARGUMENT;
    haft_lock_take(&lock);
    registration *const added = haft_raw_alloc(sizeof *added);
    pair *const called = added ? find_or_add_pair(set, (pair_key){callback, argument}) : NULL;
    if (called) {
        *added = (registration){.called = called, .priority = priority};
        DL_PREPEND(set->stacks[priority], added);
        DL_PREPEND2(called->registrations, added, prev_of_pair, next_of_pair);
    } else {
        haft_raw_free(added);
    }
    haft_lock_drop(&lock);
    return called ? HAFT_OK : HAFT_ERR_NO_MEMORY;
}

/* Its callback is NULL if none waits. */
static pair_key pop_highest(haft_callbacks *set, int lowest, int highest)
{
    haft_lock_take(&lock);
    while (highest > lowest && !set->stacks[highest])
        highest--;
    pair_key next = {0};
    if (set->stacks[highest]) {
        next = set->stacks[highest]->called->key;
        remove_registration(set, set->stacks[highest]);
    }
    haft_lock_drop(&lock);
    return next;
}

haft_status haft_callbacks_run(haft_callbacks *set, int lowest, int highest)
{
    if (!is_priority(lowest) || !is_priority(highest) || lowest > highest)
        return HAFT_ERR_ARGUMENT;
    haft_status status = HAFT_OK;
    for (pair_key next; (next = pop_highest(set, lowest, highest)).callback;)
        if (next.callback(next.argument) != 0)
            status = HAFT_ERR_CALLBACK;
    return status;
}

haft_status haft_at_finalize(haft_finalize_callback *callback, void *argument, int priority)
{
    return haft_callbacks_add(&of_process, callback, argument, priority);
}

haft_status haft_cancel_finalize(haft_finalize_callback *callback, void *argument)
{
    haft_status status = HAFT_ERR_NOT_FOUND;
    haft_lock_take(&lock);
    for (const pair *called; (called = find_pair(&of_process, (pair_key){callback, argument}));) {
        remove_registration(&of_process, called->registrations);
        status = HAFT_OK;
    }
    haft_lock_drop(&lock);
    return status;
}

haft_status haft_run_finalize_callbacks(int lowest, int highest)
{
    return haft_callbacks_run(&of_process, lowest, highest);
}
