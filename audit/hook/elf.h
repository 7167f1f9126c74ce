/* The dynamic symbols and relocations of a loaded module, read from memory. The loader's own
 * functions will not do: dlopen would run a library's constructors before their turn. Nothing here
 * allocates. */
#ifndef HAFT_AUDIT_HOOK_ELF_H
#define HAFT_AUDIT_HOOK_ELF_H

#include "finding/site/loader.h"

/* For the few functions that the auditor defines for the whole process. */
#define AUDIT_EXPORT __attribute__((visibility("default")))

typedef ElfW(Sym) audit_symbol;

typedef struct audit_elf {
    const char *path; /* empty for the main program */
    uintptr_t base;
    const ElfW(Phdr) * segments;
    size_t segment_count;
    const ElfW(Dyn) * dynamic;
    audit_symbol *symbols; /* NULL if it has none */
    const char *names;
    const uint32_t *gnu_hash;
} audit_elf;

/* The module that holds @p address; if there is none, one with no path, segments or symbols. */
audit_elf audit_elf_at(const void *address);

bool audit_elf_contains(const audit_elf *module, uintptr_t address);

bool audit_elf_is_auditor(const audit_elf *module);

/* Counts the undefined ones too. */
size_t audit_elf_symbol_count(const audit_elf *module);

/* The module's own definition of @p name, or NULL. Of several versions it is the default one. */
audit_symbol *audit_elf_find(const audit_elf *module, const char *name);

/* The address of that definition, or 0. */
uintptr_t audit_elf_address_of(const audit_elf *module, const char *name);

/* Whether it has a strong reference to a symbol that matches; see audit_matches_any. */
bool audit_elf_needs(const audit_elf *module, const char *const *patterns);

/* Makes bytes of one segment writable, or gives them back the protection that the loader gave. */
bool audit_elf_set_writable(const audit_elf *module, void *start, size_t bytes, bool writable);

typedef struct audit_relocations {
    const ElfW(Rela) * first;
    size_t count;
} audit_relocations;

/* A module has two tables of them: one of calls, and one of data. */
audit_relocations audit_elf_relocations(const audit_elf *module, bool of_calls);

/* Visits the modules in the order in which they were loaded, until @p visit returns true. Returns
 * whether it did. The loader's lock is held meanwhile. */
bool audit_find_module(bool (*visit)(const audit_elf *module, void *argument), void *argument);

typedef struct audit_definition {
    const char *name;
    uintptr_t address; /* 0 if there is none */
    audit_elf module;
} audit_definition;

/* The first definition of @p name outside the auditor. */
audit_definition audit_find_definition(const char *name);

#endif
