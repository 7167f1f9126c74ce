/* The one file that each host of a recorded job keeps in the run's folder. Its watcher replaces it
 * whole, so a reader needs no lock, and never sees half of it.
 *
 *   file    = host_header, then `size` bytes of records as one zlib stream
 *   record  = as in a findings file: haft_record_head, that many bytes, padding
 *
 * Numbers are in the writer's byte order. A reader skips the records that it does not know, and
 * the rest of a longer header. The file is called HOST.TOKEN.RUN_ID.hafthost. */
#ifndef HAFT_CLI_LOAD_HOST_FILE_H
#define HAFT_CLI_LOAD_HOST_FILE_H

#include "cli/support/input.h"

#define HOST_SUFFIX ".hafthost"
#define HOST_MAGIC "haft\0hst"
#define HOST_VERSION 1
#define HOST_LIMIT (1024 * MEBIBYTE)

/* The usual time between two renewals. A file that is much older is from a host that was lost. */
#define HOST_RENEWAL_SECONDS 5
#define HOST_SILENCE_SECONDS 30

typedef struct host_header {
    char magic[8];
    uint32_t version;
    uint32_t header_size;
    uint64_t size;
    uint64_t written_ns; /* since 1970 */
    uint64_t left_out; /* processes that ended well and held little, of which there were too many */
} host_header;

typedef enum host_record_type {
    /* The body of these two is a findings file. */
    HOST_RECORD_RUNNING = 1,
    HOST_RECORD_ENDED = 2,
    HOST_RECORD_SITE = 3, /* as haft_site_encode writes it; numbered from 0 */
} host_record_type;

/* Those findings files have no sites. HAFT_RECORD_HOST_SITES has these pairs in their place, by
 * rising `own`. HAFT_RECORD_END has when the process ended, in 8 bytes of nanoseconds since 1970.
 */
typedef struct host_site_number {
    uint32_t own;    /* as the process's records know the site */
    uint32_t shared; /* as the host does */
} host_site_number;

/* Appends a record with room for @p size bytes, and returns that room. */
char *host_record_add(input *records, uint32_t type, size_t size);

/* Replaces the file @p name in @p folder. Returns 0 or an errno. If it @p syncs, the data is on
 * the server before the name is, so that a host's loss cannot leave an empty file. */
int host_file_write(const char *folder, const char *name, const input *records, uint64_t left_out,
                    bool syncs);

/* Removes the draft of the file @p name, which stays if its watcher is killed while it writes. */
void host_file_drop_draft(const char *folder, const char *name);

/* The path of the run's alarm: an empty file that a watcher makes once it has saved a failure. So
 * haft record learns of one on any host, without reading every host's file again and again. */
const char *host_alarm_path(arena *memory, const char *folder, const char *run_id);

/* Unpacks a file's @p bytes. Returns NULL, or what is wrong in a few words. */
const char *host_file_unpack(const char *bytes, size_t size, host_header *header, input *records);

#endif
