/* Sites: where a call came from, with its stack. Each is stored once and named by a small number,
 * so that a block's record stays short. Sites hold copies, and outlive the code they name. */
#ifndef HAFT_FINDING_SITE_SITE_H
#define HAFT_FINDING_SITE_SITE_H

#include "finding/site/intern.h"
#include "finding/site/stack.h"

/* Numbered from 1 without gaps. */
typedef uint32_t haft_site_id;

/* What is left when memory or HAFT_SITE_LIMIT has run out: it has no file and no frames. */
#define HAFT_SITE_UNKNOWN ((haft_site_id)0)
#define HAFT_SITE_LIMIT HAFT_ENTRY_LIMIT

/* A call into haft, before it is stored. */
typedef struct haft_call {
    const char *file;
    const char *function;
    int32_t line;
    const void *return_address; /* stacks start here, which leaves haft's own frames out */
} haft_call;

/* For an `_at` function, whose parameters have these names. */
#define HAFT_THIS_CALL (&(const haft_call){file, function, line, __builtin_return_address(0)})

/* The site of @p call, with HAFT_STACK_DEPTH frames of the present stack. Fast paths use
 * haft_site_here, which need not get past haft's own frames. */
haft_site_id haft_site_of(const haft_call *call);

#define HAFT_SITE_CACHE_PLACES 256

/* One thread's memory of its recent calls, by the addresses of their strings. */
typedef struct haft_site_cache {
    struct haft_site_cache_entry {
        const char *file;
        const char *function;
        int32_t line;
        haft_site_id id;
        /* 0 if the strings are not constant. Then their text must be compared, since another
         * library, or another language's string, may have taken their place. */
        uint64_t key;
    } entries[2 * HAFT_SITE_CACHE_PLACES]; /* the second half: what each place held before */
} haft_site_cache;

haft_site_id haft_site_cache_refresh(struct haft_site_cache_entry *entry, const char *file,
                                     int32_t line, const char *function);

/* Combines the file and the line, and is never 0. An entry's key is 0 unless its strings are
 * constant, so one comparison checks both that and the line. */
static inline uint64_t haft_site_cache_key(const char *file, int32_t line)
{
    return (uint64_t)(uintptr_t)file + (uint32_t)line + 1;
}

static inline struct haft_site_cache_entry *haft_site_cache_place(haft_site_cache *cache,
                                                                  const char *file, int32_t line)
{
    struct haft_site_cache_entry *entry = &cache->entries[(uint8_t)haft_site_cache_key(file, line)];
    __asm__("" : "+r"(entry)); /* gcc would work the address out twice */
    return entry;
}

/* Finds a call whose strings can never change, if it was made recently. */
static inline bool haft_site_is_cached(haft_site_cache *cache, const char *file, int32_t line,
                                       const char *function, haft_site_id *id)
{
    const struct haft_site_cache_entry *const entry = haft_site_cache_place(cache, file, line);
    *id = entry->id;
    return haft_likely(entry->key == haft_site_cache_key(file, line)) &&
           haft_likely(entry->file == file) && haft_likely(entry->function == function);
}

/* The site of any call, without a stack. */
static inline haft_site_id haft_site_cached(haft_site_cache *cache, const char *file, int32_t line,
                                            const char *function)
{
    haft_site_id id;
    if (haft_likely(haft_site_is_cached(cache, file, line, function, &id)))
        return id;
    return haft_site_cache_refresh(haft_site_cache_place(cache, file, line), file, line, function);
}

/* The site with the file, line and function of @p place, which may be HAFT_SITE_UNKNOWN, and with
 * @p stack. HAFT_SITE_UNKNOWN if it cannot be stored. */
haft_site_id haft_site_from_stack(haft_site_id place, haft_stack stack);

/* The same, but the frames of @p outer follow those of @p stack, as far as there is room. */
haft_site_id haft_site_called_by(haft_site_id outer, haft_stack stack);

HAFT_INLINE uintptr_t haft_site_tag(haft_site_id place, uint32_t depth)
{
    return (uintptr_t)place << 9 | depth << 2 | 1;
}

/* The two halves of haft_site_here. haft_site_here_cached makes no function call, and returns
 * HAFT_SITE_UNKNOWN for a stack that is not in the thread's cache. */
HAFT_INLINE haft_site_id haft_site_here_cached(haft_caller caller, haft_site_id place,
                                               uint32_t depth)
{
    return (haft_site_id)haft_stack_cached(caller, haft_site_tag(place, depth));
}

haft_site_id haft_site_here_slowly(const void *return_address, uintptr_t sp, uintptr_t fp,
                                   haft_site_id place, uint32_t depth);

/* The site @p place with @p depth frames, 1 to HAFT_STACK_LIMIT, of the stack of @p caller. */
HAFT_INLINE haft_site_id haft_site_here(haft_caller caller, haft_site_id place, uint32_t depth)
{
    const haft_site_id id = haft_site_here_cached(caller, place, depth);
    return haft_likely(id)
               ? id
               : haft_site_here_slowly(caller.return_address, caller.sp, caller.fp, place, depth);
}

/* The site with its frames, for a finding. Those take 24 bytes each for good, and the first call
 * for a site takes a lock of HAFT_RANK_INTERN. Never NULL: without memory, it has no frames. */
const haft_site *haft_site_get(haft_site_id id);

/* These two keep nothing and take no lock, so they suit code that looks at many sites. The first
 * gives the file, function and line, with no frames. The second writes into @p frames. */
const haft_site *haft_site_place(haft_site_id id);
haft_stack haft_site_stack(haft_site_id id, const haft_return_point *frames[HAFT_STACK_LIMIT]);

static inline haft_frame haft_frame_of(const haft_return_point *point)
{
    const haft_module *const module = point->module;
    return (haft_frame){module->path, module->build_id, (uintptr_t)point->address - module->bias};
}

/* A site with this line and no file has, for its function, the label that a pool gave a block. */
#define HAFT_LABEL_LINE (-1)

/* A frame of a script has its file for a module, its line for an offset, and this mark and its
 * function's name for a build id. */
#define HAFT_SCRIPT_MARK "script:"

/* The name of the function, or NULL if @p build_id is that of machine code. */
static inline const char *haft_script_function(const char *build_id)
{
    const size_t length = sizeof HAFT_SCRIPT_MARK - 1;
    return strncmp(build_id, HAFT_SCRIPT_MARK, length) == 0 ? build_id + length : NULL;
}

#endif
