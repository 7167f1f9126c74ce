/* The raw heap: jemalloc where the process has it, otherwise libc. It is chosen once. Requests
 * for memory, from here or elsewhere, can be made to fail by HAFT_FAIL_AT and HAFT_FAIL_RATE. */
#ifndef HAFT_BASE_BACKEND_H
#define HAFT_BASE_BACKEND_H

#include <stdbool.h>
#include <stddef.h>

#define HAFT_MIN_ALIGNMENT ((size_t)16)

/* Sizes are at least HAFT_MIN_ALIGNMENT, which is what makes every allocator align to it. A
 * failure returns NULL with errno ENOMEM. No faults are injected here. */
typedef struct haft_backend {
    const char *name;
    void *(*allocate)(size_t size);
    void *(*allocate_zeroed)(size_t size);
    void *(*allocate_aligned)(size_t alignment, size_t size);
    void *(*resize)(void *block, size_t size);
    void (*release)(void *block); /* NULL does nothing */
} haft_backend;

const haft_backend *haft_backend_get(void);

/* For a copy of haft that stands in for malloc itself; call it before any allocation. */
void haft_backend_set(const haft_backend *backend);

bool haft_faults_wanted(void);

/* Counts one request for memory, and says whether it must fail. If so, errno is ENOMEM. */
bool haft_fault_strikes(void);

/* Zeroed memory for the bookkeeping of trmem/ and the folders that it uses, with fault injection.
 */
void *haft_raw_alloc(size_t size);
void haft_raw_free(void *block);

/* Makes room for one more element in a raw array that has @p count of them. */
bool haft_raw_grow(void *array_pointer, size_t count, size_t *capacity, size_t element_size);

#endif
