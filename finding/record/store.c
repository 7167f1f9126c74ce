/* What goes into the findings file. Each site is written once and named by its number after that,
 * and a repeated misuse only raises a count, so the file grows with distinct findings and not with
 * calls. */
#include "finding/record/store.h"

#include "base/launcher.h"
#include "base/lock.h"
#include "base/options.h"
#include "finding/record/store_file.h"
#include "finding/record/store_site.h"
#include "finding/record/store_watcher.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#define FIRST_INDEX_SIZE 128

/* A record that is in the file already: a site, or with a problem a repeated finding. */
typedef struct saved {
    const haft_site *site;
    const char *problem;
    const char *kind;
    haft_finding_record *finding;
    uint32_t site_number;
    bool used;
} saved;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_FINDING);

/* Open addressing, at most half full. It has pages of its own, so that a finding is still saved
 * when the heap is corrupt or told to fail. */
static struct {
    saved *entries;
    size_t capacity;
    size_t count;
    uint32_t site_count;
} written;

static saved *probe(saved *entries, size_t capacity, const saved *key)
{
    const uint64_t mixed = (uintptr_t)key->site + (uintptr_t)key->problem * 31;
    size_t index = (size_t)(mixed * UINT64_C(0x9e3779b97f4a7c15) >> 32);
    for (;; index++) {
        saved *entry = &entries[index & (capacity - 1)];
        if (!entry->used || (entry->site == key->site && entry->problem == key->problem &&
                             entry->kind == key->kind))
            return entry;
    }
}

static const saved *recall(const saved *key)
{
    const saved *entry = written.count ? probe(written.entries, written.capacity, key) : NULL;
    return entry && entry->used ? entry : NULL;
}

static void forget_all(void)
{
    if (written.entries)
        munmap(written.entries, written.capacity * sizeof(saved));
}

