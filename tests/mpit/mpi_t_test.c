/* The standard's functions, as a tool sees them: constants, strings and error codes. It is built
 * with haft-mpit, and again with that library's source and another MPI's mpi.h. */
#include "tests/ownership/must.h"

#include <haft/haft.h>

#include <mpi.h>
#include <string.h>

static int mode = 2;
static double seconds;
static int intercepted;

/* A tool's wrapper takes the place of the weak alias. */
int MPI_T_category_changed(int *update_number)
{
    intercepted++;
    return PMPI_T_category_changed(update_number);
}

static haft_status provider(haft_mpit_registry *registry, void *unused)
{
    (void)unused;
    const haft_mpit_item items[] = {{"eager", 2}, {"lazy", 5}};
    MUST(haft_mpit_add_enum(registry, "modes", items, 2) == HAFT_OK);
    MUST(haft_mpit_add_cvar(registry, &(haft_mpit_variable){.name = "mode",
                                                            .enumeration = "modes",
                                                            .scope = HAFT_MPIT_SCOPE_ALL_EQ,
                                                            .verbosity = HAFT_MPIT_TUNER_DETAIL,
                                                            .address = &mode}) == HAFT_OK);
    return haft_mpit_add_pvar(registry, &(haft_mpit_variable){.name = "waiting",
                                                              .type = HAFT_MPIT_DOUBLE,
                                                              .pvar_class = HAFT_MPIT_TIMER,
                                                              .atomic = true,
                                                              .address = &seconds});
}

static void every_call_says_when_it_is_closed(void)
{
    int n;
    MPI_T_cvar_handle cvar = MPI_T_CVAR_HANDLE_NULL;
    MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;
    MPI_T_pvar_handle pvar = MPI_T_PVAR_HANDLE_NULL;
    const int results[] = {
        MPI_T_finalize(),
        MPI_T_enum_get_info(MPI_T_ENUM_NULL, &n, NULL, NULL),
        MPI_T_enum_get_item(MPI_T_ENUM_NULL, 0, &n, NULL, NULL),
        MPI_T_cvar_get_num(&n),
        MPI_T_cvar_get_index("mode", &n),
        MPI_T_cvar_get_info(0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
        MPI_T_cvar_handle_alloc(0, NULL, &cvar, &n),
        MPI_T_cvar_handle_free(&cvar),
        MPI_T_cvar_read(cvar, &n),
        MPI_T_cvar_write(cvar, &mode),
        MPI_T_pvar_get_num(&n),
        MPI_T_pvar_get_index("waiting", -5, &n),
        MPI_T_pvar_get_info(0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
                            NULL),
        MPI_T_pvar_session_create(&session),
        MPI_T_pvar_session_free(&session),
        MPI_T_pvar_handle_alloc(session, 0, NULL, &pvar, &n),
        MPI_T_pvar_handle_free(session, &pvar),
        MPI_T_pvar_start(session, pvar),
        MPI_T_pvar_stop(session, pvar),
        MPI_T_pvar_reset(session, pvar),
        MPI_T_pvar_read(session, pvar, &n),
        MPI_T_pvar_write(session, pvar, &mode),
        MPI_T_pvar_readreset(session, pvar, &n),
        MPI_T_category_get_num(&n),
        MPI_T_category_get_index("haft", &n),
        MPI_T_category_get_info(0, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
        MPI_T_category_get_cvars(0, 1, &n),
        MPI_T_category_get_pvars(0, 1, &n),
        MPI_T_category_get_categories(0, 1, &n),
        MPI_T_category_changed(&n),
#if MPI_VERSION >= 4
        MPI_T_event_get_num(&n),
        MPI_T_event_get_index("any", &n),
        MPI_T_category_get_num_events(0, &n),
        MPI_T_source_get_num(&n),
#endif
    };
    for (size_t i = 0; i < sizeof results / sizeof results[0]; i++)
        MUST(results[i] == MPI_T_ERR_NOT_INITIALIZED);
}

static void strings_are_cut_and_their_whole_length_returned(void)
{
    int index;
    MUST(MPI_T_category_get_index("haft_tables", &index) == MPI_SUCCESS);
    static const struct {
        int length;
        const char *left;
    } cases[] = {
        {0, "untouched"}, {1, ""}, {11, "haft_table"}, {12, "haft_tables"}, {16, "haft_tables"}};
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char name[16] = "untouched";
        int length = cases[i].length;
        MUST(MPI_T_category_get_info(index, name, &length, name, NULL, NULL, NULL, NULL) == 0);
        MUST(length == 12 && strcmp(name, cases[i].left) == 0);
    }
}

static void a_control_variable_has_the_standards_constants(void)
{
    int index, verbosity, bind, scope, count, value, length = 8, description_length = 0;
    char name[8];
    MPI_Datatype datatype;
    MPI_T_enum modes;
    MUST(MPI_T_cvar_get_index("Mode", &index) == MPI_T_ERR_INVALID_NAME);
    MUST(MPI_T_cvar_get_index("mode", &index) == MPI_SUCCESS);
    MUST(MPI_T_cvar_get_info(index, NULL, NULL, &verbosity, &datatype, &modes, NULL,
                             &description_length, &bind, &scope) == MPI_SUCCESS);
    MUST(verbosity == MPI_T_VERBOSITY_TUNER_DETAIL && datatype == MPI_INT);
    MUST(bind == MPI_T_BIND_NO_OBJECT && scope == MPI_T_SCOPE_ALL_EQ && description_length == 1);
    MUST(MPI_T_enum_get_info(modes, &count, NULL, NULL) == MPI_SUCCESS && count == 2);
    MUST(MPI_T_enum_get_item(modes, 1, &value, name, &length) == MPI_SUCCESS);
    MUST(value == 5 && strcmp(name, "lazy") == 0);
    MUST(MPI_T_enum_get_item(modes, 2, &value, NULL, NULL) ==
         (MPI_VERSION >= 4 ? MPI_T_ERR_INVALID_INDEX : MPI_T_ERR_INVALID_ITEM));
    MUST(MPI_T_enum_get_info(MPI_T_ENUM_NULL, &count, NULL, NULL) == MPI_T_ERR_INVALID_HANDLE);

    MPI_T_cvar_handle handle;
    MUST(MPI_T_cvar_handle_alloc(-1, NULL, &handle, &count) == MPI_T_ERR_INVALID_INDEX);
    MUST(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) == MPI_SUCCESS && count == 1);
    MUST(MPI_T_cvar_write(handle, &value) == MPI_SUCCESS && mode == 5);
    MUST(haft_mpit_withdraw(provider, NULL) == HAFT_OK);
    MUST(MPI_T_cvar_write(handle, &value) == MPI_T_ERR_CVAR_SET_NOT_NOW);
    MUST(haft_mpit_provide(provider, NULL, HAFT_MPIT_PERSISTENT) == HAFT_OK);
    MPI_T_cvar_handle stale = handle;
    MUST(MPI_T_cvar_handle_free(&handle) == MPI_SUCCESS && handle == MPI_T_CVAR_HANDLE_NULL);
    MUST(MPI_T_cvar_read(stale, &value) == MPI_T_ERR_INVALID_HANDLE);

    MUST(MPI_T_cvar_get_index("HAFT_TRACE", &index) == MPI_SUCCESS);
    MUST(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) == MPI_SUCCESS);
    MUST(MPI_T_cvar_write(handle, &value) == MPI_T_ERR_CVAR_SET_NEVER);
    MUST(MPI_T_cvar_handle_free(&handle) == MPI_SUCCESS);
}

