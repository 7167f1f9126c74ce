/* Names a bad access to the heap at its line. A chosen block gets guard pages, which see accesses
 * past one of its edges and after its free. Watchpoints take turns on what a page cannot reach: the
 * other edge, and the padding between the block and the page. */
#ifndef HAFT_AUDIT_FAULT_GUARDS_H
#define HAFT_AUDIT_FAULT_GUARDS_H

#include "finding/site/unwind.h"
#include "trmem/block.h"

/* @p save_modules records what the command needs in order to judge whose code a stack is. */
void audit_guards_start(void (*save_modules)(haft_site_id site));

/* As haft_block_allocate, haft_block_free and haft_block_resize, but the block may have guard
 * pages. The thread has entered haft, and @p old was live just now. */
bool audit_guards_allocate(haft_block *block, size_t alignment, bool zeroed);
haft_block_state audit_guards_free(const haft_block *old, haft_site_id site, haft_block *block);
bool audit_guards_resize(const haft_block *old, haft_block *block);

/* Bytes that the kernel is asked to fill or to read. */
typedef struct audit_transfer {
    const char *start;
    size_t bytes;
    bool stores;
} audit_transfer;

/* If the bytes begin in or beside a block and reach its closed pages, opens those and returns true.
 * The second must then follow the call: it reports if the @p done bytes did reach them, and else
 * closes them again. Both keep errno. */
bool audit_guards_open_for(const audit_transfer *transfer);
void audit_guards_transferred(const audit_transfer *transfer, size_t done, haft_caller caller);

#endif