/* Without memory the record is only written again next time. */
static void remember(saved entry)
{
    if (written.count * 2 >= written.capacity) {
        const size_t capacity = written.capacity ? written.capacity * 2 : FIRST_INDEX_SIZE;
        saved *entries = mmap(NULL, capacity * sizeof(saved), PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (entries == MAP_FAILED)
            return;
        for (size_t index = 0; index < written.capacity; index++)
            if (written.entries[index].used)
                *probe(entries, capacity, &written.entries[index]) = written.entries[index];
        forget_all();
        written.entries = entries;
        written.capacity = capacity;
    }
    entry.used = true;
    *probe(written.entries, written.capacity, &entry) = entry;
    written.count++;
}

static void start_afresh_in_child(void)
{
    haft_store_file_disown();
    forget_all();
    written = (__typeof__(written)){0};
}

static haft_fork_hooks fork_hooks = {.rank = HAFT_RANK_FINDING, .in_child = start_afresh_in_child};

/* What a call must leave as it found it. */
typedef struct visit {
    int error;
    int cancel_state;
    haft_store_header *header; /* NULL if there is no file */
} visit;

static bool wanted(void)
{
    return *haft_option_text(HAFT_OPTION_OUT) != '\0';
}

static visit enter(bool create)
{
    visit call = {.error = errno};
    const int32_t rank = haft_rank();
    /* open and close are cancellation points, and the lock must not go with a thread. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &call.cancel_state);
    haft_fork_watch(&fork_hooks);
    haft_lock_take(&lock);
    call.header = create ? haft_store_file_open(rank) : haft_store_file_header();
    /* haft_set_rank may have been called since. */
    if (call.header && !call.header->world_size)
        call.header->rank = rank;
    return call;
}

static void restore(const visit *call)
{
    pthread_setcancelstate(call->cancel_state, NULL);
    errno = call->error;
}

static void leave(const visit *call)
{
    haft_lock_drop(&lock);
    restore(call);
}

static bool save_site(const haft_site *site, uint32_t *number)
{
    const saved *known = recall(&(saved){.site = site});
    if (known) {
        *number = known->site_number;
        return true;
    }
    void *record = haft_store_file_reserve(HAFT_RECORD_SITE, haft_site_encode(site, NULL));
    if (!record)
        return false;
    haft_site_encode(site, record);
    haft_store_file_commit();
    *number = written.site_count++;
    remember((saved){.site = site, .site_number = *number});
    return true;
}

static void pack_finding(haft_packer *packer, const haft_finding *finding, const uint32_t *sites,
                         uint32_t clue_count)
{
    const haft_finding_record record = {finding->count, finding->bytes, clue_count};
    haft_pack(packer, &record, sizeof record);
    haft_pack_text(packer, finding->problem);
    haft_pack_text(packer, finding->kind);
    haft_pack_text(packer, finding->detail);
    for (uint32_t index = 0; index < clue_count; index++) {
        const haft_clue *clue = &finding->clues[index];
        const haft_clue_record numbers = {clue->count, clue->bytes, sites[index]};
        haft_pack(packer, &numbers, sizeof numbers);
        haft_pack_text(packer, clue->role);
        haft_pack_text(packer, clue->kind);
    }
}

static haft_finding_record *append_finding(const haft_finding *finding)
{
    uint32_t sites[HAFT_CLUE_LIMIT];
    const uint32_t clue_count =
        finding->clue_count < HAFT_CLUE_LIMIT ? finding->clue_count : HAFT_CLUE_LIMIT;
    for (uint32_t index = 0; index < clue_count; index++)
        if (!save_site(finding->clues[index].site, &sites[index]))
            return NULL;
    haft_packer packer = {0};
    pack_finding(&packer, finding, sites, clue_count);
    void *record = haft_store_file_reserve(HAFT_RECORD_FINDING, packer.size);
    if (!record)
        return NULL;
    pack_finding(&(haft_packer){.bytes = record}, finding, sites, clue_count);
    haft_store_file_commit();
    return record;
}

/* The first repeat gets a record of its own, which the later ones add to. */
static bool save_repeat(const haft_finding *finding)
{
    saved key = {.site = finding->clue_count ? finding->clues[0].site : NULL,
                 .problem = finding->problem,
                 .kind = finding->kind};
    const saved *known = recall(&key);
    if (known) {
        known->finding->count += finding->count;
        known->finding->bytes += finding->bytes;
        return true;
    }
    key.finding = append_finding(finding);
    if (key.finding)
        remember(key);
    return key.finding != NULL;
}

bool haft_store_finding(const haft_finding *finding, bool first)
{
    if (!wanted())
        return true;
    const visit call = enter(true);
    const bool stored =
        call.header && (first ? append_finding(finding) != NULL : save_repeat(finding));
    haft_lock_drop(&lock);
    if (stored && first && strcmp(finding->problem, "leak") != 0)
        haft_store_await_watcher();
    restore(&call);
    return stored;
}

void *haft_store_in_case_of_death(const haft_finding *finding)
{
    if (!wanted())
        return NULL;
    const visit call = enter(true);
    void *const record = call.header ? append_finding(finding) : NULL;
    leave(&call);
    return record;
}

void haft_store_withdraw(void *saved_finding)
{
    if (!saved_finding)
        return;
    const visit call = enter(false);
    ((haft_record_head *)saved_finding - 1)->type = HAFT_RECORD_WITHDRAWN;
    haft_store_file_flush();
    leave(&call);
}

void haft_store_set_phase(haft_store_phase phase)
{
    if (!wanted())
        return;
    const visit call = enter(phase == HAFT_STORE_RUNNING);
    if (call.header)
        call.header->phase = phase;
    haft_store_file_flush();
    leave(&call);
}

void haft_store_set_world(int32_t rank, int32_t size)
{
    if (!wanted())
        return;
    const visit call = enter(true);
    if (call.header) {
        call.header->rank = rank;
        call.header->world_size = size;
    }
    haft_store_file_flush();
    leave(&call);
}

const haft_store_header *haft_store_header_get(bool create)
{
    if (!wanted())
        return NULL;
    const visit call = enter(create);
    leave(&call);
    return call.header;
}

static void *append(haft_record_type type, const void *bytes, uint64_t size, const haft_site *site,
                    const char *text)
{
    uint32_t site_number = 0;
    if (site && !save_site(site, &site_number))
        return NULL;
    const size_t text_size = text ? strlen(text) + 1 : 0;
    unsigned char *const record = haft_store_file_reserve(type, size + text_size);
    if (!record)
        return NULL;
    if (bytes)
        memcpy(record, bytes, size);
    if (site)
        memcpy(record + offsetof(haft_counter_record, site), &site_number, sizeof site_number);
    if (text)
        memcpy(record + size, text, text_size);
    haft_store_file_commit();
    return record;
}

void *haft_store_append(haft_record_type type, const void *bytes, uint64_t size,
                        const haft_site *site, const char *text)
{
    const visit call = enter(false);
    void *const record = call.header ? append(type, bytes, size, site, text) : NULL;
    leave(&call);
    return record;
}

haft_store_counter *haft_store_counter_new(const char *kind, const haft_site *site,
                                           bool outlives_finalize)
{
    static haft_store_counter unsaved;
    const haft_counter_record counter = {.flags = outlives_finalize ? HAFT_COUNTER_OUTLIVES_FINALIZE
                                                                    : 0};
    haft_counter_record *const record =
        haft_store_header_get(true) ? haft_store_append(HAFT_RECORD_COUNTER, &counter,
                                                        sizeof counter, site, kind ? kind : "")
                                    : NULL;
    return record ? (haft_store_counter *)&record->live : &unsaved;
}

int haft_store_open_companion(const char *suffix, char *path)
{
    if (!wanted())
        return -1;
    char unwanted_path[PATH_MAX];
    const visit call = enter(true);
    const int descriptor =
        call.header ? haft_store_file_companion(suffix, path ? path : unwanted_path) : -1;
    leave(&call);
    return descriptor;
}
