/* The layout of a findings file, for its writer and for haft report.
 * Numbers are in the writer's byte order, since counters are changed in place. Text ends with a
 * zero byte. A later release may lengthen the header or a record and add record types without
 * changing the version, so a reader skips the types and trailing bytes that it does not know.
 *
 *   file    = header, vitals (vitals.h; absent in older files), record...
 *   record  = haft_record_head, that many bytes, padding; the first is the process's
 *   site    = file, function, line (4 bytes), number of frames (1), frame...
 *             A site with a function and no file names the call that was made.
 *   frame   = offset (8); then the number, from 1, of an earlier frame in the same module (1), or 0
 *             and the module's path and build id
 *
 * The sites of a heap's totals are many, and share most of their frames. They are stored as:
 *
 *   short site   = file, function, line (4), then for each frame the LEB128 number of a shared one
 *   shared frame = offset (8), the module's path and build id
 *
 * A build id is hexadecimal. A module that has none has the digest of site/fingerprint.c, or "" in
 * older files. A Python frame has its line as the offset, its file as the module, and
 * "script:FUNCTION" as the build id.
 *
 * The phase is 0 if nothing but perhaps the heap was audited, 1 while the process runs, 2 in or
 * after MPI_Finalize, and 3 once it has finished. Counters are unfinished objects in phase 1, leaks
 * in phase 2 unless they have HAFT_COUNTER_OUTLIVES_FINALIZE, and ignored in phase 3. */
#ifndef HAFT_FINDING_RECORD_STORE_FORMAT_H
#define HAFT_FINDING_RECORD_STORE_FORMAT_H

#include <haft/finding.h>

#define HAFT_STORE_SUFFIX ".haft"
#define HAFT_LOG_SUFFIX ".haftlog" /* the event log has the same name, but for this */
#define HAFT_STORE_MAGIC "haft\0fnd"
#define HAFT_STORE_VERSION 1

/* Records start at multiples of this. */
#define HAFT_STORE_ALIGNMENT 8

/* The most bytes of one file. */
#define HAFT_STORE_LIMIT (UINT64_C(1) << 30)

typedef struct haft_store_header {
    char magic[8];
    uint32_t version;
    uint32_t header_size;
    uint64_t length;     /* of the header and the whole records; what follows is spare room */
    uint64_t process;    /* the same in every file of one process */
    uint64_t started_ns; /* since 1970 */
    uint32_t phase;      /* a haft_store_phase, or 0 if nothing was audited */
    uint32_t lost;       /* records that found no room */
    int32_t rank;        /* -1 if none */
    int32_t world_size;  /* 0 if unknown */
    int32_t pid;
    int32_t process_group; /* when the file was made; 0 in older files */
} haft_store_header;

typedef enum haft_record_type {
    HAFT_RECORD_PROCESS = 1, /* host, program and run id */
    HAFT_RECORD_SITE = 2,    /* as haft_site_encode writes it; numbered from 0 */
    HAFT_RECORD_FINDING = 3, /* haft_finding_record, problem, kind, detail, then the clues */
    HAFT_RECORD_COUNTER = 4, /* haft_counter_record, kind */
    HAFT_RECORD_TOTAL = 5,   /* this and the next three are in totals_format.h */
    HAFT_RECORD_PENDING = 6,
    HAFT_RECORD_HEAP = 7,
    HAFT_RECORD_HISTORY = 9,
    HAFT_RECORD_NOTE = 10,         /* a sentence for the report's notes */
    HAFT_RECORD_UNCHECKED = 11,    /* a haft_gap in 4 bytes, what was not checked, and why */
    HAFT_RECORD_MODULE = 16,       /* see haft_module_flag */
    HAFT_RECORD_SHARED_FRAME = 20, /* numbered from 0 */
    HAFT_RECORD_SHORT_SITE = 21,   /* numbered together with the other sites */
    HAFT_RECORD_DEVICE = 24,       /* this and the next are in device_format.h */
    HAFT_RECORD_SHARED_BLOCK = 25,
    HAFT_RECORD_HOST_SITES = 28, /* this and the next are only in a host's file; see host_file.h */
    HAFT_RECORD_END = 29,
    HAFT_RECORD_WITHDRAWN = 32, /* once a finding or a gap; readers skip it */
} haft_record_type;

