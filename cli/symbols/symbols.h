/* Turns stored sites into source lines, with libdw. Each distinct site is resolved once. */
#ifndef HAFT_CLI_SYMBOLS_SYMBOLS_H
#define HAFT_CLI_SYMBOLS_SYMBOLS_H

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
    uint32_t place; /* equal for sites whose `at` is the same line; counts from 0 without gaps */
} source_site;

typedef struct symbolizer symbolizer;

symbolizer *symbolizer_new(void);

/* Binaries and debug files are also looked for in @p folder, which must outlive @p symbols. */
void symbolizer_add_folder(symbolizer *symbols, const char *folder);

/* From now on no binary is opened, and frames stay module and offset. */
void symbolizer_keep_raw(symbolizer *symbols);

/* Sentence number @p index on a binary that is gone or has changed, or NULL past the last. */
const char *symbolizer_complaint(const symbolizer *symbols, size_t index);

/* The site with these frames, which another tool has symbolised. They are copied. */
const source_site *symbolizer_site_from(symbolizer *symbols, const source_frame *frames,
                                        size_t count);

/* Frees every site too. */
void symbolizer_free(symbolizer *symbols);

/* The site that haft_site_encode wrote as these bytes, or NULL if they are not one. Any bytes may
 * be passed, and equal ones give the same pointer. */
const source_site *symbolizer_site(symbolizer *symbols, const void *bytes, size_t size);

#endif
