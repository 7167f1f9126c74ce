/* Reads the interpreter's frames from memory, as sampling profilers do. Its functions for that need
 * the GIL and allocate, and waiting for the GIL inside MPI or malloc could deadlock a correct
 * program. No lock is needed: only a thread itself changes its frames, and they keep their code
 * objects alive. So haft needs no Python to build, but one row of offsets for each version. */
#include "audit/python.h"

#include "audit/hook/elf.h"
#include "finding/text.h"

/* Offsets in CPython's structures on a 64-bit system. Frames changed their form in 3.11. */
typedef struct layout {
    char version[6];
    uint8_t cframe, top_frame;                 /* PyThreadState; `cframe` may lie between */
    uint8_t back, code, instruction, owner;    /* a frame */
    uint8_t file, name, first_line, code_size; /* PyCodeObject */
    uint8_t ascii_text, other_text;            /* a string */
    uint8_t index_unit; /* the bytes in which `instruction` counts; 0 if it is a pointer */
} layout;

/* clang-format off */
static const layout layouts[] = {
    {"3.9.",   0, 24,   24, 32, 104,  0,   104, 112, 40, 176,   48, 72,   1},
    {"3.10.",  0, 24,   24, 32,  96,  0,   104, 112, 40, 176,   48, 72,   2},
    {"3.11.", 56,  8,   48, 32,  56, 69,   112, 120, 72, 184,   48, 72,   0},
    {"3.12.", 56,  0,    8,  0,  56, 70,   112, 120, 68, 192,   40, 56,   0},
    {"3.13.",  0, 72,    8,  0,  56, 70,   112, 120, 68, 200,   40, 56,   0},
    {"3.14.",  0, 72,    8,  0,  56, 74,   112, 120, 68, 208,   40, 56,   0},
    {"3.15.",  0, 72,    8,  0,  56, 74,   112, 120, 68, 208,   40, 56,   0},
};
/* clang-format on */

/* What all these versions share. */
enum {
    OBJECT_TYPE = 8,
    OBJECT_LENGTH = 16,
    TYPE_BASIC_SIZE = 32,
    TYPE_DEALLOCATOR = 48,
    STRING_STATE = 32,
    CODE_FIRST_TRACEABLE = -16, /* from the bytecode, which follows the code object */
    POINTER_TAG = 3,            /* low bits of a frame's `code` */
    OWNED_BY_GENERATOR = 1,
    OWNED_BY_INTERPRETER = 3, /* from here on, no Python function's frame */
};

static struct {
    int (*is_initialized)(void);
    const char *(*thread_state)(void);
    int (*line_at)(const char *code, int offset);
    const char *code_type;
    void (*free_code)(void *code);
    layout at;
    uintptr_t code_start, code_size; /* the interpreter's machine code */
} python;

atomic_bool audit_python;

#define FIELD(type, object, offset) (*(type const *)((object) + (offset)))

/* dlsym would allocate in each process that has no Python. */
static const void *symbol(const char *name)
{
    return (const void *)audit_find_definition(name).address;
}

static const layout *find_layout(void)
{
    const char *(*const version)(void) = symbol("Py_GetVersion");
    if (!version || !(python.is_initialized = symbol("Py_IsInitialized")) ||
        !(python.thread_state = symbol("PyGILState_GetThisThreadState")) ||
        !(python.line_at = symbol("PyCode_Addr2Line")) ||
        !(python.code_type = symbol("PyCode_Type")))
        return NULL;
    /* A free-threaded build has a longer header on each object. */
    if (FIELD(void *, python.code_type, OBJECT_TYPE) != symbol("PyType_Type"))
        return NULL;
    for (const layout *each = layouts; each < layouts + HAFT_COUNT_OF(layouts); each++)
        if (strncmp(version(), each->version, strlen(each->version)) == 0 &&
            FIELD(size_t, python.code_type, TYPE_BASIC_SIZE) == each->code_size)
            return each;
    return NULL;
}

