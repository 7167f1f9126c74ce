/* Reads the program headers that the loader has mapped. */
#include "finding/site/module.h"

#include "base/section.h"
#include "finding/site/name.h"

#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

enum {
    BUILD_ID_LIMIT = 64
};

typedef struct search {
    void *const *addresses;
    haft_frame *frames;
    uint32_t count;
    uint32_t missing;
} search;

static const ElfW(Phdr) * segment_of(const struct dl_phdr_info *module, uintptr_t address)
{
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *const segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

static const char *build_id_in_notes(const char *notes, size_t size, size_t alignment)
{
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *const note = (const void *)(notes + at);
        const size_t data = haft_round_up(at + sizeof *note + note->n_namesz, alignment);
        at = haft_round_up(data + note->n_descsz, alignment);
        if (at > size || note->n_type != NT_GNU_BUILD_ID || note->n_descsz > BUILD_ID_LIMIT ||
            note->n_namesz != sizeof "GNU" || memcmp(note + 1, "GNU", sizeof "GNU") != 0)
            continue;
        char digits[2 * BUILD_ID_LIMIT + 1] = "";
        for (size_t i = 0; i < 2 * (size_t)note->n_descsz; i++)
            digits[i] = "0123456789abcdef"[(uint8_t)notes[data + i / 2] >> (i % 2 ? 0 : 4) & 15];
        return haft_name_keep(digits);
    }
    return NULL;
}

static const char *build_id_of(const struct dl_phdr_info *module)
{
    const char *id = NULL;
    for (size_t i = 0; i < module->dlpi_phnum && !id; i++) {
        const ElfW(Phdr) *const segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_NOTE)
            id = build_id_in_notes((const char *)(module->dlpi_addr + segment->p_vaddr),
                                   segment->p_memsz, haft_max(segment->p_align, 4));
    }
    return id;
}

/* The loader has no name for the executable, and a library's may be relative. */
static const char *path_of(const struct dl_phdr_info *module)
{
    const char *const name = module->dlpi_name;
    char path[PATH_MAX] = "";
    if (!name[0])
        return readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? haft_name_keep(path) : NULL;
    return haft_name_keep(name[0] != '/' && realpath(name, path) ? path : name);
}

static haft_frame frame_in(const struct dl_phdr_info *module)
{
    const char *const path = path_of(module), *const id = build_id_of(module);
    return (haft_frame){path ? path : "", id ? id : "", 0};
}

/* A module is described once for all its frames, since that may take a system call. */
static int examine(struct dl_phdr_info *module, size_t size, void *argument)
{
    (void)size;
    search *const wanted = argument;
    haft_frame frame = {0};
    for (uint32_t i = 0; i < wanted->count; i++) {
        const uintptr_t address = (uintptr_t)wanted->addresses[i];
        if (!segment_of(module, address))
            continue;
        if (!frame.module)
            frame = frame_in(module);
        frame.offset = address - module->dlpi_addr;
        wanted->frames[i] = frame;
        wanted->missing--;
    }
    return wanted->missing == 0;
}

void haft_module_locate(void *const *addresses, uint32_t count, haft_frame *frames)
{
    if (count == 0)
        return;
    for (uint32_t i = 0; i < count; i++)
        frames[i] = (haft_frame){"", "", (uintptr_t)addresses[i]};
    /* Fork waits for sections, so a child never inherits the loader's lock from here. */
    haft_thread *const section = haft_section_enter();
    dl_iterate_phdr(examine, &(search){addresses, frames, count, count});
    haft_section_leave(section);
}

static bool stays_loaded(const struct dl_phdr_info *module)
{
    if (module->dlpi_phdr == (const void *)getauxval(AT_PHDR))
        return true;
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        if (module->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        const ElfW(Dyn) *entry = (const void *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == DT_FLAGS_1)
                return entry->d_un.d_val & DF_1_NODELETE;
    }
    return false;
}

enum {
    ELSEWHERE,
    CONSTANT,
    CHANGEABLE
};

static int classify(struct dl_phdr_info *module, size_t size, void *address)
{
    (void)size;
    const ElfW(Phdr) *const segment = segment_of(module, (uintptr_t)address);
    if (!segment)
        return ELSEWHERE;
    return !(segment->p_flags & PF_W) && stays_loaded(module) ? CONSTANT : CHANGEABLE;
}

bool haft_module_is_constant(const void *address)
{
    haft_thread *const section = haft_section_enter(); /* for fork, as above */
    const int place = dl_iterate_phdr(classify, (void *)address);
    haft_section_leave(section);
    return place == CONSTANT;
}