/* How much of a check is missing, which decides the exit status. */
typedef enum haft_gap {
    HAFT_GAP_PARTIAL = 0, /* what was reported is certain, but there may be more */
    HAFT_GAP_WHOLE = 1,   /* a check that was asked for could not be made at all */
    /* A check that is due when the process ends, which then withdraws this record. If it did
     * not, the way that it ended decides how much is missing. */
    HAFT_GAP_WHOLE_AT_EXIT = 2,
} haft_gap;

/* The problem of a record that says what a process died of. Its bytes are the signal, and its first
 * clue is the place. If the crash is also a finding, the kind is that finding's problem, and the
 * further clues are its clues. Only a file's last one counts, and only if the process did crash. */
#define HAFT_CRASH "crash"

/* The problem under which --heap saves lost blocks. The command makes leaks of the program's. */
#define HAFT_LOST "leak, unjudged"

/* The same for bad reads, which become "invalid-read" unless they are a library's own affair. The
 * second is a read right beside a block, which may be the unused part of a wider load. The clues
 * are the read, the free if there was one, and the creation. */
#define HAFT_READ "invalid-read, unjudged"
#define HAFT_READ_BESIDE "invalid-read beside a block, unjudged"

/* The role of the last clue of an overrun, underrun or write after free that was caught in the act.
 */
#define HAFT_ROLE_WRITTEN "written"

/* Each module on the stack of such a finding has a record before it: these flags in 4 bytes, its
 * path, its soname, its name as a Python module, and the libraries that it links, ending with "".
 */
typedef enum haft_module_flag {
    HAFT_MODULE_EXECUTABLE = 1,
    HAFT_MODULE_UNLOADED =
        2, /* before the end, so its soname is a guess and its links are unknown */
    HAFT_MODULE_IN_HELPER =
        4, /* the process is not the command itself, and may be a script's tool */
    HAFT_MODULE_FORTRAN_MAIN = 8, /* an executable whose main the auditor called; see fortran.c */
} haft_module_flag;

/* The Python name of the module that holds the interpreter. */
#define HAFT_PYTHON_INTERPRETER "builtins"

typedef struct haft_record_head {
    uint32_t type;
    uint32_t size; /* of what follows, without padding */
} haft_record_head;

typedef struct haft_finding_record {
    uint64_t count;
    uint64_t bytes;
    uint64_t clue_count;
} haft_finding_record;

/* Followed by the role and the kind. */
typedef struct haft_clue_record {
    uint64_t count;
    uint64_t bytes;
    uint64_t site;
} haft_clue_record;

#define HAFT_COUNTER_OUTLIVES_FINALIZE 1U

typedef struct haft_counter_record {
    int64_t live;
    uint32_t site;
    uint32_t flags;
} haft_counter_record;

/* Builds a record in two passes: the first, with no `bytes`, only measures. */
typedef struct haft_packer {
    unsigned char *bytes;
    uint64_t size;
} haft_packer;

/* With NULL for @p bytes, it leaves that much room. */
void haft_pack(haft_packer *packer, const void *bytes, uint64_t size);

/* With its terminator. NULL counts as "". */
void haft_pack_text(haft_packer *packer, const char *text);

/* Returns the length of @p site's stored form, and writes it to @p out unless that is NULL. The
 * form refers to nothing outside itself, so equal sites of different processes are equal bytes, and
 * haft report symbolises each once. */
size_t haft_site_encode(const haft_site *site, void *out);

/* Adds a file's name to the run record at @p list, unless that is "". The haft run of a rank reads
 * only those files, which spares it a scan of a folder that every rank writes to. */
void haft_run_list_add(const char *list, const char *name);

#endif
