/* Memory straight from the system. Fault injection covers every call that can fail. */
#ifndef HAFT_BASE_PAGES_H
#define HAFT_BASE_PAGES_H

#include "base/common.h"

#define HAFT_HUGE_PAGE_SIZE ((size_t)2 << 20)

size_t haft_page_size(void);

/* Zeroed, writable, and resident only once touched. @p alignment is 0 or a power of two. */
void *haft_pages_map(size_t size, size_t alignment);

/* An address range that reads as zeros, and that costs no memory until parts are committed. */
void *haft_pages_reserve(size_t size, size_t alignment);
bool haft_pages_commit(void *start, size_t size);

/* From now on, mappings that ask for no alignment lie far from the program's. These hold haft's
 * records, which must outlast a loop that writes on past its array until it crashes. */
void haft_pages_move_away(void);

/* The address to suggest to mmap for a further such mapping, or NULL. */
void *haft_pages_hint(size_t size);

/* For a large array that is filled from its start: makes @p start, which is NULL or from here,
 * longer. It may move, but is not copied. Returns NULL, and changes nothing, on failure. */
void *haft_pages_grow(void *start, size_t old_size, size_t new_size);

typedef void haft_pages_visitor(const void *start, size_t size, void *argument);

/* Visits the parts of a range whose pages are resident. It needs no file descriptor. */
void haft_pages_each_resident(const void *start, size_t size, haft_pages_visitor *visit,
                              void *argument);

/* A page that was only read shows as resident, but is the kernel's one page of zeros. This leaves
 * those out, and with them what fork has shared. It is several times slower. */
void haft_pages_each_written(const void *start, size_t size, haft_pages_visitor *visit,
                             void *argument);

/* Visits those that are resident or swapped out, so that memory which was never touched stays so.
 * With @p only_private, pages that are still a file's are left out. Where the system does not tell,
 * it visits more. */
void haft_pages_each_used(const void *start, size_t size, bool only_private,
                          haft_pages_visitor *visit, void *argument);

/* The same for the process whose folder in /proc is open as @p process. Returns false if the system
 * does not tell. */
bool haft_pages_each_of_process(int process, uintptr_t start, size_t size,
                                haft_pages_visitor *visit, void *argument);

/* A visitor that adds the sizes to a uint64_t. */
haft_pages_visitor haft_pages_sum;

/* NULL does nothing. */
void haft_pages_unmap(void *start, size_t size);

/* Gives back the whole pages within the range, which then read as zeros. Returns their bytes. */
size_t haft_pages_discard(void *start, size_t size);

void haft_pages_prefer_huge(void *start, size_t size);

/* Zeroed memory, on cache lines of its own, for what lasts as long as the process. It is not from
 * malloc, so a clean program still ends with no heap in use. Lock-free. */
void *haft_pages_keep(size_t size);

/* The process's limit on address space or data, whichever is lower; UINT64_MAX for none. */
uint64_t haft_address_space_limit(void);

#endif
