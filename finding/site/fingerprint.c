/* A digest of the parts of a binary that turn an address into a line and a name. The code would not
 * do, since a comment moves lines and leaves the code alone. The whole file would, but every rank
 * would have to read it, and many compilers at computing centres write no build id.
 *
 * Findings files store the digest, so how it is computed must never change. */
#include "finding/site/fingerprint.h"

#include "base/common.h"
#include "base/io.h"

#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>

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

static bool lies_within(uint64_t offset, uint64_t length, size_t size)
{
    return offset <= size && length <= size - offset;
}

static bool gives_names(const ElfW(Shdr) * section, const char *names, size_t names_size)
{
    static const char *const by_name[] = {".debug_line", ".zdebug_line", ".gnu_debuglink"};
    for (size_t row = 0; row < HAFT_COUNT_OF(by_name); row++)
        if (lies_within(section->sh_name, strlen(by_name[row]), names_size) &&
            memcmp(names + section->sh_name, by_name[row], strlen(by_name[row])) == 0)
            return true;
    return section->sh_type == SHT_SYMTAB || section->sh_type == SHT_DYNSYM ||
           section->sh_type == SHT_STRTAB;
}

static uint64_t digest_of(const char *file, size_t size)
{
    const ElfW(Ehdr) *const header = (const void *)file;
    const size_t table_size = header->e_shnum * sizeof(ElfW(Shdr));
    if (!lies_within(header->e_shoff, table_size, size) || header->e_shoff % sizeof(size_t) ||
        header->e_shstrndx >= header->e_shnum)
        return add_bytes(size, file, size);
    const ElfW(Shdr) *const sections = (const void *)(file + header->e_shoff);
    const ElfW(Shdr) *const names = &sections[header->e_shstrndx];
    if (!lies_within(names->sh_offset, names->sh_size, size))
        return add_bytes(size, file, size);
    uint64_t digest = add_bytes(size, (const char *)sections, table_size);
    for (const ElfW(Shdr) *each = sections; each < sections + header->e_shnum; each++)
        if (lies_within(each->sh_offset, each->sh_size, size) &&
            gives_names(each, file + names->sh_offset, names->sh_size))
            digest = add_bytes(digest, file + each->sh_offset, each->sh_size);
    return digest;
}

void haft_fingerprint(const char *path, char digits[HAFT_FINGERPRINT_SIZE])
{
    const int descriptor = haft_open(path, O_RDONLY | O_NONBLOCK);
    struct stat status;
    const size_t size = fstat(descriptor, &status) == 0 ? (size_t)status.st_size : 0;
    void *const file = size >= sizeof(ElfW(Ehdr))
                           ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                           : MAP_FAILED;
    haft_close(descriptor);
    if (file == MAP_FAILED) {
        memcpy(digits, HAFT_FINGERPRINT_UNKNOWN, sizeof HAFT_FINGERPRINT_UNKNOWN);
        return;
    }
    uint64_t digest = digest_of(file, size);
    munmap(file, size);
    for (size_t index = 0; index < HAFT_FINGERPRINT_SIZE - 1; index++, digest >>= 4)
        digits[index] = "0123456789abcdef"[digest & 15];
    digits[HAFT_FINGERPRINT_SIZE - 1] = '\0';
}
