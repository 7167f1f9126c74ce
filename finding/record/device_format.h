/* The records of the findings file that describe a process's use of GPUs. As in totals_format.h,
 * the writer changes them in place, and times are nanoseconds since the file was started. */
#ifndef HAFT_FINDING_RECORD_DEVICE_FORMAT_H
#define HAFT_FINDING_RECORD_DEVICE_FORMAT_H

#include "finding/record/totals_format.h"

typedef enum haft_device_kind {
    HAFT_DEVICE_MEMORY,
    HAFT_MANAGED_MEMORY,
    HAFT_PINNED_MEMORY,
    HAFT_DEVICE_KINDS
} haft_device_kind;

#define HAFT_DEVICE_KIND_NAMES                             \
    {                                                      \
        "device-memory", "managed-memory", "pinned-memory" \
    }

/* Pinned memory is on no device, and has a record with this number to itself. */
#define HAFT_NO_DEVICE (-1)

/* What this account holds at exit is no leak: the process was only observed, or may have freed
 * blocks unseen. */
#define HAFT_DEVICE_NO_LEAK_CHECK 1U
/* The process called exit with a status other than 0. */
#define HAFT_DEVICE_EXIT_FAILED 2U

#define HAFT_DEVICE_HOLDERS 32

/* The state of a device when it last refused an allocation. */
typedef struct haft_device_refusal {
    uint64_t time_ns; /* 0 if there was none, if a retry succeeded, or while it is written */
    uint64_t bytes;
    uint64_t used_bytes; /* the driver's figure for all processes; 0 if it gave none */
    uint64_t live_bytes, pool_unused_bytes;
    uint32_t site;
    uint16_t went_on; /* the process has allocated on the device since */
    uint16_t holder_count;
    struct haft_device_holder {
        uint64_t bytes;
        uint32_t site;
        uint32_t kind;              /* a haft_device_kind */
    } holders[HAFT_DEVICE_HOLDERS]; /* the stacks that held most */
} haft_device_refusal;

/* HAFT_RECORD_DEVICE: one device, as one process uses it. The Nth is account N of the totals. */
typedef struct haft_device_record {
    haft_heap_record account;
    int32_t number; /* as the process counts devices */
    uint32_t flags;
    uint64_t card; /* the same in each process that uses this card; 0 if unknown */
    uint64_t capacity_bytes;
    uint64_t used_bytes, most_used_bytes; /* the driver's figure: the latest, and the highest */
    uint64_t pool_unused_bytes;           /* what a pool has taken, and not handed out */
    uint64_t most_pool_bytes;             /* the most that a pool had taken, handed out or not */
    haft_device_refusal refusal;
} haft_device_record;

/* HAFT_RECORD_SHARED_BLOCK: one process's part in a block that several can map. */
typedef struct haft_shared_block_record {
    uint64_t name; /* a digest of the handle that the processes passed */
    uint64_t card; /* these two are 0 for a peer, which only maps it */
    uint64_t bytes;
    uint64_t ended_ns; /* when the owner freed it, or the peer closed it; else 0 */
    uint32_t site;     /* of the allocation, or of the mapping */
    uint32_t reserved;
} haft_shared_block_record;

#endif
