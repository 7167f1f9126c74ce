/* Intercepting CUDA's driver. Its symbols are redirected like any library's. But the CUDA runtime
 * takes the functions from cuGetProcAddress, whose answers are therefore swapped too. */
#ifndef HAFT_AUDIT_GPU_CUDA_HOOKS_H
#define HAFT_AUDIT_GPU_CUDA_HOOKS_H

#include "audit/hook/hook.h"
#include "audit/memory/context.h"

/* Returns whether the driver is loaded. Other libraries may define its functions too, to load it
 * late or to stand between, and the CUDA runtime goes past those. */
bool audit_cuda_find(audit_elf *driver);

/* For a watcher of libraries: applies a table in static storage, if the driver is loaded. Each
 * function may be in only one table. */
void audit_cuda_hook(const audit_hook *hooks, size_t count);

/* Between these two, what the driver allocates on the host is put on the program's line, as inside
 * the function @p name. The first returns whether the second is needed. */
bool audit_cuda_call_begins(const char *name, haft_caller caller);
void audit_cuda_call_ends(bool began);

/* cuda.c: false while a stream is being captured into a graph, which a question could spoil. */
bool audit_cuda_is_calm(void);

/* cuda_queues.c: a context ends, and its streams and events with it. */
void audit_cuda_queues_forget(void);

#endif
