/* Places in a program's source: one frame, and a site with its call stack. */
#ifndef HAFT_CLI_SYMBOLS_SOURCE_H
#define HAFT_CLI_SYMBOLS_SOURCE_H

#include <stdbool.h>
#include <stddef.h>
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

typedef struct source_site {
    source_frame at;  /* the user's line: the first frame outside MPI, its bindings and haft */
    const char *call; /* what was called there, such as MPI_Comm_dup; may be "" */
    const source_frame *frames; /* the stack, innermost first; may be empty */
    size_t frame_count;
    size_t first_caller; /* the frames from this one on led to `at` */
    size_t shown_end;    /* those from this one on only started main or a thread */
    /* Where Memcheck saw it happen within `call`, innermost first; some of `frames`. */
    const source_frame *inside;
    size_t inside_count;
    uint32_t place; /* equal for sites whose `at` is the same line; counts from 0 without gaps */
} source_site;

#endif
