/* The wording of the four findings about buffers. All may be called under a lock. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_FINDINGS_H
#define HAFT_AUDIT_MPI_BUFFERS_FINDINGS_H

#include "audit/heap/heap.h"
#include "audit/mpi/buffers/region.h"
#include "audit/mpi/buffers/signature.h"

/* One buffer of one call. */
typedef struct buffer_use {
    region bytes;
    buffer_access access;
    haft_site_id site;     /* of the call, which is also the site's function */
    haft_site_id prepared; /* of the call that made a persistent request, or unknown */
} buffer_use;

/* @p how is the role of the clue at @p freed. @p allocated may be unknown. */
void report_freed(const buffer_use *use, const char *how, haft_site_id freed,
                  haft_site_id allocated);
void report_frame_gone(const buffer_use *use, haft_site_id noticed);
void report_changed(const buffer_use *use, haft_site_id completed);

/* The two are of one call if @p within_call. */
void report_overlap(const buffer_use *later, const buffer_use *earlier, bool within_call);
void report_too_small(const buffer_use *use, const audit_block *block);

#endif
