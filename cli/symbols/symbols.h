/* Turns stored sites into source lines, with libdw. Each distinct site is resolved once. */
#ifndef HAFT_CLI_SYMBOLS_SYMBOLS_H
#define HAFT_CLI_SYMBOLS_SYMBOLS_H

#include "cli/support/memory.h"
#include "cli/symbols/source.h"

typedef struct symbolizer symbolizer;

symbolizer *symbolizer_new(void);

/* Binaries and debug files are also looked for in @p folder, which must outlive @p symbols. */
void symbolizer_add_folder(symbolizer *symbols, const char *folder);

/* The sites that follow are of a process that started then, in nanoseconds since 1970. */
void symbolizer_set_start(symbolizer *symbols, uint64_t started_ns);

/* From now on no binary is opened, and frames stay module and offset. */
void symbolizer_keep_raw(symbolizer *symbols);

/* A sentence on each binary that is gone or has changed. */
text_list symbolizer_complaints(const symbolizer *symbols);

/* The site with these frames, which another tool has symbolised. They are copied. */
const source_site *symbolizer_site_from(symbolizer *symbols, const source_frame *frames,
                                        size_t count);

/* Frees every site too. */
void symbolizer_free(symbolizer *symbols);

/* The site that haft_site_encode wrote as these bytes, or NULL if they are not one. Any bytes may
 * be passed, and equal ones give the same pointer. */
const source_site *symbolizer_site(symbolizer *symbols, const void *bytes, size_t size);

#endif