/* A code object can be freed and its address used again. Then this count has risen. */
static _Atomic uint32_t *frees_at(const void *code)
{
    static _Atomic uint32_t counts[1024];
    return &counts[(uintptr_t)code / 16 % HAFT_COUNT_OF(counts)];
}

/* The names of the two files of the import machinery, as string objects. Code keeps them alive. */
static _Atomic(const char *) import_files[2];

static void free_code(void *code)
{
    for (size_t i = 0; i < HAFT_COUNT_OF(import_files); i++)
        if (haft_peek(&import_files[i]) == FIELD(char *, (char *)code, python.at.file))
            haft_poke(&import_files[i], NULL);
    ++*frees_at(code);
    python.free_code(code);
}

__attribute__((constructor)) static void look_for_python(void)
{
    const layout *const found = find_layout();
    haft_loaded module;
    const void *const inside = (const void *)python.line_at;
    const ElfW(Phdr) *const code = found ? haft_loader_segment(inside, &module) : NULL;
    if (!code)
        return;
    python.at = *found;
    void (**const deallocator)(void *) = (void *)(python.code_type + TYPE_DEALLOCATOR);
    python.free_code = *deallocator;
    /* Release: a running interpreter may call it at once. */
    __atomic_store_n(deallocator, free_code, __ATOMIC_RELEASE);
    python.code_start = module.bias + code->p_vaddr;
    python.code_size = code->p_memsz;
    audit_python = true;
}

void audit_python_look_again(void)
{
    static atomic_bool looked;
    if (audit_python || atomic_exchange(&looked, true))
        return;
    look_for_python();
    if (!audit_python)
        haft_print_line("findings will have no Python lines: haft reads those of CPython 3.9 to "
                        "3.15, with the GIL");
}

/* Some bytes of an object, in characters of `width` bytes. */
typedef struct span {
    const char *bytes;
    size_t size, width;
} span;

HAFT_INLINE span text_of(const char *string)
{
    const uint8_t state = FIELD(uint8_t, string, STRING_STATE);
    const bool compact = state & 0x20, ascii = state & 0x40;
    const size_t width = state >> 2 & 7;
    const char *const text =
        string + (compact && ascii ? python.at.ascii_text : python.at.other_text);
    return (span){compact ? text : FIELD(char *, text, 0),
                  width * haft_min(FIELD(size_t, string, OBJECT_LENGTH), HAFT_NAME_LIMIT), width};
}

/* The stored copy of @p prefix and @p text, as UTF-8. NULL without memory. */
static const char *keep_text(const char *prefix, span text)
{
    char name[HAFT_NAME_LIMIT + sizeof(uint32_t)];
    char *out = stpcpy(name, prefix);
    for (const char *at = text.bytes; at < text.bytes + text.size && out < name + HAFT_NAME_LIMIT;
         at += text.width) {
        const uint32_t point = text.width == 1   ? FIELD(uint8_t, at, 0)
                               : text.width == 2 ? FIELD(uint16_t, at, 0)
                                                 : FIELD(uint32_t, at, 0);
        /* Python keeps a byte of a file name that is no UTF-8 as a lone surrogate. */
        if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
            *out++ = (char)point;
            continue;
        }
        int further = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
        *out++ = (char)(0xff80 >> further | point >> 6 * further);
        while (further--)
            *out++ = (char)(0x80 | (point >> 6 * further & 0x3f));
    }
    *out = '\0';
    return haft_name_keep(name);
}

/* To a site, a Python function is a module of its own; see HAFT_SCRIPT_MARK. */
__attribute__((noinline)) static const haft_module *module_of(const char *code)
{
    static haft_intern_table modules;
    const haft_module module = {
        .path = keep_text("", text_of(FIELD(char *, code, python.at.file))),
        .build_id = keep_text(HAFT_SCRIPT_MARK, text_of(FIELD(char *, code, python.at.name)))};
    return module.path && module.build_id
               ? haft_entry_of(&modules, &module, offsetof(haft_module, bias), sizeof module)
               : NULL;
}

