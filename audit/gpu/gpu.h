/* --gpu: the memory that a GPU's driver hands out. docs/gpu.md is its manual.
 *
 *   cuda.c        all that is NVIDIA's: a wrapper for each function, and the driver's description
 *   cuda_hooks.c  gets those wrappers called, however a program finds the functions
 *   cuda_queues.c the same as cuda.c, for copies and launches; queued.h is what they tell
 *   held.c        frees of memory that MPI is using
 *   torch.c       the tensors inside PyTorch's pool
 *   blocks.c      blocks come and go; mistaken frees
 *   physical.c    blocks that live until their last handle and mapping are gone
 *   shared.c      blocks that other processes map
 *   devices.c     each device's record in the findings file, and its state at a refusal
 *
 * Only the first three name a vendor. Nothing here creates a context, or calls the driver under a
 * lock of haft's. */
#ifndef HAFT_AUDIT_GPU_GPU_H
#define HAFT_AUDIT_GPU_GPU_H

#include "audit/memory/context.h"
#include "audit/memory/space.h"
#include "finding/record/device_format.h"

/* What haft asks a driver. A figure that it cannot give is 0. */
typedef struct audit_gpu_driver {
    uint64_t (*card_of)(int32_t device);
    uint64_t (*capacity_of)(int32_t device);
    uint64_t (*used_on)(int32_t device); /* by all processes */
    uint64_t (*unused_in_own_pool)(int32_t device);
} audit_gpu_driver;

/* How a call of the driver's ended. */
typedef enum audit_gpu_outcome {
    AUDIT_GPU_DONE,
    AUDIT_GPU_NO_ROOM,
    AUDIT_GPU_BAD_ARGUMENT,
    AUDIT_GPU_UNUSABLE, /* it has shut down, or a kernel's fault has ended the context */
    AUDIT_GPU_FAILED,
} audit_gpu_outcome;

/* ---- devices.c ---- */

/* Whether this process is to follow devices. It does not allocate. */
bool audit_gpu_is_wanted(void);

/* Call it before the driver's wrappers can run. */
void audit_gpu_use_driver(const audit_gpu_driver *chosen);

/* As audit_space_enter, and errno is kept until audit_gpu_leave. All below need a thread that has
 * entered, unless they take a caller. */
bool audit_gpu_enter(void);
void audit_gpu_leave(void);

extern HAFT_HIDDEN const char *const audit_gpu_kinds[HAFT_DEVICE_KINDS];

typedef struct audit_device {
    haft_device_record *_Atomic record;
    uint16_t account;
    _Atomic uint64_t asked_ns, asked_at_bytes; /* when the driver's figure was last taken */
} audit_device;

/* The device of this @p number, or HAFT_NO_DEVICE's. NULL, with a gap, if it cannot be followed. */
audit_device *audit_device_of(int32_t number);

/* The one that a listed @p block is on. */
const audit_device *audit_device_holding(const haft_region *block);

/* Whether the program has called exit, since it first used a device. */
bool audit_gpu_is_exiting(void);

/* After an allocation of @p bytes: takes the driver's figure if that may have changed much. */
void audit_device_grew(audit_device *device, uint64_t bytes);

void audit_device_refused(audit_device *device, haft_device_kind kind, uint64_t bytes,
                          haft_site_id site);

/* The findings file's clock, and its number for a site. */
uint64_t audit_gpu_time(void);
uint32_t audit_gpu_saved_site(haft_site_id site);

/* The stack of @p caller with Python's lines, as the site of a call of @p place, or of none. */
haft_site_id audit_gpu_site(haft_caller caller, haft_site_id place);

/* Some blocks may come or go unseen, so what is live at exit proves nothing. */
void audit_gpu_give_up_leaks(void);

/* ---- blocks.c ---- */

/* By address; and those that have only a handle. */
extern HAFT_HIDDEN audit_space audit_gpu_blocks, audit_gpu_handles;
extern HAFT_HIDDEN atomic_bool audit_gpu_has_allocated;

