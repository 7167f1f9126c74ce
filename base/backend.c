/* Chooses the raw heap, and adapts jemalloc's calls to it. The library refers to jemalloc
 * weakly: linking it would make dlopen of haft fail, since jemalloc needs more static thread-
 * local storage than a running process has left. */
#include "base/backend.h"

#include "base/common.h"
#include "base/options.h"
#include "valgrind/annotate.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#define WEAK __attribute__((weak, visibility("default")))
WEAK void *mallocx(size_t size, int flags);
WEAK void *rallocx(void *block, size_t size, int flags);
WEAK void dallocx(void *block, int flags);

/* mallocx's flags; the low bits are the logarithm of the alignment. */
enum {
    JEMALLOC_ALIGN_16 = 4,
    JEMALLOC_ZERO = 0x40
};

static void *or_enomem(void *block)
{
    if (!block)
        errno = ENOMEM;
    return block;
}

static void *standard_zeroed(size_t size)
{
    return calloc(1, size);
}

static void *standard_aligned(size_t alignment, size_t size)
{
    void *block;
    return or_enomem(posix_memalign(&block, alignment, size) == 0 ? block : NULL);
}

static void *jemalloc_allocate(size_t size)
{
    return or_enomem(mallocx(size, JEMALLOC_ALIGN_16));
}

static void *jemalloc_zeroed(size_t size)
{
    return or_enomem(mallocx(size, JEMALLOC_ALIGN_16 | JEMALLOC_ZERO));
}

static void *jemalloc_aligned(size_t alignment, size_t size)
{
    return or_enomem(mallocx(size, __builtin_ctzll(alignment)));
}

static void *jemalloc_resize(void *block, size_t size)
{
    return or_enomem(rallocx(block, size, JEMALLOC_ALIGN_16));
}

static void jemalloc_release(void *block)
{
    if (block)
        dallocx(block, 0);
}

static const haft_backend libc = {"libc", malloc, standard_zeroed, standard_aligned, realloc, free};

/* jemalloc's malloc and free have fast paths that mallocx and dallocx lack. */
static const haft_backend jemalloc_as_malloc = {"jemalloc",       malloc,  standard_zeroed,
                                                standard_aligned, realloc, free};

/* Loaded after libc, as a library's dependency, jemalloc does not replace malloc. */
static const haft_backend jemalloc_beside_libc = {"jemalloc",      jemalloc_allocate,
                                                  jemalloc_zeroed, jemalloc_aligned,
                                                  jemalloc_resize, jemalloc_release};

static const haft_backend *choose(void)
{
    if (!mallocx || haft_tool_owns_malloc())
        return &libc;
    Dl_info of_malloc, of_mallocx;
    const bool same_module = dladdr((void *)malloc, &of_malloc) &&
                             dladdr((void *)mallocx, &of_mallocx) &&
                             of_malloc.dli_fbase == of_mallocx.dli_fbase;
    return same_module ? &jemalloc_as_malloc : &jemalloc_beside_libc;
}

static _Atomic(const haft_backend *) chosen;

void haft_backend_set(const haft_backend *backend)
{
    haft_poke(&chosen, backend);
}

const haft_backend *haft_backend_get(void)
{
    if (haft_unlikely(!haft_peek(&chosen)))
        haft_poke(&chosen, choose());
    return haft_peek(&chosen);
}

bool haft_faults_wanted(void)
{
    return haft_option_value(HAFT_OPTION_FAIL_AT) || haft_option_value(HAFT_OPTION_FAIL_RATE);
}

/* Whether a request fails depends only on its number and the options, so a run can be repeated. */
bool haft_fault_strikes(void)
{
    static _Atomic uint64_t requests;
    static _Atomic uint64_t counted_since; /* how often the options had been set by then */
    if (haft_likely(!haft_faults_wanted()))
        return false;

    const uint64_t settings = haft_option_times_set(HAFT_OPTION_FAIL_AT) +
                              haft_option_times_set(HAFT_OPTION_FAIL_RATE) +
                              haft_option_times_set(HAFT_OPTION_FAIL_SEED);
    if (atomic_exchange(&counted_since, settings) != settings)
        atomic_store(&requests, 0);

    const uint64_t number = atomic_fetch_add(&requests, 1) + 1;
    const uint64_t draw = haft_mix(haft_mix(haft_option_value(HAFT_OPTION_FAIL_SEED)) + number);
    if (number != haft_option_value(HAFT_OPTION_FAIL_AT) &&
        draw % HAFT_RATE_ONE >= haft_option_value(HAFT_OPTION_FAIL_RATE))
        return false;
    errno = ENOMEM;
    return true;
}

void *haft_raw_alloc(size_t size)
{
    if (haft_fault_strikes())
        return NULL;
    return haft_backend_get()->allocate_zeroed(haft_max(size, HAFT_MIN_ALIGNMENT));
}

void haft_raw_free(void *block)
{
    haft_backend_get()->release(block);
}

bool haft_raw_grow(void *array_pointer, size_t count, size_t *capacity, size_t element_size)
{
    if (count < *capacity)
        return true;
    const size_t wanted = haft_max(2 * count, 16);
    void *old;
    memcpy(&old, array_pointer, sizeof old);
    void *const grown = haft_raw_alloc(wanted * element_size);
    if (!grown)
        return false;
    if (old)
        memcpy(grown, old, *capacity * element_size);
    haft_raw_free(old);
    memcpy(array_pointer, &grown, sizeof grown);
    *capacity = wanted;
    return true;
}