/* An instruction of a function that is running. */
typedef struct instruction {
    const char *code;
    int32_t offset;
} instruction;

HAFT_INLINE uint64_t hash_instruction(uint64_t hash, instruction at)
{
    const uint64_t version = (uint64_t)haft_peek(frees_at(at.code)) << 32 | (uint32_t)at.offset;
    return haft_hash_word(hash, haft_hash_word(version, (uintptr_t)at.code));
}

/* Remembers numbers of stored entries by a hash. A slot is one word, so it needs no lock: the
 * number, and above it as much of the hash as fits. */
typedef struct memo {
    _Atomic uint64_t slots[1 << 13];
} memo;

HAFT_INLINE _Atomic uint64_t *slot_in(memo *table, uint64_t mixed)
{
    return &table->slots[mixed % HAFT_COUNT_OF(table->slots)];
}

/* 0 if it has been forgotten. */
HAFT_INLINE uint32_t recall(memo *table, uint64_t mixed)
{
    /* Acquire: pairs with remember, which follows the storing of the entry. */
    const uint64_t slot = atomic_load_explicit(slot_in(table, mixed), memory_order_acquire);
    return (slot ^ mixed) < HAFT_ENTRY_LIMIT ? slot % HAFT_ENTRY_LIMIT : 0;
}

static uint32_t remember(memo *table, uint64_t mixed, uint32_t number)
{
    atomic_store_explicit(slot_in(table, mixed), mixed - mixed % HAFT_ENTRY_LIMIT + number,
                          memory_order_release);
    return number;
}

/* The address of such a point is its line. NULL without memory. */
static const haft_return_point *point_at(instruction at)
{
    static haft_intern_table points;
    static memo known;
    const uint64_t mixed = haft_mix(hash_instruction(0, at));
    uint32_t number = recall(&known, mixed);
    haft_return_point point = {0};
    if (!number && (point.module = module_of(at.code))) {
        const int line = python.line_at(at.code, at.offset); /* it only reads the line table */
        const int first_line = FIELD(int32_t, at.code, python.at.first_line);
        point.address = (const char *)(uintptr_t)(line > 0 ? line : first_line);
        const size_t key_size = offsetof(haft_return_point, rule);
        number = remember(&known, mixed, haft_entry_add(&points, &point, key_size, sizeof point));
    }
    return number ? haft_numbered(&points, number, sizeof point) : NULL;
}

/* Each import is some seven such frames, which Python's own tracebacks leave out too. */
HAFT_INLINE bool is_import_machinery(const char *code)
{
    static const char prefix[] = "<frozen importlib.";
    const char *const name = FIELD(char *, code, python.at.file);
    if (name == haft_peek(&import_files[0]) || name == haft_peek(&import_files[1]))
        return true;
    const span file = text_of(name);
    if (file.size < sizeof prefix || memcmp(file.bytes, prefix, sizeof prefix - 1) != 0)
        return false;
    haft_poke(&import_files[file.size > sizeof "<frozen importlib._bootstrap>"], name);
    return true;
}

/* False for the interpreter's own frames, and for one whose function has not begun. */
HAFT_INLINE bool read_frame(const char *frame, instruction *found)
{
    const layout *const at = &python.at;
    const uint8_t owner = at->owner ? FIELD(uint8_t, frame, at->owner) : 0;
    const char *const code = (const char *)(FIELD(uintptr_t, frame, at->code) & ~POINTER_TAG);
    if (owner >= OWNED_BY_INTERPRETER || !code ||
        FIELD(char *, code, OBJECT_TYPE) != python.code_type || is_import_machinery(code))
        return false;

    const char *const bytecode = code + at->code_size;
    const int32_t offset = at->index_unit
                               ? FIELD(int32_t, frame, at->instruction) * at->index_unit
                               : (int32_t)(FIELD(char *, frame, at->instruction) - bytecode);
    *found = (instruction){code, offset};
    return !at->owner || owner == OWNED_BY_GENERATOR ||
           offset >= 2 * FIELD(int32_t, bytecode, CODE_FIRST_TRACEABLE);
}

