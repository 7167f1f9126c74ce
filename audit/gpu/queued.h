/* The work that a program has queued on a GPU's streams, for --buffers. A busy stream proves
 * nothing about a buffer, so there are two kinds of evidence:
 *
 * - A copy's destination is known. A marker is queued behind it, and tells whether it has ended.
 * - A kernel's is not. So the buffer is read, the streams get a bounded time, and it is read again.
 *
 * All of these need a thread that has entered (gpu.h), and no lock. */
#ifndef HAFT_AUDIT_GPU_QUEUED_H
#define HAFT_AUDIT_GPU_QUEUED_H

#include "audit/gpu/gpu.h"

/* The most bytes of a buffer that are compared. */
#define AUDIT_QUEUED_SAMPLE ((size_t)64 << 10)

/* What this asks of a driver. None of its functions waits. */
typedef struct audit_queue_driver {
    void *(*mark)(void *stream);    /* NULL if it cannot */
    bool (*is_ahead)(void *marker); /* true only if the work before it surely has not ended */
    void (*drop)(void *marker);
    bool (*is_busy)(void *stream);
    /* Begins to copy device memory to the host, past all queued work. Returns where it goes, and a
     * marker for its end; or NULL. */
    const void *(*fetch)(uintptr_t start, size_t bytes, void **marker);
    bool (*may_be_asked)(void); /* not while a question could spoil what the program is doing */
} audit_queue_driver;

void audit_queued_use_driver(const audit_queue_driver *chosen);

/* @p rows of @p width bytes, each @p pitch after the one before. */
typedef struct audit_rows {
    uintptr_t start;
    uint64_t width, pitch, rows;
} audit_rows;

/* ---- What the driver's wrappers tell ---- */

/* Any work is a launch, and a copy that may still be on its way is then told as that too. */
void audit_queued_copy(audit_rows destination, void *stream, haft_site_id site);
void audit_queued_launch(void *stream, haft_site_id site);

/* A stream may wait for the host, and so for the very MPI call that is being checked. From then on
 * a queued copy is no proof. */
void audit_queued_may_wait_for_host(void);

/* Before @p stream ends; and after a context has, with its streams and markers. */
void audit_queued_forget_stream(const void *stream);
void audit_queued_forget_all(void);

/* ---- What --buffers asks ---- */

/* Whether anything has ever been queued. It may be read at any time. */
extern HAFT_HIDDEN atomic_bool audit_any_queued;

/* The site of a copy that has not ended, and for whose destination @p matters holds; or unknown. */
haft_site_id audit_queued_copy_into(bool (*matters)(audit_rows destination, const void *argument),
                                    const void *argument);

/* Waits for the busy streams, for a bounded time. If these bytes change meanwhile, returns the site
 * of the last launch or copy on the stream that changed them; else unknown. @p held is set if it
 * had anything to wait for. */
haft_site_id audit_queued_change_of(uintptr_t start, size_t bytes, bool *held);

#endif
