/* Chooses the frames to show: a finding's line is the first frame that is the user's. File names
 * are good enough for that, since no verdict depends on it; cli/report/owner.c makes those. */
#include "cli/symbols/source.h"

#include "base/common.h"
#include "base/launcher.h"
#include "cli/support/text.h"

#include <fnmatch.h>

static const char *const other_modules[] = {
    /* haft and Valgrind */
    "libhaft.so*",
    "libhaft-audit*",
    "libhaft-mpi*",
    "vgpreload_*",
    /* C and OpenMP */
    "libc.so*",
    "libc-2.*",
    "ld-linux*",
    "ld-2.*",
    "ld64.so*",
    "libm.so*",
    "libpthread*",
    "libdl.so*",
    "libgcc_s.so*",
    "libjemalloc.so*",
    "libgomp.so*",
    "libomp.so*",
    "libiomp5.so*",
    /* C++, Fortran and Rust */
    "libstdc++.so*",
    "libc++.so*",
    "libc++abi.so*",
    "libgfortran*.so*",
    "libifcore*",
    "libflang*",
    "libnvf.so*",
    "libstd-*.so",
    /* CUDA */
    "libcuda.so*",
    "libcudart*.so*",
    "libcudafor*",
    "libnvidia-*",
    "libcublas*",
    "libcudnn*",
    "libcufft*",
    "libcusolver*",
    "libcusparse*",
    "libnccl*",
    /* Kokkos */
    "lib*kokkoscore.so*",
    "lib*kokkoscontainers.so*",
};

/* The same for code that is compiled into the user's. */
static const char *const other_sources[] = {
    "*/mpicxx.h",
    "*/ompi/mpi/cxx/*",
    "*/mpi-?.*/src/*.rs",
    "*/include/haft/*.h",
    "*/include/c++/*",
    "*/usr/include/*bits/*",
    "*/libstdc++-v3/*",
    "*/libgfortran/*",
    "/rustc/*/library/*",
    "*/rustlib/src/rust/library/*",
    "*/Kokkos_*.?pp",
    "*/haft/pools.h",
    "*/include/cuda_runtime.h",
    "*/thrust/*",
    "*/cub/device/*",
    "*/include/*cub/util_*",
};

/* The same where it has no debug information. */
static const char *const other_functions[] = {
    "operator new*", "operator delete*", "std::*",  "__gnu_cxx::*", "_gfortran*",  "core::*",
    "alloc::*",      "__rust*",          "__rdl_*", "Kokkos::*",    "haft_note_*", "thrust::*",
};

static const char *const python_packages[] = {
    "*-packages/numpy/*",  "*-packages/mpi4py/*",   "*-packages/torch/*",
    "*-packages/cupy/*",   "*-packages/jax/*",      "*-packages/scipy/*",
    "*-packages/pandas/*", "*-packages/petsc4py/*", "*-packages/h5py/*",
};

static bool fits_any(const char *const *patterns, size_t count, const char *text)
{
    for (size_t row = 0; row < count; row++)
        if (text_matches(patterns[row], text))
            return true;
    return false;
}

#define FITS_ANY(patterns, text) fits_any(patterns, COUNT_OF(patterns), text)

/* The name of a C++ function template starts with its return type. */
static const char *without_return_type(const char *function)
{
    if (!text_ends_with(function, ">") || strstr(function, "operator"))
        return function;
    const char *name = function;
    int depth = 0;
    for (const char *at = function; *at; at++) {
        depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
        if (*at == ' ' && depth == 0)
            name = at + 1;
    }
    return name;
}

/* Python's own library, and the packages through which a program reaches memory and MPI. */
static bool is_pythons(const char *path)
{
    if (text_matches("*-packages/*", path))
        return FITS_ANY(python_packages, path);
    return text_matches("<frozen *", path) || text_matches("<__array_function__ *", path) ||
           text_matches("*/lib*/python3.*/*", path);
}

/* What the path of a module or of a source file tells. */
typedef struct path_facts {
    uint64_t hash;
    bool may_be_component; /* of Open MPI's; a user's library may be named like one */
    bool is_mpis, is_other_module, is_other_source, is_pythons;
} path_facts;

/* A report asks about the same few paths for each of its frames. */
static path_facts facts_of(const char *path)
{
    static path_facts recent[1024];
    const uint64_t hash = haft_hash_bytes(1, path, strlen(path));
    path_facts *const facts = &recent[hash % COUNT_OF(recent)];
    if (facts->hash == hash)
        return *facts;
    const char *const name = text_base_name(path);
    return *facts = (path_facts){.hash = hash,
                                 .may_be_component = text_matches("mca_*_*.so", name) ||
                                                     text_matches("libmca_common_*", name),
                                 .is_mpis = haft_is_part_of_mpi(name),
                                 .is_other_module = FITS_ANY(other_modules, name),
                                 .is_other_source = FITS_ANY(other_sources, path),
                                 .is_pythons = is_pythons(path)};
}

static bool is_mpis(frame_span frames, size_t index)
{
    /* No program calls a component itself, so the caller tells which of the two a frame is. */
    for (size_t caller = index; caller < frames.count; caller++) {
        const path_facts module = facts_of(frames.items[caller].module);
        if (!module.may_be_component)
            return module.is_mpis || (caller > index && module.is_other_module);
    }
    return true;
}

static bool is_users(frame_span frames, size_t index)
{
    const source_frame *frame = &frames.items[index];
    if (is_mpis(frames, index) || facts_of(frame->module).is_other_module)
        return false;
    if (*frame->path)
        return !facts_of(frame->path).is_other_source;
    return !FITS_ANY(other_functions, without_return_type(frame->function));
}

