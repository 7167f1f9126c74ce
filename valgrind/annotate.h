/* Everything that haft tells Memcheck, AddressSanitizer and LeakSanitizer. The tools are found at
 * run time, so the ordinary build serves all of them; without one, each call does nothing. */
#ifndef HAFT_VALGRIND_ANNOTATE_H
#define HAFT_VALGRIND_ANNOTATE_H

#include <stdbool.h>
#include <stddef.h>

/* Whether a tool watches accesses or leaks, so that objects need red zones and annotations. */
bool haft_tool_watches_memory(void);

/* Whether a tool has replaced malloc, and would be blind to jemalloc's blocks. */
bool haft_tool_owns_malloc(void);

/* Makes bytes an error to touch; or readable, with the contents they have; or readable, but an
 * error to depend on until written. */
void haft_tool_forbid(const void *start, size_t size);
void haft_tool_allow(const void *start, size_t size);
void haft_tool_allow_unwritten(const void *start, size_t size);

/* A mapping that may hold the only pointer to a heap block. */
void haft_tool_add_roots(const void *start, size_t size);
void haft_tool_remove_roots(const void *start, size_t size);

/* The user's part of a larger block from malloc. */
void haft_tool_block_allocated(const void *block, size_t size);
void haft_tool_block_freed(const void *block, size_t size);

/* Memcheck would name that larger block, the wrapper, in its reports. So it is shrunk to one byte
 * until it is freed, and the user's part starts this far behind that. If the first function returns
 * true, keep a pointer to the wrapper: the user's no longer leads into it. */
#define HAFT_TOOL_WRAPPER_GAP 64
bool haft_tool_hide_wrapper(const void *wrapper, size_t size);
void haft_tool_show_wrapper(const void *wrapper, size_t size);

/* Objects in mapped pages, each shown as a heap block with a red zone on both sides. */
void haft_tool_pool_created(const void *pool, size_t red_zone);
void haft_tool_object_allocated(const void *pool, const void *object, size_t size);
void haft_tool_object_freed(const void *pool, const void *object, size_t size);
void haft_tool_pool_destroyed(const void *pool);

/* An object that is live when its pool ends, one of @p count. It is lost whoever points to it,
 * and so is what only it points to. */
void haft_tool_object_lost(const void *pool, const void *object, size_t size, size_t count);

/* Adds a message to Valgrind's output. */
void haft_tool_print(const char *message);

/* Has Memcheck list what is lost now, since it forgets the objects of a destroyed pool. */
void haft_tool_check_leaks(void);

#endif
