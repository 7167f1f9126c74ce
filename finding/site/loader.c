/* Finds the loaded file that holds an address.
 *
 * glibc 2.35 and later have _dl_find_object, which takes no lock and may be called from a signal
 * handler. One build runs on older ones too, so that function is a weak reference. Without it, the
 * files that the program started with are read from the loader's list, where they never change. The
 * others take dl_iterate_phdr, which waits for the loader: they are not found where that is unsafe.
 */
#include "finding/site/loader.h"

#include "base/section.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/stat.h>

/* glibc's struct dl_find_object, which the headers of older releases lack. */
typedef struct found_object {
    uint64_t flags;
    const char *start, *end;
    const struct link_map *file;
    uint64_t unused[13];
} found_object;

/* The tests define this name, to try the older way on any C library. */
#ifdef HAFT_NO_FIND_OBJECT
static int (*const find_object)(const void *, found_object *) = NULL;
#else
__attribute__((weak)) int find_object(const void *, found_object *) __asm__("_dl_find_object");
#endif

const ElfW(Phdr) * haft_loaded_segment(const haft_loaded *loaded, const void *address)
{
    const uintptr_t in_file = (uintptr_t)address - loaded->bias;
    if ((intptr_t)in_file < 0) /* most files of a long list are passed over here */
        return NULL;
    for (size_t i = 0; i < loaded->segment_count; i++) {
        const ElfW(Phdr) *const segment = &loaded->segments[i];
        if (segment->p_type == PT_LOAD && in_file - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

/* These fields lie somewhere in the private part of glibc's struct link_map. Without the loader's
 * lock they are the only way to program headers that a tool such as patchelf has moved. */
typedef struct header_fields {
    const ElfW(Phdr) * segments;
    uintptr_t entry;
    ElfW(Half) segment_count;
} header_fields;

/* The executable's values are known from the kernel, so a search of its link_map shows where the
 * fields are. Returns their offset, or SIZE_MAX if they are not there. */
static size_t locate_header_fields(void)
{
    const size_t limit = 128 * sizeof(void *);
    found_object executable = {.file = _r_debug.r_map};
    if (find_object)
        find_object((const void *)getauxval(AT_ENTRY), &executable);
    for (size_t at = sizeof *executable.file; executable.file && at < limit; at += sizeof(void *)) {
        const header_fields *const fields = (const void *)((const char *)executable.file + at);
        if ((uintptr_t)fields->segments == getauxval(AT_PHDR) &&
            fields->segment_count == getauxval(AT_PHNUM))
            return at;
    }
    return SIZE_MAX;
}

/* Returns false if the segments cannot be had. */
static bool read_link_map(const struct link_map *file, haft_loaded *loaded)
{
    static _Atomic size_t known_offset;
    size_t offset = atomic_load_explicit(&known_offset, memory_order_relaxed); /* guards no data */
    if (haft_unlikely(!offset))
        known_offset = offset = locate_header_fields();
    if (offset == SIZE_MAX)
        return false;
    const header_fields *const fields = (const void *)((const char *)file + offset);
    *loaded = (haft_loaded){.name = file->l_name,
                            .bias = file->l_addr,
                            .segments = fields->segments,
                            .segment_count = fields->segment_count};
    return true;
}

const void *haft_loaded_part(const haft_loaded *loaded, uint32_t type)
{
    for (size_t i = 0; i < loaded->segment_count; i++)
        if (loaded->segments[i].p_type == type)
            return (const void *)(loaded->bias + loaded->segments[i].p_vaddr);
    return NULL;
}

/* The value of @p tag in a dynamic section, or 0. */
static uintptr_t dynamic_value(const ElfW(Dyn) * entry, int64_t tag)
{
    while (entry && entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry && entry->d_tag == tag ? entry->d_un.d_val : 0;
}

static bool has_name(const struct link_map *file, const char *name)
{
    const char *const slash = strrchr(file->l_name, '/');
    return strcmp(slash && !strchr(name, '/') ? slash + 1 : file->l_name, name) == 0;
}

/* Extends the list that ends with @p last by the files that @p user needs. */
static const struct link_map *add_needed(const struct link_map *user, const struct link_map *last)
{
    uintptr_t names = dynamic_value(user->l_ld, DT_STRTAB);
    if (names && names < user->l_addr) /* the loader adds the bias only where it can write */
        names += user->l_addr;
    for (const ElfW(Dyn) *entry = user->l_ld; names && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag != DT_NEEDED)
            continue;
        const char *const name = (const char *)(names + entry->d_un.d_val);
        const struct link_map *each = last;
        while (each && !has_name(each, name))
            each = each->l_prev;
        if (!each && last->l_next && has_name(last->l_next, name))
            last = last->l_next;
    }
    return last;
}

/* The loader's list begins with the files that the program started with: all up to the loader
 * itself, and then, breadth first, those that they need. That part never changes, so it can be read
 * without the loader's lock. Returns NULL in a static executable. */
static const struct link_map *last_initial_file(void)
{
    static _Atomic(const struct link_map *) known;
    if (known)
        return known;
    const struct link_map *const first = _r_debug.r_map, *last = first;
    while (last && !(last->l_name[0] && last->l_addr == _r_debug.r_ldbase))
        last = last->l_next;
    for (const struct link_map *user = last ? first : NULL; user;
         user = user == last ? NULL : user->l_next)
        last = add_needed(user, last);
    known = last;
    return last;
}

static bool alone;

void haft_loader_go_unlocked(void)
{
    alone = true;
}

static bool find_without_lock(const void *address, haft_loaded *loaded)
{
    const struct link_map *const last = last_initial_file();
    for (const struct link_map *file = last ? _r_debug.r_map : NULL; file;
         file = file == last && !alone ? NULL : file->l_next)
        if (read_link_map(file, loaded) && haft_loaded_segment(loaded, address))
            return true;
    return false;
}

/* In a forked child, a thread that did not come along may hold the loader's lock for ever. */
static bool parent_had_threads, lock_may_be_lost;

static void count_threads(void)
{
    const int saved_errno = errno;
    struct stat folder; /* it has two links, and one for each thread */
    parent_had_threads = stat("/proc/self/task", &folder) != 0 || folder.st_nlink != 3;
    errno = saved_errno;
}

static void note_fork(void)
{
    lock_may_be_lost |= parent_had_threads;
}

__attribute__((constructor(101))) static void watch_forks(void)
{
    static haft_fork_hooks hooks = {
        .rank = HAFT_RANK_OPTIONS, .before = count_threads, .in_child = note_fork};
    if (!find_object)
        haft_fork_watch(&hooks);
}

typedef struct search {
    const void *address;
    haft_loaded *loaded;
} search;

static int examine(struct dl_phdr_info *file, size_t size, void *argument)
{
    (void)size;
    const search *const wanted = argument;
    *wanted->loaded = (haft_loaded){.name = file->dlpi_name,
                                    .bias = file->dlpi_addr,
                                    .segments = file->dlpi_phdr,
                                    .segment_count = file->dlpi_phnum};
    return haft_loaded_segment(wanted->loaded, wanted->address) != NULL;
}

bool haft_loader_find(const void *address, haft_loaded *loaded)
{
    found_object found;
    if (find_object && find_object(address, &found) != 0)
        return false;
    if ((find_object && read_link_map(found.file, loaded)) || find_without_lock(address, loaded))
        return true;
    return !alone && !lock_may_be_lost && !haft_lock_any_held() &&
           dl_iterate_phdr(examine, &(search){address, loaded});
}

const ElfW(Phdr) * haft_loader_segment(const void *address, haft_loaded *loaded)
{
    return haft_loader_find(address, loaded) ? haft_loaded_segment(loaded, address) : NULL;
}

bool haft_loaded_is_permanent(const haft_loaded *loaded)
{
    if (!loaded->name[0] ||
        dynamic_value(haft_loaded_part(loaded, PT_DYNAMIC), DT_FLAGS_1) & DF_1_NODELETE)
        return true;
    const struct link_map *each = last_initial_file();
    while (each && each->l_name != loaded->name)
        each = each->l_prev;
    return each != NULL;
}