/* A block's flag: it may be any part of what the program uses as one array. That is the host's own
 * memory, which the program has only pinned, or a mapping. */
enum {
    AUDIT_GPU_PART = 1 << 15
};

/* What the program asked the driver for. */
typedef struct audit_gpu_request {
    audit_space *space;
    haft_device_kind kind;
    int32_t device;
    uint64_t owner; /* stands for the context, with which the block goes */
    uint64_t bytes;
    bool from_own_pool; /* the driver's, on which no other pool builds */
    bool is_registered;
} audit_gpu_request;

/* After the driver has answered, with @p start if it did allocate. */
void audit_gpu_allocated(audit_gpu_request request, audit_gpu_outcome outcome, uintptr_t start,
                         haft_caller caller);

/* A free has two halves around the driver's call, since another thread may get the address before
 * that returns. */
typedef struct audit_gpu_free {
    audit_space *space; /* NULL if there is nothing to do */
    uintptr_t start;
    haft_device_kind kind; /* that the function is for */
    haft_site_id site;
    bool was_listed;
    haft_region block;
} audit_gpu_free;

audit_gpu_free audit_gpu_before_free(audit_space *space, haft_device_kind kind, uintptr_t start,
                                     haft_caller caller);
void audit_gpu_after_free(const audit_gpu_free *pending, audit_gpu_outcome outcome);

/* A context has ended, and taken the blocks of this @p owner with it. */
void audit_gpu_owner_ended(uint64_t owner, haft_caller caller);

/* ---- held.c. These are for a thread that has not entered. ---- */

/* Who else may be using a block; --buffers sets it. */
typedef struct audit_gpu_user {
    bool (*uses)(uintptr_t start, uint64_t bytes);
    bool (*objects_to_free)(const haft_region *block, haft_site_id freed); /* and has reported it */
} audit_gpu_user;
extern HAFT_HIDDEN _Atomic(const audit_gpu_user *) audit_gpu_other_user;

typedef void audit_gpu_release(uintptr_t start);

/* Comes between the halves of a free. If it returns true, it has done the second, and the driver
 * must not be called: @p release will do that. @p may_wait tells that this free waits for the
 * device. */
bool audit_gpu_put_off(const audit_gpu_free *pending, audit_gpu_release *release, bool may_wait);

void audit_gpu_forget_held(uint64_t owner);

/* ---- physical.c. Each counts a reference to the block of audit_gpu_handles at @p handle; the two
 * that end one come before the driver's call. ---- */

void audit_physical_created(uintptr_t handle, bool is_imported);
void audit_physical_retained(uintptr_t handle);
/* Returns whether that was the first mapping of an imported handle. */
bool audit_physical_mapped(uintptr_t handle, uintptr_t start, size_t size);
void audit_physical_unmap(uintptr_t start, size_t size, haft_caller caller);
/* Returns whether that was the last reference, or the handle is unknown. */
bool audit_physical_release(uintptr_t handle);

/* ---- shared.c. @p name stands for the handle that the processes pass. ---- */

/* A handle that is passed as a file descriptor looks different in each process. All that both know
 * of such a block is its card and its size, so several blocks may have this name. */
uint64_t audit_shared_name_by_size(uint64_t card, uint64_t bytes);
#define AUDIT_SHARED_BY_SIZE 0 /* as the name of an offer */

void audit_shared_offered(uint64_t name, const audit_space *space, uintptr_t address);
void audit_shared_mapped(uint64_t name, uintptr_t start, haft_site_id site);

/* The block or the mapping at @p start is gone. */
void audit_shared_ended(uintptr_t start);

/* ---- torch.c ---- */

/* Whether it is PyTorch's pool that allocates from @p site, and will tell what it hands out. */
bool audit_torch_fills_pool(haft_site_id site);

#endif
