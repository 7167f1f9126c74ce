/* Thread records: handing them out, and taking them back when a thread ends. */
#include "base/thread.h"

#include "base/lock.h"
#include "base/pages.h"

HAFT_THREAD_LOCAL haft_thread *haft_this_thread;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_LEAF);
static _Atomic(haft_thread *) newest;
static _Atomic(const haft_part *) known_parts[HAFT_PART_COUNT];
static pthread_key_t exit_key;
static bool have_exit_key;

/* The records of ended threads form a skew heap. A new thread gets the one with the lowest number,
 * which keeps the tables' caches close together, in logarithmic time. */
static haft_thread *idle;

static haft_thread *merge_heaps(haft_thread *one, haft_thread *other)
{
    haft_thread *top, **link = &top;
    while (one && other) {
        haft_thread *const lower = one->number < other->number ? one : other;
        one = lower == one ? other : one;
        other = lower->idle_below[1];
        lower->idle_below[1] = lower->idle_below[0];
        *link = lower;
        link = &lower->idle_below[0];
    }
    *link = one ? one : other;
    return top;
}

static void end_thread(void *record)
{
    haft_thread *const thread = record;
    for (int id = HAFT_PART_COUNT - 1; id >= 0; id--) {
        void *const part = atomic_load(&thread->parts[id]);
        if (part && known_parts[id]->thread_ended)
            known_parts[id]->thread_ended(thread, part);
    }
    if (thread == haft_this_thread)
        haft_this_thread = NULL;
    haft_lock_take(&lock);
    atomic_store(&thread->running, false);
    thread->idle_below[0] = thread->idle_below[1] = NULL;
    idle = merge_heaps(idle, thread);
    haft_lock_drop(&lock);
}

static haft_thread *take_record(void)
{
    haft_thread *const reused = idle;
    if (reused) {
        idle = merge_heaps(reused->idle_below[0], reused->idle_below[1]);
        return reused;
    }

    haft_thread *const thread = haft_pages_keep(sizeof *thread);
    if (!thread)
        return NULL;
    thread->older = newest;
    thread->number = thread->older ? thread->older->number + 1 : 0;
    atomic_store(&newest, thread);
    return thread;
}

haft_thread *haft_thread_start(void)
{
    haft_lock_take(&lock);
    if (!have_exit_key)
        have_exit_key = pthread_key_create(&exit_key, end_thread) == 0;
    haft_thread *const thread = have_exit_key ? take_record() : NULL;
    if (thread) {
        atomic_store(&thread->running, true);
        pthread_setspecific(exit_key, thread);
        haft_this_thread = thread;
    }
    haft_lock_drop(&lock);
    return thread;
}

void haft_thread_end(void)
{
    if (!haft_this_thread)
        return;
    pthread_setspecific(exit_key, NULL);
    end_thread(haft_this_thread);
}

void *haft_thread_add_part(haft_thread *thread, const haft_part *part)
{
    void *const storage = part->size ? haft_pages_keep(part->size) : thread;
    atomic_store(&known_parts[part->id], part);
    atomic_store(&thread->parts[part->id], storage);
    return storage;
}

haft_thread *haft_threads(void)
{
    return atomic_load(&newest);
}

bool haft_threads_others_run(void)
{
    for (const haft_thread *thread = newest; thread; thread = thread->older)
        if (thread != haft_this_thread && atomic_load(&thread->running))
            return true;
    return false;
}

void haft_threads_end_others(void)
{
    for (haft_thread *thread = newest; thread; thread = thread->older)
        if (thread != haft_this_thread && atomic_load(&thread->running))
            end_thread(thread);
}

/* A plugin that holds a static copy of haft may be unloaded while its threads go on. */
__attribute__((destructor(101))) static void forget_threads(void)
{
    haft_lock_take(&lock);
    if (have_exit_key)
        pthread_key_delete(exit_key);
    have_exit_key = false;
    haft_lock_drop(&lock);
}
