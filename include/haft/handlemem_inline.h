/* The fast paths of handlemem.h, which includes this. Programs use nothing here by name, but are
 * compiled with it: a change to the structs or the protocols below needs a new soname.
 *
 *   table: | view | builtin view | ... | cache of thread 0 | cache of thread 1 | ...
 *   cache: | free room | entry | entry | ... | end mark | ... | outbox | view |
 *                        ^ top; a pop moves it up
 *   slot:  | object | state |        live state: | owning cache | handle |
 *   cell:  | state | pointer |       in its place, where large objects lie apart from their states
 *
 * No path has a locked instruction or a fence. A thread that must look into another's cache
 * pays for both, with a barrier that runs on all threads; handlemem/state.h explains both sides. */
#ifndef HAFT_HANDLEMEM_INLINE_H
#define HAFT_HANDLEMEM_INLINE_H

#include <haft/handlemem.h>

HAFT_BEGIN_DECLS

/** The start of a table. One that cannot be served inline has a view in which nothing matches. */
typedef struct haft_table_view {
    char *states; /**< of slot 0 */
    char *objects;
    size_t stride;
    size_t state_offset; /**< from an object to its state */
    uint64_t generation_step;
    uint32_t slot_mask;
    /** Lookups go by these two. With cells nothing matches in them, so others need no test. */
    uint32_t lookup_mask;
    char *lookup_states;
    bool has_cells;
} haft_table_view;

/** Follows the first view. */
typedef struct haft_builtin_view {
    uint32_t count;
    haft_handle first;
    char *objects;
    size_t stride;
} haft_builtin_view;

/** A free slot, with the state that it last had while live. */
typedef struct haft_cache_entry {
    uint64_t word;
    uint64_t *state;
} haft_cache_entry;

/** All zeros is a cache that is both empty and full. */
typedef struct haft_cache_view {
    uint64_t top;         /**< high half: allocations; low half: where the top entry is */
    uint64_t limit;       /**< an entry whose next state is not below this needs the library */
    uint64_t armed_limit; /**< the same, also where `limit` is always 0; 0 while it is emptied */
    uint64_t owner;       /**< the high half of the states that this thread may free inline */
    uint64_t served;      /**< the same of an owner whose partner it is, while it is armed */
    uint32_t outbox_count;
    uint32_t claiming; /**< 1 during an inline claim */
} haft_cache_view;

#define HAFT_CACHE_SIZE 4096U
#define HAFT_OUTBOX_ENTRIES 128U
#define HAFT_CACHE_POP (UINT64_C(1) << 32 | sizeof(haft_cache_entry))

/** From any table to this thread's cache view in it. */
extern HAFT_API __thread size_t haft_cache_offset __attribute__((tls_model("initial-exec")));

/* haft_cache_offset of the kernel thread that runs now. Compilers keep the address of a thread's
 * variable across calls, but a fiber may return from one on another thread. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__) && \
    !defined(__SANITIZE_THREAD__)
HAFT_INLINE size_t haft_cache_offset_now(void)
{
    return haft_cache_offset; /* gcc reads it through the segment register, with no address */
}
#elif defined(__x86_64__) && defined(__LP64__)
HAFT_INLINE size_t haft_cache_offset_now(void)
{
    size_t place, offset;
    __asm__("mov{q haft_cache_offset@gottpoff(%%rip), %0| %0, haft_cache_offset@gottpoff[rip]}"
            : "=r"(place));
    __asm__ volatile("mov{q %%fs:(%1), %0| %0, fs:[%1]}" : "=r"(offset) : "r"(place));
    return offset;
}
#elif defined(__aarch64__) && defined(__LP64__)
HAFT_INLINE size_t haft_cache_offset_now(void)
{
    size_t place, offset;
    __asm__("adrp %0, :gottprel:haft_cache_offset\n\t"
            "ldr %0, [%0, #:gottprel_lo12:haft_cache_offset]"
            : "=r"(place));
    __asm__ volatile("mrs %0, tpidr_el0\n\tldr %0, [%0, %1]" : "=&r"(offset) : "r"(place));
    return offset;
}
#else
static __attribute__((noinline, unused)) size_t haft_cache_offset_now(void)
{
    __asm__ volatile(""); /* so that no call is answered from an earlier one */
    return haft_cache_offset;
}
#endif

/** Where the inline functions go when they cannot finish. */
HAFT_API void *haft_object_alloc_resume(haft_table *table, haft_handle *handle, const char *file,
                                        int line, const char *function);
HAFT_API haft_status haft_object_free_resume(haft_table *table, haft_handle handle,
                                             const char *file, int line, const char *function);

/** Pure, so that a loop of lookups can keep the view in registers. It ignores @p fresh, which
 *  only keeps the compiler from answering a later call with an earlier one. */
