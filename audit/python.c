/* Reads the interpreter's frames from memory, as sampling profilers do. Its functions for that need
 * the GIL and allocate, and waiting for the GIL inside MPI or malloc could deadlock a correct
 * program. No lock is needed: only a thread itself changes its frames, and they keep their code
 * objects alive. So haft needs no Python to build, but one row of offsets for each version. */
#include "audit/python.h"

#include "base/pages.h"
#include "finding/site/intern.h"
#include "finding/site/loader.h"
#include "finding/text.h"

#include <dlfcn.h>

/* Offsets in CPython's structures on a 64-bit system. Frames changed their form in 3.11. */
typedef struct layout {
    char version[6];
    uint8_t cframe, top_frame;                        /* PyThreadState; `cframe` may lie between */
    uint8_t back, code, instruction, owner;           /* a frame */
    uint8_t file, name, first_line, lines, code_size; /* PyCodeObject */
    uint8_t ascii_text, other_text;                   /* a string */
    uint8_t index_unit; /* the bytes in which `instruction` counts; 0 if it is a pointer */
} layout;

/* clang-format off */
static const layout layouts[] = {
    {"3.9.",   0, 24,   24, 32, 104,  0,   104, 112, 40, 120, 176,   48, 72,   1},
    {"3.10.",  0, 24,   24, 32,  96,  0,   104, 112, 40, 120, 176,   48, 72,   2},
    {"3.11.", 56,  8,   48, 32,  56, 69,   112, 120, 72, 136, 184,   48, 72,   0},
    {"3.12.", 56,  0,    8,  0,  56, 70,   112, 120, 68, 136, 192,   40, 56,   0},
    {"3.13.",  0, 72,    8,  0,  56, 70,   112, 120, 68, 136, 200,   40, 56,   0},
    {"3.14.",  0, 72,    8,  0,  56, 74,   112, 120, 68, 136, 208,   40, 56,   0},
    {"3.15.",  0, 72,    8,  0,  56, 74,   112, 120, 68, 136, 208,   40, 56,   0},
};
/* clang-format on */

/* What all these versions share. */
enum {
    OBJECT_TYPE = 8,
    OBJECT_LENGTH = 16,
    TYPE_BASIC_SIZE = 32,
    BYTES_DATA = 32,
    STRING_HASH = 24,
    STRING_STATE = 32,
    CODE_FIRST_TRACEABLE = -16, /* from the bytecode, which follows the code object */
    POINTER_TAG = 3,            /* low bits of a frame's `code` */
    OWNED_BY_GENERATOR = 1,
    OWNED_BY_INTERPRETER = 3, /* from here on, no Python function's frame */
};

/* Weak, so that the loader fills them in if the process starts with an interpreter. */
__attribute__((weak)) extern int Py_IsInitialized(void);
__attribute__((weak)) extern const char *Py_GetVersion(void);
__attribute__((weak)) extern const char *PyGILState_GetThisThreadState(void);
__attribute__((weak)) extern int PyCode_Addr2Line(const char *code, int offset);
__attribute__((weak)) extern const char PyCode_Type[], PyType_Type[];

static struct {
    int (*is_initialized)(void);
    const char *(*version)(void);
    const char *(*thread_state)(void);
    int (*line_at)(const char *code, int offset);
    const char *code_type, *type_type;
    layout at;
    uintptr_t code_start, code_size; /* the interpreter's machine code */
} python = {.is_initialized = Py_IsInitialized,
            .version = Py_GetVersion,
            .thread_state = PyGILState_GetThisThreadState,
            .line_at = PyCode_Addr2Line,
            .code_type = PyCode_Type,
            .type_type = PyType_Type};

_Atomic audit_python_state audit_python = AUDIT_PYTHON_UNEXAMINED;

#define FIELD(type, object, offset) (*(type const *)((object) + (offset)))

static const layout *find_layout(void)
{
    /* A free-threaded build has a longer header on each object, and fails the last test. */
    if (!python.is_initialized || !python.version || !python.thread_state || !python.line_at ||
        !python.code_type || FIELD(char *, python.code_type, OBJECT_TYPE) != python.type_type)
        return NULL;
    const char *const version = python.version();
    for (const layout *each = layouts; each < layouts + HAFT_COUNT_OF(layouts); each++)
        if (strncmp(version, each->version, strlen(each->version)) == 0 &&
            FIELD(size_t, python.code_type, TYPE_BASIC_SIZE) == each->code_size)
            return each;
    return NULL;
}

