/* Reads a module's dynamic section, as the System V ABI and GNU's hash table lay it out. */
#include "audit/hook/elf.h"

#include "audit/hook/names.h"

#include <sys/auxv.h>
#include <sys/mman.h>

/* What the dynamic section gives for @p tag, or 0. */
static uintptr_t dynamic_value(const audit_elf *module, int64_t tag)
{
    for (const ElfW(Dyn) *entry = module->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader adds the base only where the section is writable. */
static void *dynamic_address(const audit_elf *module, int64_t tag)
{
    const uintptr_t value = dynamic_value(module, tag);
    return (void *)(value && value < module->base ? module->base + value : value);
}

static audit_elf read_module(const haft_loaded *module)
{
    audit_elf read = {.path = module->name,
                      .base = module->bias,
                      .segments = module->segments,
                      .segment_count = module->segment_count};
    for (size_t i = 0; i < read.segment_count; i++)
        if (read.segments[i].p_type == PT_DYNAMIC)
            read.dynamic = (const void *)(read.base + read.segments[i].p_vaddr);
    read.symbols = dynamic_address(&read, DT_SYMTAB);
    read.names = dynamic_address(&read, DT_STRTAB);
    read.gnu_hash = dynamic_address(&read, DT_GNU_HASH);
    return read;
}

audit_elf audit_elf_at(const void *address)
{
    haft_loaded loaded;
    return haft_loader_find(address, &loaded) ? read_module(&loaded) : (audit_elf){.path = ""};
}

static const ElfW(Phdr) * segment_at(const audit_elf *module, uint32_t type, uintptr_t address)
{
    for (size_t i = 0; i < module->segment_count; i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        if (segment->p_type == type && address - module->base - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

bool audit_elf_contains(const audit_elf *module, uintptr_t address)
{
    return segment_at(module, PT_LOAD, address) != NULL;
}

bool audit_elf_is_auditor(const audit_elf *module)
{
    return audit_elf_contains(module, (uintptr_t)audit_elf_is_auditor);
}

/* A bucket gives the first symbol of a run. The last hash of a run has its lowest bit set. */
typedef struct gnu_table {
    uint32_t bucket_count, first_symbol;
    const uint32_t *buckets, *hashes;
} gnu_table;

static gnu_table gnu_table_of(const audit_elf *module)
{
    const uint32_t *header = module->gnu_hash;
    const uint32_t *buckets = header + 4 + header[2] * (sizeof(ElfW(Addr)) / sizeof *header);
    return (gnu_table){header[0], header[1], buckets, buckets + header[0]};
}

static bool ends_run(const gnu_table *table, uint32_t symbol)
{
    return table->hashes[symbol - table->first_symbol] & 1;
}

audit_relocations audit_elf_relocations(const audit_elf *module, bool of_calls)
{
    const ElfW(Rela) *const first = dynamic_address(module, of_calls ? DT_JMPREL : DT_RELA);
    const size_t count = dynamic_value(module, of_calls ? DT_PLTRELSZ : DT_RELASZ) / sizeof *first;
    /* Most relocations only add the base, and the linker puts those first. */
    const size_t skipped = of_calls ? 0 : haft_min(dynamic_value(module, DT_RELACOUNT), count);
    return (audit_relocations){first ? first + skipped : NULL, count - skipped};
}

/* A program that defines no symbol has an empty hash table, which does not tell how many undefined
 * ones it has. Each that it uses is in a relocation. */
static size_t symbols_in_relocations(const audit_elf *module, bool of_calls)
{
    const audit_relocations table = audit_elf_relocations(module, of_calls);
    size_t last = 0;
    for (size_t i = 0; table.first && i < table.count; i++)
        last = haft_max(last, ELF64_R_SYM(table.first[i].r_info));
    return last + 1;
}

size_t audit_elf_symbol_count(const audit_elf *module)
{
    if (!module->gnu_hash) {
        const uint32_t *const hash = dynamic_address(module, DT_HASH);
        return hash ? hash[1] : 0;
    }
    const gnu_table table = gnu_table_of(module);
    uint32_t last = 0;
    for (uint32_t i = 0; i < table.bucket_count; i++)
        last = table.buckets[i] > last ? table.buckets[i] : last;
    if (!last)
        return haft_max(symbols_in_relocations(module, false),
                        symbols_in_relocations(module, true));
    while (!ends_run(&table, last))
        last++;
    return (size_t)last + 1;
}

static bool defines(const audit_elf *module, size_t index, const char *name)
{
    const audit_symbol *symbol = &module->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && strcmp(module->names + symbol->st_name, name) == 0;
}

static bool is_default_version(const audit_elf *module, size_t index)
{
    const ElfW(Versym) hidden = 0x8000, *versions = dynamic_address(module, DT_VERSYM);
    return !versions || !(versions[index] & hidden);
}

audit_symbol *audit_elf_find(const audit_elf *module, const char *name)
{
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    /* Without GNU's table, all symbols are one run. */
    const gnu_table table = module->gnu_hash ? gnu_table_of(module) : (gnu_table){0};
    const size_t count = module->gnu_hash ? SIZE_MAX : audit_elf_symbol_count(module);
    uint32_t index =
        table.bucket_count ? table.buckets[hash % table.bucket_count] : !module->gnu_hash;
    audit_symbol *found = NULL;
    for (; index && index < count; index++) {
        const bool may_fit =
            !module->gnu_hash || (table.hashes[index - table.first_symbol] ^ hash) <= 1;
        if (may_fit && defines(module, index, name)) {
            found = &module->symbols[index];
            if (is_default_version(module, index))
                break;
        }
        if (module->gnu_hash && ends_run(&table, index))
            break;
    }
    return found;
}

uintptr_t audit_elf_address_of(const audit_elf *module, const char *name)
{
    const audit_symbol *symbol = audit_elf_find(module, name);
    return symbol ? module->base + symbol->st_value : 0;
}

bool audit_elf_needs(const audit_elf *module, const char *const *patterns)
{
    for (size_t i = 0, count = audit_elf_symbol_count(module); i < count; i++) {
        const audit_symbol *symbol = &module->symbols[i];
        if (symbol->st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) != STB_WEAK &&
            audit_matches_any(module->names + symbol->st_name, patterns))
            return true;
    }
    return false;
}

bool audit_elf_set_writable(const audit_elf *module, void *start, size_t bytes, bool writable)
{
    const uintptr_t page_mask = ~(getauxval(AT_PAGESZ) - 1), address = (uintptr_t)start;
    const ElfW(Phdr) *load = segment_at(module, PT_LOAD, address);
    const ElfW(Phdr) *relro = segment_at(module, PT_GNU_RELRO, address);
    if (!load)
        return false;
    /* After relocation the loader protects only the whole pages of that segment. */
    bool in_relro =
        relro && address < ((module->base + relro->p_vaddr + relro->p_memsz) & page_mask);
    if (load->p_flags & PF_W && !in_relro)
        return true;
    int protection = PROT_READ | (load->p_flags & PF_X ? PROT_EXEC : 0);
    return mprotect((void *)(address & page_mask), address + bytes - (address & page_mask),
                    writable ? protection | PROT_WRITE : protection) == 0;
}

typedef struct module_search {
    bool (*visit)(const audit_elf *, void *);
    void *argument;
} module_search;

static int visit_module(struct dl_phdr_info *module, size_t size, void *argument)
{
    (void)size;
    const module_search *search = argument;
    const audit_elf read = read_module(&(haft_loaded){.name = module->dlpi_name,
                                                      .bias = module->dlpi_addr,
                                                      .segments = module->dlpi_phdr,
                                                      .segment_count = module->dlpi_phnum});
    return search->visit(&read, search->argument);
}

bool audit_find_module(bool (*visit)(const audit_elf *module, void *argument), void *argument)
{
    return dl_iterate_phdr(visit_module, &(module_search){visit, argument}) != 0;
}

static bool is_definer(const audit_elf *module, void *argument)
{
    audit_definition *const wanted = argument;
    wanted->module = *module;
    wanted->address = audit_elf_is_auditor(module) ? 0 : audit_elf_address_of(module, wanted->name);
    return wanted->address != 0;
}

audit_definition audit_find_definition(const char *name)
{
    audit_definition wanted = {.name = name};
    return audit_find_module(is_definer, &wanted) ? wanted : (audit_definition){.name = name};
}
