/* A binary's file, mapped for the parts that the loader leaves out. It may hold any bytes. Nothing
 * here allocates or locks. */
#ifndef HAFT_FINDING_SITE_ELF_FILE_H
#define HAFT_FINDING_SITE_ELF_FILE_H

#include <link.h>
#include <stdbool.h>

typedef struct haft_elf_file {
    const char *bytes; /* at least a header; NULL if the file cannot be read */
    size_t size;
    const ElfW(Shdr) * sections;
    size_t section_count; /* 0 if their table is damaged */
} haft_elf_file;

haft_elf_file haft_elf_file_open(const char *path);
void haft_elf_file_close(const haft_elf_file *file);

static inline bool haft_lies_within(uint64_t offset, uint64_t length, size_t size)
{
    return offset <= size && length <= size - offset;
}

/* The section with this number; NULL if there is none, or its bytes are not all in the file. */
const ElfW(Shdr) * haft_elf_section(const haft_elf_file *file, size_t number);

#endif