static void examine(void)
{
    const layout *const found = find_layout();
    haft_loaded module;
    const void *const inside = (const void *)python.line_at;
    const ElfW(Phdr) *const code =
        found && haft_loader_find(inside, &module) ? haft_loaded_segment(&module, inside) : NULL;
    if (code) {
        python.at = *found;
        python.code_start = module.bias + code->p_vaddr;
        python.code_size = code->p_memsz;
    }
    audit_python = code ? AUDIT_PYTHON_READABLE : AUDIT_PYTHON_ABSENT;
}

static bool is_readable(void)
{
    static atomic_flag begun = ATOMIC_FLAG_INIT;
    if (haft_unlikely(audit_python == AUDIT_PYTHON_UNEXAMINED) && !atomic_flag_test_and_set(&begun))
        examine();
    return audit_python == AUDIT_PYTHON_READABLE;
}

void audit_python_look_again(void)
{
    static atomic_bool looked;
    if (haft_peek(&looked) || atomic_exchange(&looked, true) || is_readable() ||
        audit_python != AUDIT_PYTHON_ABSENT)
        return;
    python.is_initialized = (int (*)(void))dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    python.version = (const char *(*)(void))dlsym(RTLD_DEFAULT, "Py_GetVersion");
    python.thread_state =
        (const char *(*)(void))dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    python.line_at = (int (*)(const char *, int))dlsym(RTLD_DEFAULT, "PyCode_Addr2Line");
    python.code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    python.type_type = dlsym(RTLD_DEFAULT, "PyType_Type");
    examine();
    if (!is_readable())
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

/* As UTF-8, which is at most twice as long. Returns the end, after the NUL. */
static char *write_text(char *out, span text)
{
    for (const char *at = text.bytes; at < text.bytes + text.size; at += text.width) {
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
    return out + 1;
}

/* A code object can be freed and its address used again, so it is also known by its contents. */
typedef struct function_key {
    const char *code;
    int32_t first_line;
    size_t lines_size;
    span file, name, lines; /* of the line table, only the start */
} function_key;

/* To a site, a Python function is a module of its own; see HAFT_SCRIPT_MARK. */
typedef struct function {
    haft_module module;
    function_key key;
    char room[];
} function;

HAFT_INLINE bool same(span a, span b)
{
    return a.size == b.size && memcmp(a.bytes, b.bytes, a.size) == 0;
}

HAFT_INLINE bool is_function(const void *stored, const void *wanted)
{
    const function_key *const a = &((const function *)stored)->key, *const b = wanted;
    return a->code == b->code && a->first_line == b->first_line && a->lines_size == b->lines_size &&
           same(a->file, b->file) && same(a->name, b->name) && same(a->lines, b->lines);
}

static char *copy_to(char *room, span *text)
{
    text->bytes = memcpy(room, text->bytes, text->size);
    return room + text->size;
}

static const function *fill_function(function *added, const function_key *wanted)
{
    function_key *const key = memcpy(&added->key, wanted, sizeof *key);
    char *const label = write_text(added->room, key->file);
    added->module = (haft_module){.path = added->room, .build_id = label};
    char *const rest = write_text(stpcpy(label, HAFT_SCRIPT_MARK), key->name);
    copy_to(copy_to(copy_to(rest, &key->file), &key->name), &key->lines);
    return added;
}

static const function *function_of(const char *code)
{
    enum {
        LINES_COMPARED = 128
    };
    static haft_intern_table functions;
    const char *const lines = FIELD(char *, code, python.at.lines);
    const size_t lines_size = FIELD(size_t, lines, OBJECT_LENGTH);
    const function_key key = {code,
                              FIELD(int32_t, code, python.at.first_line),
                              lines_size,
                              text_of(FIELD(char *, code, python.at.file)),
                              text_of(FIELD(char *, code, python.at.name)),
                              {lines + BYTES_DATA, haft_min(lines_size, LINES_COMPARED), 1}};
    /* Generated code comes and goes at one address. A name is interned, so it has its hash. */
    const uint64_t hash =
        haft_hash_bytes((uintptr_t)code + (lines_size << 48) + ((uint64_t)key.first_line << 32) +
                            FIELD(uint64_t, FIELD(char *, code, python.at.name), STRING_HASH),
                        key.file.bytes, key.file.size);
    const function *const known = haft_intern_find(&functions, hash, is_function, &key);
    const size_t room =
        3 * (key.file.size + key.name.size) + key.lines.size + sizeof HAFT_SCRIPT_MARK + 1;
    function *const added = known ? NULL : haft_pages_keep(sizeof *added + room);
    return added ? haft_intern(&functions, hash, is_function, &key, fill_function(added, &key))
                 : known;
}

/* An instruction of a function, stored so that its line is worked out once. */
typedef struct instruction {
    const function *in;
    int64_t offset;
    haft_return_point point; /* its address is the line */
} instruction;

static const haft_return_point *point_in(const function *in, int32_t offset)
{
    static haft_intern_table instructions;
    const size_t key_size = offsetof(instruction, point);
    instruction wanted = {in, offset, {.module = &in->module}};
    const instruction *found = haft_entry_lookup(&instructions, &wanted, key_size, sizeof wanted);
    if (!found) {
        const int line = python.line_at(in->key.code, offset); /* it only reads the line table */
        wanted.point.address = (const char *)(uintptr_t)(line > 0 ? line : in->key.first_line);
        found = haft_entry_of(&instructions, &wanted, key_size, sizeof wanted);
    }
    return found ? &found->point : NULL;
}

/* Each import is some seven such frames, which Python's own tracebacks leave out too. */
static bool is_import_machinery(const char *code)
{
    static const char prefix[] = "<frozen importlib.";
    const span file = text_of(FIELD(char *, code, python.at.file));
    return file.size >= sizeof prefix && memcmp(file.bytes, prefix, sizeof prefix - 1) == 0;
}

/* NULL for the interpreter's own frames, and for one whose function has not begun. */
static const haft_return_point *point_of(const char *frame)
{
    const layout *const at = &python.at;
    const uint8_t owner = at->owner ? FIELD(uint8_t, frame, at->owner) : 0;
    const char *const code = (const char *)(FIELD(uintptr_t, frame, at->code) & ~POINTER_TAG);
    if (owner >= OWNED_BY_INTERPRETER || !code ||
        FIELD(char *, code, OBJECT_TYPE) != python.code_type || is_import_machinery(code))
        return NULL;

    const char *const bytecode = code + at->code_size;
    const int32_t offset = at->index_unit
                               ? FIELD(int32_t, frame, at->instruction) * at->index_unit
                               : (int32_t)(FIELD(char *, frame, at->instruction) - bytecode);
    if (at->owner && owner != OWNED_BY_GENERATOR &&
        offset < 2 * FIELD(int32_t, bytecode, CODE_FIRST_TRACEABLE))
        return NULL;
    const function *const in = function_of(code);
    return in ? point_in(in, offset) : NULL;
}

/* A finalizing interpreter frees the state of daemon threads while they run, though not their
 * frames. It says that it is no longer initialized first, so that is asked after each read. */
static const char *top_frame(void)
{
    const char *state = is_readable() && python.is_initialized() ? python.thread_state() : NULL;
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

/* HAFT_SITE_UNKNOWN if there is no Python frame from @p frame on. */
static haft_site_id extend(haft_site_id native, const char *frame, uint32_t depth)
{
    const haft_return_point *points[HAFT_STACK_LIMIT];
    const haft_stack stack = haft_site_stack(native, points);
    uint32_t count = 0;
    while (count < haft_min(stack.count, HAFT_STACK_LIMIT / 2) &&
           !is_interpreters(stack.frames[count]->address))
        count++;

    const uint32_t native_count = count, limit = haft_min(count + depth, HAFT_STACK_LIMIT);
    for (; frame && count < limit; frame = FIELD(char *, frame, python.at.back))
        count += (points[count] = point_of(frame)) != NULL;
    return count > native_count ? haft_site_from_stack(native, (haft_stack){points, count})
                                : HAFT_SITE_UNKNOWN;
}

haft_site_id audit_python_site(haft_site_id native, uint32_t depth)
{
    const char *const frame = top_frame();
    return (frame ? extend(native, frame, depth) : HAFT_SITE_UNKNOWN) ?: native;
}

haft_site_id audit_python_site_here(haft_caller caller, haft_site_id place, uint32_t depth)
{
    const char *const frame = top_frame();
    const haft_site_id id = frame && is_interpreters(caller.return_address)
                                ? extend(place, frame, depth)
                                : HAFT_SITE_UNKNOWN;
    return id ?: audit_python_site(haft_site_here(caller, place, depth), depth);
}