static void a_tables_live_count_is_a_continuous_level(void)
{
    haft_table *table;
    haft_handle object;
    MUST(haft_table_create(&(haft_table_params){.name = "request", .object_size = 8}, &table) == 0);
    MUST(haft_object_alloc(table, &object) != NULL);

    int index, var_class, read_only, continuous, atomic, count;
    MPI_Datatype datatype;
    MUST(MPI_T_pvar_get_index("haft_request_live", -5, &index) == MPI_T_ERR_INVALID_NAME);
    MUST(MPI_T_pvar_get_index("haft_request_live", MPI_T_PVAR_CLASS_LEVEL, &index) == MPI_SUCCESS);
    MUST(MPI_T_pvar_get_info(index, NULL, NULL, NULL, &var_class, &datatype, NULL, NULL, NULL, NULL,
                             &read_only, &continuous, &atomic) == MPI_SUCCESS);
    MUST(var_class == MPI_T_PVAR_CLASS_LEVEL && datatype == MPI_UNSIGNED_LONG_LONG);
    MUST(read_only && continuous && !atomic);

    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    unsigned long long live = 0;
    MUST(MPI_T_pvar_session_create(&session) == MPI_SUCCESS);
    MUST(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count) == MPI_SUCCESS);
    MUST(MPI_T_pvar_read(session, handle, &live) == MPI_SUCCESS && live == 1);
    MUST(MPI_T_pvar_start(session, handle) == MPI_T_ERR_PVAR_NO_STARTSTOP);
    MUST(MPI_T_pvar_write(session, handle, &live) == MPI_T_ERR_PVAR_NO_WRITE);
    MUST(MPI_T_pvar_reset(session, handle) == MPI_T_ERR_PVAR_NO_WRITE);
    MUST(MPI_T_pvar_readreset(session, handle, &live) == MPI_T_ERR_PVAR_NO_ATOMIC);
    MUST(MPI_T_pvar_handle_free(session, &handle) == MPI_SUCCESS &&
         handle == MPI_T_PVAR_HANDLE_NULL);
    MUST(MPI_T_pvar_session_free(&session) == MPI_SUCCESS);
    MUST(haft_object_free(table, object) == HAFT_OK && haft_table_destroy(table) == HAFT_OK);
}

