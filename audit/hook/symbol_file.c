/* Searches the symbol table of the running program's file. */
#include "audit/hook/symbol_file.h"

#include "finding/site/elf_file.h"

static uintptr_t find_in_table(const char *file, const ElfW(Shdr) * table, const ElfW(Shdr) * names,
                               const char *name)
{
    const char *const text = file + names->sh_offset;
    const size_t length = strlen(name) + 1;
    if (!memmem(text, names->sh_size, name, length))
        return 0;
    for (size_t at = 0; at + sizeof(audit_symbol) <= table->sh_size; at += sizeof(audit_symbol)) {
        audit_symbol symbol;
        memcpy(&symbol, file + table->sh_offset + at, sizeof symbol);
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
            haft_lies_within(symbol.st_name, length, names->sh_size) &&
            memcmp(text + symbol.st_name, name, length) == 0)
            return symbol.st_value;
    }
    return 0;
}

static uintptr_t find_in_file(const audit_elf *program, const haft_elf_file *file, const char *name)
{
    const uint64_t segments = ((const ElfW(Ehdr) *)file->bytes)->e_phoff;
    const size_t size = program->segment_count * sizeof *program->segments;
    /* The file is the loader's own if the program was started by naming that. */
    if (!haft_lies_within(segments, size, file->size) ||
        memcmp(file->bytes + segments, program->segments, size) != 0)
        return 0;
    for (size_t number = 0; number < file->section_count; number++) {
        const ElfW(Shdr) *const table = haft_elf_section(file, number);
        const ElfW(Shdr) *const names =
            table && table->sh_type == SHT_SYMTAB ? haft_elf_section(file, table->sh_link) : NULL;
        if (names)
            return find_in_table(file->bytes, table, names, name);
    }
    return 0;
}

uintptr_t audit_program_function(const audit_elf *program, const char *name)
{
    const haft_elf_file file = haft_elf_file_open("/proc/self/exe");
    const uintptr_t offset = file.bytes ? find_in_file(program, &file, name) : 0;
    haft_elf_file_close(&file);
    return offset ? program->base + offset : 0;
}
