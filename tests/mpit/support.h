/* What the tool interface's tests share: short ways to offer a variable and to use one. */
#ifndef HAFT_TESTS_MPIT_SUPPORT_H
#define HAFT_TESTS_MPIT_SUPPORT_H

#include <haft/haft.h>

#include <criterion/criterion.h>
#include <stdlib.h>

#define GIVES(call, expected)                                          \
    do {                                                               \
        const haft_status given_ = (call);                             \
        if (given_ != (expected))                                      \
            cr_assert_fail("%s: %s", #call, haft_status_text(given_)); \
    } while (0)
#define OK(call) GIVES(call, HAFT_OK)

typedef unsigned long long whole;

static inline void trace(void)
{
    OK(haft_option_set("HAFT_TRACE", "1"));
}

static inline uint64_t bytes_held(void)
{
    haft_heap_stats stats;
    OK(haft_heap_get_stats(HAFT_MEM_TOOL, &stats));
    return stats.live_bytes;
}

/* Providers whose argument is their one variable. */
static inline haft_status one_cvar(haft_mpit_registry *registry, void *variable)
{
    return haft_mpit_add_cvar(registry, variable);
}

static inline haft_status one_pvar(haft_mpit_registry *registry, void *variable)
{
    return haft_mpit_add_pvar(registry, variable);
}

static inline int index_of(haft_mpit_kind kind, const char *name, haft_mpit_class pvar_class)
{
    int index = -1;
    cr_assert_eq(haft_mpit_find(kind, name, pvar_class, &index), HAFT_OK, "no %s", name);
    return index;
}

static inline int count_of(haft_mpit_kind kind)
{
    int count = -1;
    OK(haft_mpit_count(kind, &count));
    return count;
}

static inline haft_mpit_info info_of(haft_mpit_kind kind, int index)
{
    haft_mpit_info info;
    OK(haft_mpit_describe(kind, index, &info));
    return info;
}

static inline void assert_names_map_back(void)
{
    for (haft_mpit_kind kind = HAFT_MPIT_CVAR; kind <= HAFT_MPIT_ENUM; kind++) {
        for (int i = 0, count = count_of(kind); i < count; i++) {
            const haft_mpit_info info = info_of(kind, i);
            int index = -1;
            if (haft_mpit_find(kind, info.name, info.pvar_class, &index) != HAFT_OK || index != i)
                cr_assert_fail("%s is at %d, but is found at %d", info.name, i, index);
        }
    }
}

/* What close_interface frees, if the test has not. */
static haft_handle to_free[1024];
static size_t to_free_count;

static inline haft_handle until_close(haft_handle handle)
{
    cr_assert_lt(to_free_count, sizeof to_free / sizeof to_free[0]);
    return to_free[to_free_count++] = handle;
}

static inline haft_handle cvar_named(const char *name)
{
    haft_handle handle;
    int count;
    OK(haft_mpit_cvar_alloc(index_of(HAFT_MPIT_CVAR, name, 0), NULL, &handle, &count));
    return until_close(handle);
}

/* A handle in a session of its own. */
typedef struct watch {
    haft_handle session;
    haft_handle handle;
} watch;

static inline watch watch_named(const char *name, haft_mpit_class pvar_class)
{
    watch fresh;
    int count;
    OK(haft_mpit_session_create(&fresh.session));
    until_close(fresh.session);
    OK(haft_mpit_pvar_alloc(fresh.session, index_of(HAFT_MPIT_PVAR, name, pvar_class), NULL,
                            &fresh.handle, &count));
    return fresh;
}

/* Offers @p variable, which must last, and watches it. */
static inline watch offer(haft_mpit_variable *variable)
{
    OK(haft_mpit_provide(one_pvar, variable, 0));
    return watch_named(variable->name, variable->pvar_class);
}

static inline whole reading(watch from)
{
    whole value = ~0ULL;
    OK(haft_mpit_pvar_read(from.session, from.handle, &value));
    return value;
}

#define START(it) OK(haft_mpit_pvar_start((it).session, (it).handle))
#define STOP(it) OK(haft_mpit_pvar_stop((it).session, (it).handle))
#define RESET(it) OK(haft_mpit_pvar_reset((it).session, (it).handle))

static inline void open_interface(void)
{
    OK(haft_init());
    OK(haft_mpit_init());
}

static inline void close_interface(void)
{
    while (to_free_count > 0) {
        haft_handle *handle = &to_free[--to_free_count];
        if (haft_mpit_session_free(handle) != HAFT_OK)
            haft_mpit_cvar_free(handle);
    }
    /* Criterion would ignore a failed assertion in a teardown. */
    if (haft_mpit_finalize() != HAFT_OK || haft_finalize() != HAFT_OK)
        abort();
}

#endif
