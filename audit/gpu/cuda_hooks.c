/* The tables of hooks on CUDA's driver, the answers of cuGetProcAddress, and the calls that matter
 * only for what they allocate on the host. */
#include "audit/gpu/cuda_hooks.h"

#include "audit/gpu/cuda_abi.h"
#include "audit/gpu/gpu.h"
#include "audit/hook/names.h"
#include "base/options.h"
#include "finding/record/store.h"

enum {
    TABLE_LIMIT = 8,
    /* Who asks for an earlier version gets functions with 32-bit sizes, which no card can use. */
    FIRST_WIDE_VERSION = 3020,
};

static struct table {
    const audit_hook *_Atomic hooks;
    size_t count;
} tables[TABLE_LIMIT];

/* Whether @p row is a form of the function that is asked for as @p name, in this @p version. */
static bool is_version_of(const char *row, const char *name, int version)
{
    return audit_starts_with(row, name) &&
           (!row[strlen(name)] || (row[strlen(name)] == '_' && version >= FIRST_WIDE_VERSION));
}

static void note_unknown_version(const char *name)
{
    static atomic_bool noted;
    const bool is_basic = strcmp(name, "cuMemAlloc") == 0;
    if ((!is_basic && atomic_exchange(&noted, true)) || !audit_gpu_enter())
        return;
    audit_gpu_give_up_leaks();
    haft_store_unchecked(is_basic ? HAFT_GAP_WHOLE : HAFT_GAP_PARTIAL,
                         is_basic ? "device memory" : "leaks of device memory",
                         "the driver has a version of %s that haft does not know", name);
    audit_gpu_leave();
}

/* An answer is known by its address, so haft need not know which version the driver chose. One that
 * is not known is left as it is. */
static void swap_answer(const char *name, void **function, int version)
{
    bool is_followed = false;
    for (const struct table *table = tables; table < tables + TABLE_LIMIT && table->hooks; table++)
        for (const audit_hook *hook = table->hooks; hook < table->hooks + table->count; hook++) {
            void *original;
            memcpy(&original, hook->original, sizeof original);
            if (*function == original || *function == hook->wrapper) {
                *function = (void *)hook->wrapper;
                return;
            }
            is_followed |= is_version_of(hook->name, name, version);
        }
    if (is_followed &&
        audit_matches_any(name, (const char *const[]){"cuMem!(cpy*|set*)", "cu*Array*", NULL}))
        note_unknown_version(name);
}

/* The first version lacks the last parameter, and ignores it. */
#define GET_PROC_ADDRESS(symbol)                                                             \
    static int (*real_##symbol)(const char *, void **, int, uint64_t, void *);               \
    static int wrap_##symbol(const char *name, void **function, int version, uint64_t flags, \
                             void *status)                                                   \
    {                                                                                        \
        const int result = real_##symbol(name, function, version, flags, status);            \
        if (result == AUDIT_CUDA_SUCCESS && name && function && *function)                   \
            swap_answer(name, function, version);                                            \
        return result;                                                                       \
    }
GET_PROC_ADDRESS(cuGetProcAddress)
GET_PROC_ADDRESS(cuGetProcAddress_v2)

static bool is_driver(const audit_elf *module, void *found)
{
    *(audit_elf *)found = *module;
    return audit_starts_with(basename(module->path), "libcuda.so") &&
           audit_elf_find(module, "cuInit");
}

bool audit_cuda_find(audit_elf *driver)
{
    return audit_find_module(is_driver, driver);
}

static void apply(const audit_elf *driver, const audit_hook *hooks, size_t count)
{
    struct table *table = tables;
    while (table < tables + TABLE_LIMIT - 1 && table->hooks && table->hooks != hooks)
        table++;
    table->count = count;
    table->hooks = hooks;
    audit_hook_library(driver, hooks, count);
}

void audit_cuda_hook(const audit_hook *hooks, size_t count)
{
    static const audit_hook lookups[] = {AUDIT_HOOK(cuGetProcAddress),
                                         AUDIT_HOOK(cuGetProcAddress_v2)};
    audit_elf driver;
    if (!audit_cuda_find(&driver))
        return;
    apply(&driver, lookups, HAFT_COUNT_OF(lookups));
    apply(&driver, hooks, count);
}

static haft_site_id site_of_call(const audit_heap_call *call)
{
    return audit_gpu_site(call->caller, haft_site_of(&(haft_call){.function = call->context}));
}

/* The driver calls a program back only in threads of its own. */
static bool is_never_programs(const haft_return_point *frame)
{
    (void)frame;
    return false;
}

bool audit_cuda_call_begins(const char *name, haft_caller caller)
{
    audit_heap_call *const present = &audit_heap_self.call;
    if (!audit_heap_is_traced() || (present->find_site && present->caller.sp > caller.sp))
        return false;
    *present = (audit_heap_call){site_of_call, is_never_programs, name, caller, HAFT_SITE_UNKNOWN};
    return true;
}

void audit_cuda_call_ends(bool began)
{
    if (began)
        audit_heap_self.call.find_site = NULL;
}

/* None of these has more than eight parameters, and each of those is one word. */
/* clang-format off */
#define EACH_HOST_USER(DO)                                                                        \
    DO(cuInit) DO(cuDevicePrimaryCtxRetain) DO(cuStreamCreate) DO(cuStreamCreateWithPriority)     \
    DO(cuEventCreate) DO(cuModuleLoad) DO(cuModuleLoadData) DO(cuModuleLoadDataEx)                \
    DO(cuModuleLoadFatBinary) DO(cuModuleGetFunction) DO(cuLibraryLoadData)                       \
    DO(cuLibraryLoadFromFile) DO(cuLibraryGetModule) DO(cuLibraryGetKernel)                       \
    DO(cuKernelGetFunction) DO(cuLinkAddData_v2) DO(cuLinkComplete) DO(cuGraphInstantiateWithFlags)\
    DO(cuMemAddressReserve)
/* clang-format on */

#define EIGHT(prefix) \
    prefix##0, prefix##1, prefix##2, prefix##3, prefix##4, prefix##5, prefix##6, prefix##7
#define USES_HOST(name)                                                \
    static int (*real_##name)(EIGHT(uintptr_t word));                  \
    static int wrap_##name(EIGHT(uintptr_t word))                      \
    {                                                                  \
        const bool began = audit_cuda_call_begins(#name, HAFT_CALLER); \
        const int result = real_##name(EIGHT(word));                   \
        audit_cuda_call_ends(began);                                   \
        return result;                                                 \
    }
EACH_HOST_USER(USES_HOST)

static void hook_host_users(void)
{
#define ROW(name) AUDIT_HOOK(name),
    static const audit_hook hooks[] = {EACH_HOST_USER(ROW)};
    if (haft_option_value(HAFT_OPTION_HEAP))
        audit_cuda_hook(hooks, HAFT_COUNT_OF(hooks));
}
AUDIT_WATCH_LIBRARIES(hook_host_users);
