/* Turns stored sites into source lines, with libdw. Each distinct site is resolved once. */
#ifndef HAFT_CLI_SYMBOLS_SYMBOLS_H
#define HAFT_CLI_SYMBOLS_SYMBOLS_H

#include "cli/symbols/binary.h"
#include "finding/site/site.h"

typedef struct symbolizer {
    uint64_t started_ns; /* of the process whose sites come next, since 1970 */
    bool keeps_raw;      /* no binary is opened, and frames stay module and offset */
    ARRAY(binary *) binaries;
    text_list folders; /* from symbolizer_add_folder */

    /* Private to symbols.c. */
    arena memory;
    map sites;
    map foreign_sites;
    map binaries_by_name;
    map places;
    map sources; /* the lines of each file, by its path */
    size_t source_bytes;
    frame_list stack; /* of the site that is being made */
    char *debug_path;
} symbolizer;

/* A site as the process wrote it. The strings point into its bytes. */
typedef struct stored_site {
    const char *file;
    const char *function;
    int32_t line;
    uint8_t frame_count;
    haft_frame frames[UINT8_MAX];
} stored_site;

/* Returns false if the bytes are not what haft_site_encode writes. */
bool stored_site_decode(const void *bytes, size_t size, stored_site *site);

symbolizer *symbolizer_new(void);

/* Binaries and debug files are also looked for in @p folder, which must outlive @p symbols. */
void symbolizer_add_folder(symbolizer *symbols, const char *folder);

/* The site with these frames, which another tool has symbolised. They are copied. */
const source_site *symbolizer_site_from(symbolizer *symbols, const source_frame *frames,
                                        size_t count);

/* The file that @p frame lies in. It is not open if it is gone, or is a script. */
binary *symbolizer_binary(symbolizer *symbols, const haft_frame *frame);

/* Whether @p frame would be a site's line if no frame inside it were. @p has_script says whether
 * the stack has frames of a script. */
bool symbolizer_is_users(symbolizer *symbols, const haft_frame *frame, bool has_script);

/* Frees every site too. */
void symbolizer_free(symbolizer *symbols);

/* The site that haft_site_encode wrote as these bytes, or NULL if they are not one. Any bytes may
 * be passed, and equal ones give the same pointer. */
const source_site *symbolizer_site(symbolizer *symbols, const void *bytes, size_t size);

/* The text of a line, counted from 1, without its newline; NULL if it cannot be read. That is no
 * error, since reports are often made away from the sources. */
const char *source_line(symbolizer *symbols, const char *path, uint32_t number);

#endif
