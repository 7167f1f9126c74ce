/* Maps a binary, and checks its table of sections. */
#include "finding/site/elf_file.h"

#include "base/io.h"

#include <sys/mman.h>
#include <sys/stat.h>

haft_elf_file haft_elf_file_open(const char *path)
{
    const int descriptor = haft_open(path, O_RDONLY | O_NONBLOCK);
    struct stat status;
    const size_t size = fstat(descriptor, &status) == 0 ? (size_t)status.st_size : 0;
    const ElfW(Ehdr) *const header = size >= sizeof *header
                                         ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                                         : MAP_FAILED;
    haft_close(descriptor);
    if (header == MAP_FAILED)
        return (haft_elf_file){0};
    haft_elf_file file = {.bytes = (const char *)header, .size = size};
    if (haft_lies_within(header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr)), size) &&
        header->e_shoff % sizeof(size_t) == 0) {
        file.sections = (const void *)(file.bytes + header->e_shoff);
        file.section_count = header->e_shnum;
    }
    return file;
}

void haft_elf_file_close(const haft_elf_file *file)
{
    if (file->bytes)
        munmap((void *)file->bytes, file->size);
}

const ElfW(Shdr) * haft_elf_section(const haft_elf_file *file, size_t number)
{
    const ElfW(Shdr) *const section = number < file->section_count ? &file->sections[number] : NULL;
    return section && haft_lies_within(section->sh_offset, section->sh_size, file->size) ? section
                                                                                         : NULL;
}