size_t frames_before_users(frame_span frames)
{
    for (size_t index = 0; index < frames.count; index++) {
        const source_frame *frame = &frames.items[index];
        /* A library without lines may as well be one that MPI uses, such as a network's driver. */
        if ((frame->line || (*frame->module && !strstr(frame->module, ".so"))) &&
            is_users(frames, index))
            return index;
    }
    return frames.count;
}

/* How many of the frames are within an MPI call, or on a thread of MPI's. */
static size_t frames_in_mpi(frame_span frames)
{
    size_t end = frames_before_users(frames);
    while (end && !is_mpis(frames, end - 1))
        end--;
    return end;
}

static bool is_script(const source_frame *frame)
{
    return frame->line && !*frame->module;
}

bool frame_is_users(frame_span frames, size_t index)
{
    return !facts_of(frames.items[index].path).is_pythons && is_users(frames, index);
}

static bool is_launch_stub(const source_frame *frame)
{
    return strstr(frame->function, "__device_stub_");
}

/* nvcc gives a kernel a function of its name on the host, which only calls the stub. That frame is
 * missing after a tail call, so it is known by its name, which the stub's has in mangled form. */
static bool is_kernel_of(const source_frame *frame, const source_frame *stub)
{
    const char *name = without_return_type(frame->function);
    const char *end = name + strcspn(name, "<");
    for (const char *at = name; at < end; at++)
        name = *at == ':' ? at + 1 : name;
    char mangled[256];
    snprintf(mangled, sizeof mangled, "%d%.*s", (int)(end - name), (int)(end - name), name);
    return end > name && strstr(stub->function, mangled);
}

/* The frames that a launch with <<< >>> adds to its line, and those inside them. */
static size_t frames_in_launch(frame_span frames)
{
    size_t stub = 0;
    while (stub < frames.count && !is_launch_stub(&frames.items[stub]))
        stub++;
    size_t end = stub < frames.count ? stub : 0;
    while (end < frames.count && is_launch_stub(&frames.items[end]))
        end++;
    return end +
           (end && end < frames.count && is_kernel_of(&frames.items[end], &frames.items[stub]));
}

/* CUDA's runtime is usually linked into the program, and not all of its functions have names. */
static size_t frames_in_cuda(frame_span frames)
{
    size_t count = 0;
    for (size_t index = 0; index < frames.count && !frames.items[index].line; index++) {
        const char *const function = frames.items[index].function;
        if (strstr(function, "cuda") &&
            (fnmatch("cuda[A-Z]*", function, 0) == 0 || text_matches("__cuda*", function) ||
             text_matches("libcudart_static_*", function)))
            count = index + 1;
    }
    return MAX(count, frames_in_launch(frames));
}

/* If the stack has Python's frames, native ones without a line are passed over. */
size_t users_frame(frame_span frames)
{
    size_t script = 0;
    while (script < frames.count && !is_script(&frames.items[script]))
        script++;
    /* Only Memcheck's stacks start inside MPI. */
    const size_t start =
        frames.count && frames.items[0].absolute ? frames_in_mpi(frames) : frames_in_cuda(frames);
    for (size_t index = start; index < frames.count; index++) {
        const source_frame *frame = &frames.items[index];
        if (script < frames.count &&
            (!frame->line || facts_of(index < script ? frame->module : frame->path).is_pythons))
            continue;
        /* _start is in the program's file, but the innermost frame tells the user more. */
        if (is_users(frames, index))
            return strcmp(frame->function, "_start") == 0 ? 0 : index;
    }
    return script < frames.count ? script : 0;
}

frame_span shown_callers(frame_span frames, size_t first_caller)
{
    size_t end = first_caller - (first_caller > 0);
    bool has_main = false;
    for (; end < frames.count && !has_main; end++) {
        const source_frame *frame = &frames.items[end];
        if (text_matches("__libc_start_main*", frame->function) ||
            strstr(frame->function, "__rust_begin_short_backtrace"))
            break;
        has_main = strcmp(frame->function, "main") == 0 && !frame->inlined;
    }
    while (!has_main && end > first_caller &&
           (text_matches("libc.so*", text_base_name(frames.items[end - 1].module)) ||
            text_matches("libhaft-audit*", text_base_name(frames.items[end - 1].module)) ||
            strstr(frames.items[end - 1].function, "call_once")))
        end--;
    return end > first_caller ? (frame_span){frames.items + first_caller, end - first_caller}
                              : (frame_span){0};
}

bool frames_are_whole(frame_span frames)
{
    static const char *const starts[] = {
        "main",           "MAIN__",       "_start",
        "__libc_start_*", "start_thread", "clone*",
        "__clone*",       "_dl_start*",   "*__rust_begin_short_backtrace*"};
    static const char *const script_starts[] = {"<module>", "_bootstrap", "_run_module_as_main"};
    /* Without their symbols, a thread or a constructor begins in a nameless frame of these. */
    static const char *const starters[] = {"libc.so*", "libc-2.*", "libpthread*", "ld-linux*",
                                           "ld-2.*"};
    FOR_EACH_AT (frame, frames)
        if (!frame->inlined && !is_script(frame) && FITS_ANY(starts, frame->function))
            return true;
    if (!frames.count)
        return false;
    const source_frame *const outermost = &frames.items[frames.count - 1];
    if (is_script(outermost))
        return FITS_ANY(script_starts, outermost->function);
    return !*outermost->function && FITS_ANY(starters, text_base_name(outermost->module));
}
