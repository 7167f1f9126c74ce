/* Describes the executable or library that holds an address. It reads the headers that the
 * loader has mapped. The loader tells nobody of a dlclose, and often puts the next library at
 * the same address. So a module is known by its address, its name and its build id or else its
 * first bytes, and whoever remembers one that can be unloaded checks those again before each use.
 */
#include "finding/site/module.h"

#include "base/options.h"
#include "base/pages.h"
#include "finding/site/fingerprint.h"
#include "finding/site/intern.h"
#include "finding/site/loader.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    BUILD_ID_LIMIT = 64,
    PROC_PATH_SIZE = 72,
    HEAD_SIZE = 1024 /* the ELF header, the program headers and, as linkers lay it out, the id */
};

typedef struct record {
    haft_module module;
    _Atomic uintptr_t loaded_in; /* the latest haft_loader_epoch in which it was found */
    const char *start, *name;    /* the loader's */
    char build_id[2 * BUILD_ID_LIMIT + 1];
    uint16_t mark_offset, mark_size; /* the part of the head that tells it from other files */
    char head[HEAD_SIZE];
} record;

_Atomic uintptr_t haft_loader_epoch;

static const haft_module nowhere = {.path = "", .build_id = ""};

/* The build id's note among those of @p segment, or NULL. */
static const unsigned char *build_id_in(const ElfW(Phdr) * segment, uintptr_t bias, size_t *size)
{
    const unsigned char *const notes = (const void *)(bias + segment->p_vaddr);
    const size_t alignment = haft_max(segment->p_align, 4);
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
        const ElfW(Nhdr) *const note = (const void *)(notes + at);
        const size_t data = haft_round_up(at + sizeof *note + note->n_namesz, alignment);
        at = haft_round_up(data + note->n_descsz, alignment);
        *size = note->n_descsz;
        if (at <= segment->p_memsz && note->n_type == NT_GNU_BUILD_ID && *size <= BUILD_ID_LIMIT &&
            note->n_namesz == sizeof "GNU" && memcmp(note + 1, "GNU", sizeof "GNU") == 0)
            return notes + data;
    }
    return NULL;
}

/* Also makes it the record's mark, if it lies in the head. */
static void write_build_id(const haft_loaded *loaded, record *into)
{
    const unsigned char *id = NULL;
    size_t size = 0;
    for (size_t i = 0; i < loaded->segment_count && !id; i++)
        if (loaded->segments[i].p_type == PT_NOTE)
            id = build_id_in(&loaded->segments[i], loaded->bias, &size);
    for (size_t i = 0; id && i < 2 * size; i++)
        into->build_id[i] = "0123456789abcdef"[id[i / 2] >> (i % 2 ? 0 : 4) & 15];
    const uintptr_t offset = (uintptr_t)id - (uintptr_t)into->start;
    const bool is_mark = id && size >= sizeof(uint64_t) && offset <= HEAD_SIZE - size;
    into->mark_offset = is_mark ? (uint16_t)offset : 0;
    into->mark_size = is_mark ? (uint16_t)size : HEAD_SIZE;
}

static const char replaced_mark[] = " (deleted)";

/* The process's own folder in /proc. "/proc/self" is the main thread's, and shows no files once
 * that thread has ended. The calling thread's number then serves, which unlike "/proc/thread-self"
 * has map_files. */
static const char *own_proc_file(char path[static PROC_PATH_SIZE], const char *name)
{
    if (readlink("/proc/self/exe", path, 1) > 0)
        snprintf(path, PROC_PATH_SIZE, "/proc/self/%s", name);
    else
        snprintf(path, PROC_PATH_SIZE, "/proc/%d/%s", (int)syscall(SYS_gettid), name);
    return path;
}

/* Asks the kernel for the name that the mapped file has now, and writes it in the zeroed @p path.
 * If the file has been replaced, the name ends in the mark above. */
static void read_present_path(const haft_loaded *loaded, char path[PATH_MAX])
{
    const size_t page = haft_page_size();
    char mapping[48] = "", link[PROC_PATH_SIZE];
    for (size_t i = 0; i < loaded->segment_count && !mapping[0]; i++) {
        const uintptr_t start = loaded->bias + loaded->segments[i].p_vaddr;
        if (loaded->segments[i].p_type == PT_LOAD)
            snprintf(mapping, sizeof mapping, "map_files/%" PRIxPTR "-%zx", start & -page,
                     haft_round_up(start + loaded->segments[i].p_filesz, page));
    }
    if (readlink(own_proc_file(link, mapping), path, PATH_MAX - 1) <= 0 &&
        (loaded->name[0] || readlink(own_proc_file(link, "exe"), path, PATH_MAX - 1) <= 0))
        strncpy(path, loaded->name, PATH_MAX - 1);
}

