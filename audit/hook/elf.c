/* Reads a module's dynamic section, as the System V ABI and GNU's hash table lay it out. */
#include "audit/hook/elf.h"

#include "audit/hook/names.h"

#include <sys/auxv.h>
#include <sys/mman.h>

static void read_dynamic(audit_elf *module, const ElfW(Dyn) * entry)
{
    for (module->dynamic = entry; entry->d_tag != DT_NULL; entry++) {
        /* The loader adds the base only where the section is writable. */
        uintptr_t value = entry->d_un.d_val;
        void *address = (void *)(value < module->base ? module->base + value : value);
        switch (entry->d_tag) {
        case DT_SYMTAB:
            module->symbols = address;
            break;
        case DT_STRTAB:
            module->names = address;
            break;
        case DT_HASH:
            module->hash = address;
            break;
        case DT_GNU_HASH:
            module->gnu_hash = address;
            break;
        case DT_VERSYM:
            module->versions = address;
            break;
        case DT_RELA:
        case DT_JMPREL:
            module->relocations[entry->d_tag == DT_JMPREL].first = address;
            break;
        case DT_RELASZ:
        case DT_PLTRELSZ:
            module->relocations[entry->d_tag == DT_PLTRELSZ].bytes = value;
            break;
        default:
            break;
        }
    }
}

static audit_elf read_module(const haft_loaded *module)
{
    audit_elf read = {.path = module->name,
                      .base = module->bias,
                      .segments = module->segments,
                      .segment_count = module->segment_count};
    for (size_t i = 0; i < read.segment_count; i++)
        if (read.segments[i].p_type == PT_DYNAMIC)
            read_dynamic(&read, (const void *)(read.base + read.segments[i].p_vaddr));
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

/* A program that defines no symbol has an empty hash table, which does not tell how many undefined
 * ones it has. Each that it uses is in a relocation. */
static size_t symbols_in_relocations(const audit_elf *module)
{
    size_t last = 0;
    for (size_t table = 0; table < HAFT_COUNT_OF(module->relocations); table++)
        for (size_t i = 0; i < module->relocations[table].bytes / sizeof(ElfW(Rela)); i++)
            last = haft_max(last, ELF64_R_SYM(module->relocations[table].first[i].r_info));
    return last + 1;
}

size_t audit_elf_symbol_count(const audit_elf *module)
{
    if (!module->gnu_hash)
        return module->hash ? module->hash[1] : 0;
    const gnu_table table = gnu_table_of(module);
    uint32_t last = 0;
    for (uint32_t i = 0; i < table.bucket_count; i++)
        last = table.buckets[i] > last ? table.buckets[i] : last;
    if (!last)
        return symbols_in_relocations(module);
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
    const ElfW(Versym) hidden = 0x8000;
    return !module->versions || !(module->versions[index] & hidden);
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
        if (defines(module, index, name)) {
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

static bool rebind_slot(const audit_elf *module, const ElfW(Rela) * relocation,
                        audit_elf_rebinder *rebinder, const void *argument)
{
    const audit_symbol *symbol = &module->symbols[ELF64_R_SYM(relocation->r_info)];
    const int type = ELF64_ST_TYPE(symbol->st_info);
    if (!symbol->st_name || (type != STT_FUNC && type != STT_NOTYPE))
        return true;
    void *slot = (void *)(module->base + relocation->r_offset);
    uintptr_t address;
    memcpy(&address, slot, sizeof address);
    const uintptr_t wanted = rebinder(module->names + symbol->st_name, address, argument);
    if (wanted == address)
        return true;
    if (!audit_elf_set_writable(module, slot, sizeof wanted, true))
        return false;
    memcpy(slot, &wanted, sizeof wanted);
    return audit_elf_set_writable(module, slot, sizeof wanted, false);
}

bool audit_elf_rebind(const audit_elf *module, audit_elf_rebinder *rebinder, const void *argument)
{
    for (size_t table = 0; table < 2; table++)
        for (size_t i = 0; i < module->relocations[table].bytes / sizeof(ElfW(Rela)); i++)
            if (!rebind_slot(module, &module->relocations[table].first[i], rebinder, argument))
                return false;
    return true;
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

static int read_load_count(struct dl_phdr_info *module, size_t size, void *count)
{
    (void)size;
    *(uint64_t *)count = module->dlpi_adds;
    return 1;
}

bool audit_modules_added(void)
{
    static _Atomic uint64_t seen;
    uint64_t count = 0;
    dl_iterate_phdr(read_load_count, &count);
    return atomic_exchange(&seen, count) != count;
}