/* A finalizing interpreter frees the state of daemon threads while they run, though not their
 * frames. It says that it is no longer initialized first, so that is asked after each read. */
static const char *top_frame(void)
{
    const char *state = audit_python && python.is_initialized() ? python.thread_state() : NULL;
    if (state && python.at.cframe) {
        state = FIELD(char *, state, python.at.cframe);
        atomic_thread_fence(memory_order_acquire);
        state = python.is_initialized() ? state : NULL;
    }
    const char *const frame = state ? FIELD(char *, state, python.at.top_frame) : NULL;
    atomic_thread_fence(memory_order_acquire);
    return frame && python.is_initialized() ? frame : NULL;
}

const void *audit_python_code(void)
{
    return (const void *)python.code_start;
}

static bool is_interpreters(const void *address)
{
    return (uintptr_t)address - python.code_start < python.code_size;
}

__attribute__((noinline)) static haft_site_id store_site(haft_site_id place,
                                                         const instruction *calls, uint32_t depth)
{
    const haft_return_point *points[HAFT_STACK_LIMIT];
    uint32_t count = 0;
    for (uint32_t i = 0; i < depth; i++)
        count += (points[count] = point_at(calls[i])) != NULL;
    return haft_site_from_stack(place, (haft_stack){points, count});
}

/* The site with @p place and only Python's frames; HAFT_SITE_UNKNOWN if there are none. */
static haft_site_id script_site(haft_site_id place, uint32_t depth)
{
    static memo sites;
    instruction calls[HAFT_STACK_LIMIT];
    uint32_t count = 0;
    uint64_t hash = haft_hash_word(0, place);
    for (const char *frame = top_frame(); frame && count < haft_min(depth, HAFT_STACK_LIMIT);
         frame = FIELD(char *, frame, python.at.back))
        if (read_frame(frame, &calls[count]))
            hash = hash_instruction(hash, calls[count++]);
    if (!count)
        return HAFT_SITE_UNKNOWN;
    hash = haft_mix(hash);
    return recall(&sites, hash) ?: remember(&sites, hash, store_site(place, calls, count));
}

/* Of an extension, before Python's. */
#define NATIVE_FRAMES (HAFT_STACK_LIMIT / 2)

haft_site_id audit_python_site(haft_site_id native, uint32_t depth)
{
    const haft_site_id script = script_site(native, depth);
    if (!script)
        return native;
    const haft_return_point *points[HAFT_STACK_LIMIT];
    const uint32_t most = haft_min(haft_site_stack(native, points).count, NATIVE_FRAMES);
    uint32_t count = 0;
    while (count < most && !is_interpreters(points[count]->address))
        count++;
    return haft_site_called_by(script, (haft_stack){points, count}) ?: native;
}

static uintptr_t describe(haft_stack stack, const haft_return_point *direct, const void *script)
{
    (void)direct;
    return haft_site_called_by(*(const haft_site_id *)script, stack);
}

haft_site_id audit_python_site_at(const void *return_address, uintptr_t sp, uintptr_t fp,
                                  haft_site_id place, uint32_t depth)
{
    const haft_caller caller = {return_address, sp, fp};
    const haft_site_id script = script_site(place, depth);
    if (!script)
        return haft_site_here(caller, place, depth);
    if (is_interpreters(caller.return_address))
        return script;
    depth = haft_min(depth, NATIVE_FRAMES);
    const uintptr_t tag = ~haft_site_tag(script, depth); /* even, and nobody's address */
    const haft_stack_query query = {
        .depth = depth, .describe = describe, .context = &script, .ends_before = is_interpreters};
    return (haft_site_id)(haft_stack_cached(caller, tag)
                              ?: haft_stack_resolve(&caller, tag, &query))
               ?: script;
}
