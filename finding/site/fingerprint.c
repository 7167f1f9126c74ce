/* A digest of the parts of a binary that turn an address into a line and a name. The code would not
 * do, since a comment moves lines and leaves the code alone. The whole file would, but every rank
 * would have to read it, and many compilers at computing centres write no build id.
 *
 * Findings files store the digest, so how it is computed must never change. */
#include "finding/site/fingerprint.h"

#include "base/common.h"
#include "finding/site/elf_file.h"

static uint64_t add_word(uint64_t digest, uint64_t word)
{
    digest = (digest ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return digest ^ digest >> 32;
}

static uint64_t add_bytes(uint64_t digest, const char *bytes, size_t size)
{
    uint64_t word = 0;
    for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        digest = add_word(digest, word);
    }
    memcpy(&word, bytes, size);
    return add_word(digest, word);
}

static bool gives_names(const ElfW(Shdr) * section, const char *names, size_t names_size)
{
    static const char *const by_name[] = {".debug_line", ".zdebug_line", ".gnu_debuglink"};
    for (size_t row = 0; row < HAFT_COUNT_OF(by_name); row++)
        if (haft_lies_within(section->sh_name, strlen(by_name[row]), names_size) &&
            memcmp(names + section->sh_name, by_name[row], strlen(by_name[row])) == 0)
            return true;
    return section->sh_type == SHT_SYMTAB || section->sh_type == SHT_DYNSYM ||
           section->sh_type == SHT_STRTAB;
}

static uint64_t digest_of(const haft_elf_file *file)
{
    const ElfW(Shdr) *const names =
        haft_elf_section(file, ((const ElfW(Ehdr) *)file->bytes)->e_shstrndx);
    if (!names)
        return add_bytes(file->size, file->bytes, file->size);
    uint64_t digest =
        add_bytes(file->size, (const char *)file->sections, file->section_count * sizeof *names);
    for (size_t number = 0; number < file->section_count; number++) {
        const ElfW(Shdr) *const each = haft_elf_section(file, number);
        if (each && gives_names(each, file->bytes + names->sh_offset, names->sh_size))
            digest = add_bytes(digest, file->bytes + each->sh_offset, each->sh_size);
    }
    return digest;
}

void haft_fingerprint(const char *path, char digits[HAFT_FINGERPRINT_SIZE])
{
    const haft_elf_file file = haft_elf_file_open(path);
    if (!file.bytes) {
        memcpy(digits, HAFT_FINGERPRINT_UNKNOWN, sizeof HAFT_FINGERPRINT_UNKNOWN);
        return;
    }
    uint64_t digest = digest_of(&file);
    haft_elf_file_close(&file);
    for (size_t index = 0; index < HAFT_FINGERPRINT_SIZE - 1; index++, digest >>= 4)
        digits[index] = "0123456789abcdef"[digest & 15];
    digits[HAFT_FINGERPRINT_SIZE - 1] = '\0';
}
