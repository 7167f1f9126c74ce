/* glibc 2.35 and later have _dl_find_object, which takes no lock and may be called from a signal
 * handler. Older C libraries offer only dl_iterate_phdr, which locks the loader's list. */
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

typedef struct search {
    const void *address;
    haft_loaded *loaded;
} search;

static int examine(struct dl_phdr_info *each, size_t size, void *argument)
{
    (void)size;
    haft_loaded *const loaded = ((search *)argument)->loaded;
    *loaded = (haft_loaded){NULL, each->dlpi_name, each->dlpi_addr,
                            NULL, each->dlpi_phdr, each->dlpi_phnum};
    for (const ElfW(Phdr) *segment = each->dlpi_phdr; segment < each->dlpi_phdr + each->dlpi_phnum;
         segment++) {
        const char *const start = (const char *)(loaded->bias + segment->p_vaddr);
        if (segment->p_type == PT_LOAD && !loaded->start)
            loaded->start = start;
        if (segment->p_type == PT_GNU_EH_FRAME)
            loaded->unwind_index = start;
    }
    return haft_loaded_segment(loaded, ((search *)argument)->address) != NULL;
}

bool haft_loader_find(const void *address, haft_loaded *loaded)
{
    return !haft_lock_any_held() && dl_iterate_phdr(examine, &(search){address, loaded});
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

/* The loader lists itself among the files that the program started with, so those before it are
 * never unloaded, and that part of its list can be read without its lock. */
static bool precedes_the_loader(const haft_loaded *loaded)
{
    for (const struct link_map *each = _r_debug.r_map; each; each = each->l_next) {
        if (each->l_name == loaded->name)
            return true;
        if (each->l_name[0] && each->l_addr == _r_debug.r_ldbase)
            break;
    }
    return false;
}

bool haft_loaded_is_permanent(const haft_loaded *loaded)
{
    return !loaded->name[0] || is_marked_nodelete(loaded) || precedes_the_loader(loaded);
}