HAFT_API __attribute__((pure)) void *haft_object_get_resume(haft_table *table, haft_handle handle,
                                                            haft_handle fresh);

#ifndef HAFT_STEP_INLINE
#define HAFT_STEP_INLINE(name) /* where haft's own tests pause a thread */
#endif

/* A relaxed atomic load. gcc takes its builtin for a write to all memory, and would load the view
 * again after each; an aligned volatile word is the same instruction. */
HAFT_INLINE uint64_t haft_word_load(const uint64_t *word)
{
#if defined(__clang__) || defined(__SANITIZE_THREAD__) || __SIZEOF_POINTER__ < 8
    return __atomic_load_n(word, __ATOMIC_RELAXED);
#else
    return *(const volatile uint64_t *)word;
#endif
}

HAFT_INLINE const haft_table_view *haft_view_of(const haft_table *table)
{
    return (const haft_table_view *)(const void *)table;
}

HAFT_INLINE haft_cache_view *haft_cache_of(haft_table *table)
{
    return (haft_cache_view *)(void *)((char *)table + haft_cache_offset_now());
}

HAFT_INLINE haft_cache_entry *haft_entry_at(haft_table *table, uint64_t top)
{
    return (haft_cache_entry *)(void *)((char *)table + (uint32_t)top + HAFT_CACHE_SIZE);
}

HAFT_INLINE uint64_t *haft_state_of(const haft_table *table, haft_handle handle)
{
    const haft_table_view *const view = haft_view_of(table);
    return (uint64_t *)(void *)(view->states + (handle & view->slot_mask) * view->stride);
}

HAFT_INLINE size_t haft_slot_offset(const haft_table *table, haft_handle handle)
{
    return (handle & haft_view_of(table)->lookup_mask) * haft_view_of(table)->stride;
}

HAFT_INLINE void *haft_object_in_cell(const uint64_t *state)
{
    return (void *)(uintptr_t)haft_word_load(state + 1);
}

HAFT_INLINE void *haft_object_of(const haft_table *table, haft_handle handle)
{
    char *const object = haft_view_of(table)->objects + haft_slot_offset(table, handle);
    if (!object)
        __builtin_unreachable();
    return object;
}

/* Whether the slot of @p handle holds it now. Compilers will not fold an atomic load into the
 * comparison, and each instruction that waits for a cache miss lets fewer misses overlap. */
HAFT_INLINE bool haft_state_matches(const haft_table *table, haft_handle handle)
{
    const uint64_t *const state =
        (const uint64_t *)(const void *)(haft_view_of(table)->lookup_states +
                                         haft_slot_offset(table, handle));
#if defined(__x86_64__) && defined(__GCC_ASM_FLAG_OUTPUTS__) && !defined(__clang__) && \
    !defined(__SANITIZE_THREAD__)
    bool same;
    __asm__ volatile("cmp{l %1, %2| %2, %1}"
                     : "=@ccz"(same)
                     : "r"(handle), "m"(*(const haft_handle *)(const void *)state));
    return same;
#else
    return (haft_handle)haft_word_load(state) == handle;
#endif
}

/* The pop comes before the look at the limit. So a thread that lowers the limit, to take this
 * cache's slots, either sees the pop or is seen. One comparison finds that, an empty cache, a
 * generation that wraps, and a new peak. */