static void sessions_and_handles_are_checked(void)
{
    int index, count;
    double waited;
    MPI_T_pvar_session session, other;
    MPI_T_pvar_handle handle;
    MUST(MPI_T_pvar_get_index("waiting", MPI_T_PVAR_CLASS_TIMER, &index) == MPI_SUCCESS);
    MUST(MPI_T_pvar_session_create(&session) == 0 && MPI_T_pvar_session_create(&other) == 0);
    MUST(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count) == MPI_SUCCESS);
    MUST(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES) == MPI_SUCCESS);
    seconds += 1.5;
    MUST(MPI_T_pvar_stop(session, handle) == MPI_SUCCESS);
    seconds += 1;
    MUST(MPI_T_pvar_readreset(session, handle, &waited) == MPI_SUCCESS && waited == 1.5);
    MUST(MPI_T_pvar_read(other, handle, &waited) == MPI_T_ERR_INVALID_HANDLE);
    MUST(MPI_T_pvar_read(session, MPI_T_PVAR_ALL_HANDLES, &waited) == MPI_T_ERR_INVALID_HANDLE);
    MUST(MPI_T_pvar_start(session, MPI_T_PVAR_HANDLE_NULL) == MPI_T_ERR_INVALID_HANDLE);
    MUST(MPI_T_pvar_start((MPI_T_pvar_session)&count, handle) == MPI_T_ERR_INVALID_SESSION);
    MPI_T_pvar_session stale = session;
    MUST(MPI_T_pvar_session_free(&session) == MPI_SUCCESS && session == MPI_T_PVAR_SESSION_NULL);
    MUST(MPI_T_pvar_read(stale, handle, &waited) == MPI_T_ERR_INVALID_SESSION);
    MUST(MPI_T_pvar_session_free(&stale) == MPI_T_ERR_INVALID_SESSION);
    MUST(MPI_T_pvar_session_free(&other) == MPI_SUCCESS);
}

static void sessions_run_out_at_their_limit(void)
{
    static MPI_T_pvar_session sessions[HAFT_MPIT_SESSION_LIMIT + 1];
    int count = 0, error;
    MUST(haft_option_set("HAFT_PRINT", "0") == HAFT_OK); /* a full table is a finding */
    while ((error = MPI_T_pvar_session_create(&sessions[count])) == MPI_SUCCESS)
        MUST(++count <= HAFT_MPIT_SESSION_LIMIT);
    MUST(error == MPI_T_ERR_OUT_OF_SESSIONS && count == HAFT_MPIT_SESSION_LIMIT);
    while (count > 0)
        MUST(MPI_T_pvar_session_free(&sessions[--count]) == MPI_SUCCESS);
}

static void a_missing_argument_is_invalid(void)
{
    int count;
    MPI_T_pvar_session session;
    MUST(MPI_T_pvar_session_create(&session) == MPI_SUCCESS);
    const int results[] = {
        MPI_T_init_thread(MPI_THREAD_SINGLE - 1, &count),
        MPI_T_init_thread(MPI_THREAD_MULTIPLE + 1, &count),
        MPI_T_cvar_handle_alloc(0, NULL, NULL, &count),
        MPI_T_cvar_handle_free(NULL),
        MPI_T_pvar_session_create(NULL),
        MPI_T_pvar_session_free(NULL),
        MPI_T_pvar_handle_alloc(session, 0, NULL, NULL, &count),
        MPI_T_pvar_handle_free(session, NULL),
#if MPI_VERSION >= 4
        MPI_T_event_get_num(NULL),
#endif
    };
    for (size_t i = 0; i < sizeof results / sizeof results[0]; i++)
        MUST(results[i] == MPI_T_ERR_INVALID);
    MUST(MPI_T_pvar_session_free(&session) == MPI_SUCCESS);
}

int main(void)
{
    int provided = -1;
    MUST(haft_mpit_provide(provider, NULL, HAFT_MPIT_PERSISTENT) == HAFT_OK);
    every_call_says_when_it_is_closed();
    MUST(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided) == MPI_SUCCESS);
    MUST(provided == MPI_THREAD_MULTIPLE);
    strings_are_cut_and_their_whole_length_returned();
    a_control_variable_has_the_standards_constants();
    a_tables_live_count_is_a_continuous_level();
    sessions_and_handles_are_checked();
    a_missing_argument_is_invalid();
#if MPI_VERSION >= 4
    int count = -1;
    MUST(MPI_T_event_get_num(&count) == MPI_SUCCESS && count == 0);
    MUST(MPI_T_event_get_index("any", &count) == MPI_T_ERR_INVALID_NAME);
    MUST(MPI_T_category_get_num_events(-1, &count) == MPI_T_ERR_INVALID_INDEX);
#endif
    MUST(haft_finding_count() == 0);
    sessions_run_out_at_their_limit();
    MUST(MPI_T_finalize() == MPI_SUCCESS);
    every_call_says_when_it_is_closed();
    MUST(intercepted == 2);
    return 0;
}
