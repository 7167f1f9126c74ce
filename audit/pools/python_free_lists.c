/* Recognises objects on Python's free lists by their first words. A mistake only miscounts one
 * sample, since nothing is written. */
#include "audit/pools/python_free_lists.h"

#include "audit/pools/pool.h"

#include <sched.h>

enum {
    RECENT_SAMPLES = 128,
    /* The words of a tuple, list or dict, after the two of the garbage collector. */
    COUNT_WORD = 2,
    TYPE_WORD = 3,
    /* The smallest table of a dict's keys has a free list too. Its second word has the number of
     * entries; from 3.11 on, its logarithm twice and then a mark for keys that are strings. */
    KEYS_SIZE = 120,
    KEYS_SHAPE = 0x010303,
    OLD_KEYS_SIZE = 168,
    OLD_KEYS_SHAPE = 8,
};

static const char *const type_names[] = {"PyTuple_Type", "PyList_Type", "PyDict_Type"};
static uintptr_t types[HAFT_COUNT_OF(type_names)];

static struct {
    const uintptr_t *words;
    size_t size;
} recent[RECENT_SAMPLES];
static uint32_t next_place;
static uint32_t frees_since_sample;

/* Only interpreters with locks of their own can meet here, and those cannot fork. */
static atomic_flag is_busy = ATOMIC_FLAG_INIT;

static void enter(void)
{
    while (atomic_flag_test_and_set(&is_busy))
        sched_yield();
}

void audit_free_lists_start(const audit_definition *symbol)
{
    for (size_t row = 0; row < HAFT_COUNT_OF(types); row++)
        types[row] = (uintptr_t)audit_elf_address_of(&symbol->module, type_names[row]);
}

/* From 3.14 on, a dead object has the address of the next in place of its count of references. */
static bool is_dead(uintptr_t count)
{
    return !count || (count % 16 == 0 && (uint64_t)count >> 32 && !((uint64_t)count >> 47));
}

static bool is_on_free_list(const uintptr_t *words, size_t size)
{
    if (size < (TYPE_WORD + 1) * sizeof *words)
        return false;
    for (size_t row = 0; row < HAFT_COUNT_OF(types); row++)
        if (types[row] && words[TYPE_WORD] == types[row])
            return is_dead(words[COUNT_WORD]);
    return is_dead(words[0]) && ((size == KEYS_SIZE && (words[1] & 0xffffff) == KEYS_SHAPE) ||
                                 (size == OLD_KEYS_SIZE && words[1] == OLD_KEYS_SHAPE));
}

void audit_free_lists_sampled(const void *block, size_t size)
{
    enter();
    next_place = (next_place + 1) % RECENT_SAMPLES;
    recent[next_place].words = block;
    recent[next_place].size = size;
    frees_since_sample = 0;
    atomic_flag_clear(&is_busy);
}

void audit_free_lists_freeing(const void *block)
{
    enter();
    /* A large container takes long to die, so the looks get ever rarer. */
    const bool looks = __builtin_popcount(++frees_since_sample) == 1;
    for (size_t place = 0; place < RECENT_SAMPLES; place++) {
        const uintptr_t *const words = recent[place].words;
        if (words == block) {
            recent[place].words = NULL;
        } else if (looks && words && is_on_free_list(words, recent[place].size)) {
            recent[place].words = NULL;
            audit_pool_forget(words);
        }
    }
    atomic_flag_clear(&is_busy);
}
