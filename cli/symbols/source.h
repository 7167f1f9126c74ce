/* Places in a program's source: one frame, a site with its call stack, and which frames are the
 * user's, which user_code.c tells. */
#ifndef HAFT_CLI_SYMBOLS_SOURCE_H
#define HAFT_CLI_SYMBOLS_SOURCE_H

#include "cli/support/memory.h"

#include <stdint.h>

/* One frame; an inlined call is a frame of its own. The strings are "" where unknown, never NULL,
 * and may hold any bytes. */
typedef struct source_frame {
    const char *file; /* as the compiler was given it, such as src/solver.c */
    const char *path; /* where to open that file */
    const char *function;
    const char *module;
    uint64_t offset; /* of the return address in the module */
    uint32_t line;   /* 0 if unknown */
    bool inlined;    /* into the next frame */
    bool absolute;   /* `offset` is an address in the process, as Memcheck gives them */
} source_frame;

#define UNKNOWN_FRAME ((source_frame){.file = "", .path = "", .function = "", .module = ""})

typedef ARRAY(source_frame) frame_list;

typedef struct frame_span {
    const source_frame *items;
    size_t count;
} frame_span;

typedef struct source_site {
    source_frame at;    /* the user's line: the first frame outside MPI, its bindings and haft */
    const char *call;   /* what was called there, such as MPI_Comm_dup; may be "" */
    frame_span frames;  /* the whole stack, innermost first; may be empty. These two are parts: */
    frame_span callers; /* what led to `at`, without what only started main or a thread */
    frame_span inside;  /* where Memcheck saw it happen within `call` */
    size_t place;      /* equal for sites whose `at` is the same line; counts from 0 without gaps */
    const char *label; /* that a pool gave the block, or "" */

    /* Only where one line's memory is listed by caller; see cli/timeline/callers.h. */
    frame_span via;         /* the callers that tell this entry from the others, innermost first */
    bool has_other_callers; /* it is what remains of `via` once the large callers are taken out */
} source_site;

/* The index of the first frame outside MPI, its bindings, haft and the languages' runtimes, headers
 * included; 0 if there is none. */
size_t users_frame(frame_span frames);

/* Whether a frame is outside all of those, and outside Python's library. */
bool frame_is_users(frame_span frames, size_t index);

/* How many frames come before the first that is surely the user's. */
size_t frames_before_users(frame_span frames);

/* The frames from number @p first_caller on, without those that only started main or a thread. */
frame_span shown_callers(frame_span frames, size_t first_caller);

/* Whether a stack reaches back to where its thread began. If not, it was cut at HAFT_STACK_DEPTH,
 * or could not be followed. */
bool frames_are_whole(frame_span frames);

#endif
