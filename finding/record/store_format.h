/* The layout of a findings file, for its writer and for haft report. docs/formats.md describes it.
 * Numbers are in the writer's byte order, since counters are changed in place. A later release may
 * lengthen the header or a record and add record types without changing the version. */
#ifndef HAFT_FINDING_RECORD_STORE_FORMAT_H
#define HAFT_FINDING_RECORD_STORE_FORMAT_H

#include <stdint.h>

#define HAFT_STORE_SUFFIX ".haft"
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
    int32_t rank;
    int32_t world_size;
    int32_t pid;
    uint32_t reserved;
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
    HAFT_RECORD_NOTE = 10,      /* a sentence for the report's notes */
    HAFT_RECORD_WITHDRAWN = 32, /* once a finding; readers skip it */
} haft_record_type;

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

void haft_pack(haft_packer *packer, const void *bytes, uint64_t size);

/* With its terminator. NULL counts as "". */
void haft_pack_text(haft_packer *packer, const char *text);

#endif
