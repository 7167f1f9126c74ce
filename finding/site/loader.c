/* glibc 2.35 and later have _dl_find_object, which takes no lock and may be called from a signal
 * handler. Older C libraries offer only dl_iterate_phdr, which waits for the loader. There, the
 * permanent files are listed at the start, and the others are not found where waiting is unsafe. */
#include "finding/site/loader.h"

#include "base/lock.h"

#include <dlfcn.h>
#include <sys/auxv.h>

const ElfW(Phdr) * haft_loaded_segment(const haft_loaded *loaded, const void *address)
{
    for (size_t i = 0; i < loaded->segment_count; i++) {
        const ElfW(Phdr) *const segment = &loaded->segments[i];
        if (segment->p_type == PT_LOAD &&
            (uintptr_t)address - loaded->bias - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

/* The tests define the second name, to try the older way. */
#if defined(DLFO_EH_SEGMENT_TYPE) && !defined(HAFT_NO_FIND_OBJECT)

bool haft_loader_find(const void *address, haft_loaded *loaded)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)address, &found) != 0)
        return false;
    const struct link_map *const map = found.dlfo_link_map;
    const ElfW(Ehdr) *const header = found.dlfo_map_start;
    *loaded = (haft_loaded){.start = found.dlfo_map_start,
                            .name = map->l_name,
                            .bias = map->l_addr,
                            .unwind_index = found.dlfo_eh_frame};
    if (!map->l_name[0]) { /* an executable with gaps is found a segment at a time */
        loaded->segments = (const void *)getauxval(AT_PHDR);
        loaded->segment_count = getauxval(AT_PHNUM);
        loaded->start = (const char *)loaded->segments;
    } else if (memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_phoff == sizeof *header) {
        loaded->segments = (const void *)(header + 1);
        loaded->segment_count = header->e_phnum;
    }
    return true;
}

#else

static haft_loaded permanent[128];
static _Atomic size_t permanent_count;
static bool forked; /* a thread that did not come along may hold the loader's lock for ever */

static haft_loaded read_segments(const struct dl_phdr_info *file)
{
    haft_loaded loaded = {.name = file->dlpi_name,
                          .bias = file->dlpi_addr,
                          .segments = file->dlpi_phdr,
                          .segment_count = file->dlpi_phnum};
    for (size_t i = 0; i < loaded.segment_count; i++) {
        const char *const start = (const char *)(loaded.bias + loaded.segments[i].p_vaddr);
        if (loaded.segments[i].p_type == PT_LOAD && !loaded.start)
            loaded.start = start;
        if (loaded.segments[i].p_type == PT_GNU_EH_FRAME)
            loaded.unwind_index = start;
    }
    return loaded;
}

static int list_if_permanent(struct dl_phdr_info *file, size_t size, void *unused)
{
    (void)size, (void)unused;
    permanent[permanent_count] = read_segments(file);
    permanent_count += haft_loaded_is_permanent(&permanent[permanent_count]);
    return permanent_count == HAFT_COUNT_OF(permanent);
}

static void note_fork(void)
{
    forked = true;
}

__attribute__((constructor(101))) static void list_permanent_files(void)
{
    static haft_fork_hooks hooks = {.rank = HAFT_RANK_OPTIONS, .in_child = note_fork};
    haft_fork_watch(&hooks);
    dl_iterate_phdr(list_if_permanent, NULL);
}

typedef struct search {
    const void *address;
    haft_loaded *loaded;
} search;

static int examine(struct dl_phdr_info *file, size_t size, void *argument)
{
    (void)size;
    const search *const wanted = argument;
    *wanted->loaded = read_segments(file);
    return haft_loaded_segment(wanted->loaded, wanted->address) != NULL;
}

bool haft_loader_find(const void *address, haft_loaded *loaded)
{
    for (size_t i = 0; i < permanent_count; i++)
        if (haft_loaded_segment(&permanent[i], address)) {
            *loaded = permanent[i];
            return true;
        }
    return !forked && !haft_lock_any_held() && dl_iterate_phdr(examine, &(search){address, loaded});
}

#endif

static bool is_marked_nodelete(const haft_loaded *loaded)
{
    for (size_t i = 0; i < loaded->segment_count; i++) {
        if (loaded->segments[i].p_type != PT_DYNAMIC)
            continue;
        const ElfW(Dyn) *entry = (const void *)(loaded->bias + loaded->segments[i].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == DT_FLAGS_1)
                return entry->d_un.d_val & DF_1_NODELETE;
    }
    return false;
}

static bool has_name(const struct link_map *file, const char *name)
{
    const char *const slash = strrchr(file->l_name, '/');
    return strcmp(slash && !strchr(name, '/') ? slash + 1 : file->l_name, name) == 0;
}

/* Extends the list that ends with @p last by the files that @p user needs. */
static const struct link_map *add_needed(const struct link_map *user, const struct link_map *last)
{
    uintptr_t names = 0;
    for (const ElfW(Dyn) *entry = user->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_STRTAB) /* the loader adds the bias only where it can write */
            names = entry->d_un.d_ptr + (entry->d_un.d_ptr < user->l_addr ? user->l_addr : 0);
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
 * without the loader's lock. */
static const struct link_map *last_initial_file(void)
{
    const struct link_map *const first = _r_debug.r_map, *last = first;
    while (last && !(last->l_name[0] && last->l_addr == _r_debug.r_ldbase))
        last = last->l_next;
    for (const struct link_map *user = last ? first : NULL; user;
         user = user == last ? NULL : user->l_next)
        last = add_needed(user, last);
    return last;
}

bool haft_loaded_is_permanent(const haft_loaded *loaded)
{
    static _Atomic(const struct link_map *) last;
    if (!loaded->name[0] || is_marked_nodelete(loaded))
        return true;
    if (!last)
        last = last_initial_file();
    const struct link_map *each = last;
    while (each && each->l_name != loaded->name)
        each = each->l_prev;
    return each != NULL;
}