HAFT_INLINE bool haft_object_try_alloc(haft_table *table, haft_handle *handle, void **object)
{
    const haft_table_view *const view = haft_view_of(table);
    haft_cache_view *const cache = haft_cache_of(table);
    const uint64_t top = haft_word_load(&cache->top);
    /* Relaxed: it continues the release sequence of the last push. */
    __atomic_store_n(&cache->top, top + HAFT_CACHE_POP, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* pairs with the barrier on all threads */
    HAFT_STEP_INLINE("alloc: popped");

    haft_cache_entry *const entry = haft_entry_at(table, top);
    const uint64_t word = haft_word_load(&entry->word) + view->generation_step;
    uint64_t *state;
    if (haft_likely(word < haft_word_load(&cache->limit))) {
        HAFT_STEP_INLINE("alloc: allowed");
        state = entry->state;
        *object = (char *)state - view->state_offset;
    } else if (view->has_cells && word < haft_word_load(&cache->armed_limit)) {
        HAFT_STEP_INLINE("alloc: allowed");
        state = entry->state;
        *object = haft_object_in_cell(state);
    } else {
        return false;
    }
    __atomic_store_n(state, word, __ATOMIC_RELEASE); /* pairs with haft_reference_get */
    *handle = (haft_handle)word;
    return true;
}

/* Claims an object whose state was @p live, as its owner's partner. Nobody else frees it without
 * first disarming this cache, and waiting until the flag is down. */
HAFT_INLINE bool haft_object_try_claim(haft_cache_view *cache, uint64_t *state, uint64_t live)
{
    HAFT_STEP_INLINE("claim: read");
    __atomic_store_n(&cache->claiming, 1, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* pairs with the barrier on all threads */
    const size_t sent = __atomic_load_n(&cache->outbox_count, __ATOMIC_RELAXED);
    /* Release, twice: pairs with the acquire of a thread that waits for the flag. */
    if (haft_unlikely(sent == HAFT_OUTBOX_ENTRIES) ||
        haft_unlikely(!haft_word_load(&cache->armed_limit))) {
        __atomic_store_n(&cache->claiming, 0, __ATOMIC_RELEASE);
        return false;
    }
    HAFT_STEP_INLINE("claim: allowed");
    __atomic_store_n(state, live ^ (UINT64_C(1) << 63 | UINT32_MAX), __ATOMIC_RELAXED);
    ((uint64_t *)(void *)cache - HAFT_OUTBOX_ENTRIES)[sent] = live;
    __atomic_store_n(&cache->outbox_count, (uint32_t)sent + 1, __ATOMIC_RELAXED);
    __atomic_store_n(&cache->claiming, 0, __ATOMIC_RELEASE);
    return true;
}

/* The thread that allocated an object frees it with a plain store. Another may claim it meanwhile
 * by compare-and-swap, so that slot waits until the owner is known not to be freeing it as well.
 * For that, the entry is written before the state is read: it announces the attempt. */
HAFT_INLINE bool haft_object_try_free(haft_table *table, haft_handle handle)
{
    haft_cache_view *const cache = haft_cache_of(table);
    const uint64_t top = haft_word_load(&cache->top);
    if (haft_unlikely(top % HAFT_CACHE_SIZE == 0))
        return false;
    const uint64_t word = cache->owner | handle;
    uint64_t *const state = haft_state_of(table, handle);
    haft_cache_entry *const entry = haft_entry_at(table, top) - 1;
    /* Release, here and below: pairs with the acquires of a thread that looks into this cache. */
    __atomic_store_n(&entry->word, word, __ATOMIC_RELEASE);
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* pairs with the barrier on all threads */
    if (haft_unlikely(haft_word_load(state) != word)) {
        const uint64_t live = cache->served | (haft_handle)word;
        return cache->served && haft_word_load(state) == live &&
               haft_object_try_claim(cache, state, live);
    }
    HAFT_STEP_INLINE("free: checked");
    __atomic_store_n(state, ~word, __ATOMIC_RELAXED);
    entry->state = state;
    __atomic_store_n(&cache->top, top - sizeof *entry, __ATOMIC_RELEASE);
    return true;
}

HAFT_INLINE void *haft_object_alloc_inline(haft_table *table, haft_handle *handle, const char *file,
                                           int line, const char *function)
{
    void *object;
    if (haft_likely(haft_object_try_alloc(table, handle, &object))) {
        if (!object)
            __builtin_unreachable(); /* lets the caller's check for NULL skip this path */
        return object;
    }
    return haft_object_alloc_resume(table, handle, file, line, function);
}

HAFT_INLINE haft_status haft_object_free_inline(haft_table *table, haft_handle handle,
                                                const char *file, int line, const char *function)
{
    if (haft_likely(haft_object_try_free(table, handle)))
        return HAFT_OK;
    return haft_object_free_resume(table, handle, file, line, function);
}

/* Finds the object of a live indirect handle, or of a builtin one. */
HAFT_INLINE bool haft_object_try_get(const haft_table *table, haft_handle handle, void **object)
{
    *object = haft_object_of(table, handle);
    if (haft_likely(haft_state_matches(table, handle)))
        return true;
    const haft_builtin_view *const builtins =
        (const haft_builtin_view *)(const void *)(haft_view_of(table) + 1);
    const uint32_t index = handle - builtins->first;
    if (haft_unlikely(index >= builtins->count))
        return false;
    *object = builtins->objects + index * builtins->stride;
    if (!*object)
        __builtin_unreachable();
    return true;
}

HAFT_INLINE void *haft_object_get(haft_table *table, haft_handle handle)
{
    void *object;
    if (haft_likely(haft_object_try_get(table, handle, &object)))
        return object;
    haft_handle fresh = 0;
    __asm__ volatile("" : "+r"(fresh));
    return haft_object_get_resume(table, handle, fresh);
}

HAFT_INLINE void *haft_object_use_inline(haft_table *table, haft_handle handle, const char *file,
                                         int line, const char *function)
{
    void *object;
    if (haft_likely(haft_object_try_get(table, handle, &object)))
        return object;
    return haft_object_use_at(table, handle, file, line, function);
}

HAFT_END_DECLS

#endif