/* A new record, or NULL without memory. */
static const record *describe_file(const haft_loaded *loaded)
{
    char *const path = haft_pages_map(PATH_MAX, 0); /* too large for a small stack */
    record *const added = path ? haft_pages_keep(sizeof *added) : NULL;
    if (!added) {
        haft_pages_unmap(path, PATH_MAX);
        return NULL;
    }
    read_present_path(loaded, path);
    char *const mark = strstr(path, replaced_mark);
    const bool replaced = mark && strcmp(mark, replaced_mark) == 0;

    added->start = haft_loaded_part(loaded, PT_LOAD);
    write_build_id(loaded, added);
    char link[PROC_PATH_SIZE];
    /* Only the command, which reads the findings file, has a use for a fingerprint. */
    if (!added->build_id[0] && haft_option_text(HAFT_OPTION_OUT)[0])
        haft_fingerprint(replaced && !loaded->name[0] ? own_proc_file(link, "exe") : path,
                         added->build_id);

    /* The loader has no name for the executable, and a library's may be relative to a folder that
     * the program has left. */
    if (replaced)
        *mark = '\0';
    added->name = haft_name_keep(loaded->name);
    added->module = (haft_module){
        loaded->name[0] == '/' ? added->name : haft_name_keep(path), added->build_id, loaded->bias,
        haft_loaded_part(loaded, PT_GNU_EH_FRAME), haft_loaded_is_permanent(loaded)};
    haft_pages_unmap(path, PATH_MAX);
    if (!added->module.permanent)
        memcpy(added->head, added->start, HEAD_SIZE);
    return added->name && added->module.path ? added : NULL;
}

static bool matches(const void *stored, const void *wanted)
{
    const record *const known = stored;
    const haft_loaded *const loaded = wanted;
    return known->start == haft_loaded_part(loaded, PT_LOAD) &&
           (known->module.permanent ||
            (memcmp(known->head + known->mark_offset, known->start + known->mark_offset,
                    known->mark_size) == 0 &&
             strcmp(known->name, loaded->name) == 0));
}

static const record *find_or_add(const haft_loaded *loaded)
{
    static haft_intern_table modules;
    /* Thousands of plugins may come and go at one address. */
    const char *const start = haft_loaded_part(loaded, PT_LOAD), *const name = loaded->name;
    const uint64_t hash = haft_hash_bytes(haft_hash_bytes((uintptr_t)start, name, strlen(name)),
                                          start, name[0] ? HEAD_SIZE : 0);
    const record *const known = haft_intern_find(&modules, hash, matches, loaded);
    const int saved_errno = errno;
    const record *const added = known ? NULL : describe_file(loaded);
    errno = saved_errno;
    return added ? haft_intern(&modules, hash, matches, loaded, added) : known;
}

const haft_module *haft_module_at(const void *address)
{
    static _Atomic(const record *) recent[256]; /* by address */
    haft_loaded loaded;
    if (!haft_loader_find(address, &loaded))
        return &nowhere;
    _Atomic(const record *) *const place = &recent[haft_mix(loaded.bias) % HAFT_COUNT_OF(recent)];
    const record *found = *place;
    if (!found || !matches(found, &loaded))
        *place = found = find_or_add(&loaded);
    return found ? &found->module : NULL;
}

bool haft_module_holds(const haft_module *module, const void *address)
{
    haft_loaded loaded;
    if (module == &nowhere)
        return !haft_loader_find(address, &loaded);
    record *const known = (record *)module;
    const uintptr_t epoch = haft_loader_epoch;
    if (epoch && haft_peek(&known->loaded_in) == epoch)
        return true;
    const bool holds = haft_loader_find(address, &loaded) && matches(known, &loaded);
    if (holds && epoch)
        haft_poke(&known->loaded_in, epoch);
    return holds;
}

bool haft_module_is_constant(const void *address)
{
    haft_loaded loaded;
    const ElfW(Phdr) *const segment = haft_loader_segment(address, &loaded);
    return segment && !(segment->p_flags & PF_W) && haft_loaded_is_permanent(&loaded);
}
