/* MPI_T_* on haft's tool interface: types, constants and error codes are translated, and nothing is
 * kept here. It is one file that uses only public headers and the standard's names, so that a
 * runtime can compile it against its own mpi.h. An MPI_T handle is a haft handle in a pointer. */
#include <haft/mpit.h>

#include <mpi.h>
#include <string.h>

/* Starts the definition of PMPI_T_name, and makes MPI_T_name a weak alias for a tool to replace. */
#define DEFINE(name)                                                                             \
    extern __typeof__(PMPI_T_##name) MPI_T_##name __attribute__((weak, alias("PMPI_T_" #name))); \
    int PMPI_T_##name

/* Each lists MPI's constants in the order of haft's enum. */
static const MPI_Datatype datatypes[] = {
    MPI_INT,   MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG,
    MPI_COUNT, MPI_DOUBLE,   MPI_CHAR};
static const int classes[] = {MPI_T_PVAR_CLASS_GENERIC,      MPI_T_PVAR_CLASS_STATE,
                              MPI_T_PVAR_CLASS_LEVEL,        MPI_T_PVAR_CLASS_SIZE,
                              MPI_T_PVAR_CLASS_PERCENTAGE,   MPI_T_PVAR_CLASS_HIGHWATERMARK,
                              MPI_T_PVAR_CLASS_LOWWATERMARK, MPI_T_PVAR_CLASS_COUNTER,
                              MPI_T_PVAR_CLASS_AGGREGATE,    MPI_T_PVAR_CLASS_TIMER};
static const int scopes[] = {MPI_T_SCOPE_LOCAL, MPI_T_SCOPE_CONSTANT, MPI_T_SCOPE_READONLY,
                             MPI_T_SCOPE_GROUP, MPI_T_SCOPE_GROUP_EQ, MPI_T_SCOPE_ALL,
                             MPI_T_SCOPE_ALL_EQ};
static const int verbosities[] = {
    MPI_T_VERBOSITY_USER_BASIC,   MPI_T_VERBOSITY_USER_DETAIL,   MPI_T_VERBOSITY_USER_ALL,
    MPI_T_VERBOSITY_TUNER_BASIC,  MPI_T_VERBOSITY_TUNER_DETAIL,  MPI_T_VERBOSITY_TUNER_ALL,
    MPI_T_VERBOSITY_MPIDEV_BASIC, MPI_T_VERBOSITY_MPIDEV_DETAIL, MPI_T_VERBOSITY_MPIDEV_ALL};
static const int bindings[] = {
    MPI_T_BIND_NO_OBJECT,      MPI_T_BIND_MPI_COMM,    MPI_T_BIND_MPI_DATATYPE,
    MPI_T_BIND_MPI_ERRHANDLER, MPI_T_BIND_MPI_FILE,    MPI_T_BIND_MPI_GROUP,
    MPI_T_BIND_MPI_OP,         MPI_T_BIND_MPI_REQUEST, MPI_T_BIND_MPI_WIN,
    MPI_T_BIND_MPI_MESSAGE,    MPI_T_BIND_MPI_INFO};

_Static_assert(sizeof(MPI_Count) == sizeof(int64_t), "HAFT_MPIT_INT64 is offered as MPI_COUNT");

static int error_of(haft_status status)
{
    static const struct {
        haft_status status;
        int error;
    } errors[] = {
        {HAFT_OK, MPI_SUCCESS},
        {HAFT_ERR_NO_MEMORY, MPI_T_ERR_MEMORY},
        {HAFT_ERR_NOT_INITIALIZED, MPI_T_ERR_NOT_INITIALIZED},
        {HAFT_ERR_NOT_FOUND, MPI_T_ERR_INVALID_INDEX},
        {HAFT_ERR_NO_SESSION, MPI_T_ERR_INVALID_SESSION},
        {HAFT_ERR_NO_HANDLE, MPI_T_ERR_INVALID_HANDLE},
        {HAFT_ERR_CONTINUOUS, MPI_T_ERR_PVAR_NO_STARTSTOP},
        {HAFT_ERR_NOT_ATOMIC, MPI_T_ERR_PVAR_NO_ATOMIC},
        {HAFT_ERR_READ_ONLY, MPI_T_ERR_PVAR_NO_WRITE},
        {HAFT_ERR_NOT_NOW, MPI_T_ERR_PVAR_NO_WRITE},
        {HAFT_ERR_TOO_LATE, MPI_T_ERR_PVAR_NO_WRITE},
    };
    for (size_t i = 0; i < sizeof errors / sizeof errors[0]; i++)
        if (errors[i].status == status)
            return errors[i].error;
    return MPI_T_ERR_INVALID;
}

/* For a call in which one status has a code of its own. */
static int error_with(haft_status status, haft_status special, int code)
{
    return status == special ? code : error_of(status);
}

static haft_handle handle_of(const void *pointer)
{
    const uintptr_t bits = (uintptr_t)pointer;
    return bits == (haft_handle)bits && bits != HAFT_MPIT_ALL_HANDLES ? (haft_handle)bits
                                                                      : HAFT_HANDLE_NULL;
}

static haft_handle one_or_all(MPI_T_pvar_handle handle)
{
    return handle == MPI_T_PVAR_ALL_HANDLES ? HAFT_MPIT_ALL_HANDLES : handle_of(handle);
}

static void *pointer_of(haft_handle handle)
{
    return (void *)(uintptr_t)handle;
}

/* The standard lets a tool pass NULL for what it does not want of a get_info call. */
static void give(int *place, int value)
{
    if (place != NULL)
        *place = value;
}

/* The length returned is always the whole text's, so a tool can tell that it was cut. */
static void give_text(char *buffer, int *length, const char *text)
{
    if (length == NULL)
        return;
    const int size = (int)strlen(text) + 1;
    if (buffer != NULL && *length > 0) {
        const int kept = (size < *length ? size : *length) - 1;
        memcpy(buffer, text, (size_t)kept);
        buffer[kept] = '\0';
    }
    *length = size;
}

/* Gives what every entry has, and leaves the rest in @p info. */
static int describe(haft_mpit_kind kind, int index, haft_mpit_info *info, char *name, int *name_len,
                    char *desc, int *desc_len)
{
    const haft_status status = haft_mpit_describe(kind, index, info);
    if (status == HAFT_OK) {
        give_text(name, name_len, info->name);
        give_text(desc, desc_len, info->description);
    }
    return error_with(status, HAFT_ERR_NOT_FOUND,
                      kind == HAFT_MPIT_ENUM ? MPI_T_ERR_INVALID_HANDLE : MPI_T_ERR_INVALID_INDEX);
}

/* Gives what both kinds of variable have. */
static void give_variable(const haft_mpit_info *info, int *verbosity, MPI_Datatype *datatype,
                          MPI_T_enum *enumtype, int *bind)
{
    give(verbosity, verbosities[info->verbosity]);
    give(bind, bindings[info->binding]);
    if (datatype != NULL)
        *datatype = datatypes[info->type];
    if (enumtype != NULL)
        *enumtype = info->enumeration < 0 ? MPI_T_ENUM_NULL
                                          : pointer_of((haft_handle)info->enumeration + 1);
}

static int find(haft_mpit_kind kind, const char *name, haft_mpit_class pvar_class, int *index)
{
    return error_with(haft_mpit_find(kind, name, pvar_class, index), HAFT_ERR_NOT_FOUND,
                      MPI_T_ERR_INVALID_NAME);
}

/* The functions that are one expression. A row has the name, that, and the parameters. */
#define ANSWER(name, error, ...) \
    DEFINE(name)(__VA_ARGS__)    \
    {                            \
        return error;            \
    }
#define TRANSLATE(name, call, ...) ANSWER(name, error_of(call), __VA_ARGS__)

/* Those that make or free the handle at @p place. Their call is given `own` for it. */
#define CREATE(name, place, null, out_of_room, call, ...)                                   \
    DEFINE(name)(__VA_ARGS__)                                                               \
    {                                                                                       \
        haft_handle *const own = (place) != NULL ? &(haft_handle){HAFT_HANDLE_NULL} : NULL; \
        const haft_status status = call;                                                    \
        if (own != NULL)                                                                    \
            *(place) = status == HAFT_OK ? pointer_of(*own) : (null);                       \
        return error_with(status, HAFT_ERR_LIMIT, out_of_room);                             \
    }
#define RELEASE(name, place, null, call, ...)                                                  \
    DEFINE(name)(__VA_ARGS__)                                                                  \
    {                                                                                          \
        haft_handle *const own = (place) != NULL ? &(haft_handle){handle_of(*(place))} : NULL; \
        const haft_status status = call;                                                       \
        if (own != NULL && status == HAFT_OK)                                                  \
            *(place) = null;                                                                   \
        return error_of(status);                                                               \
    }

/* clang-format off */
TRANSLATE(finalize, haft_mpit_finalize(), void)
TRANSLATE(cvar_get_num, haft_mpit_count(HAFT_MPIT_CVAR, num_cvar), int *num_cvar)
TRANSLATE(cvar_read, haft_mpit_cvar_read(handle_of(handle), buf),
          MPI_T_cvar_handle handle, void *buf)
TRANSLATE(pvar_get_num, haft_mpit_count(HAFT_MPIT_PVAR, num_pvar), int *num_pvar)
TRANSLATE(pvar_start, haft_mpit_pvar_start(handle_of(session), one_or_all(handle)),
          MPI_T_pvar_session session, MPI_T_pvar_handle handle)
TRANSLATE(pvar_stop, haft_mpit_pvar_stop(handle_of(session), one_or_all(handle)),
          MPI_T_pvar_session session, MPI_T_pvar_handle handle)
TRANSLATE(pvar_reset, haft_mpit_pvar_reset(handle_of(session), one_or_all(handle)),
          MPI_T_pvar_session session, MPI_T_pvar_handle handle)
TRANSLATE(pvar_read, haft_mpit_pvar_read(handle_of(session), handle_of(handle), buf),
          MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *buf)
TRANSLATE(pvar_write, haft_mpit_pvar_write(handle_of(session), handle_of(handle), buf),
          MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *buf)
TRANSLATE(pvar_readreset, haft_mpit_pvar_readreset(handle_of(session), handle_of(handle), buf),
          MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *buf)
TRANSLATE(category_get_num, haft_mpit_count(HAFT_MPIT_CATEGORY, num_cat), int *num_cat)
TRANSLATE(category_get_cvars, haft_mpit_members(cat_index, HAFT_MPIT_CVAR, len, indices),
          int cat_index, int len, int indices[])
TRANSLATE(category_get_pvars, haft_mpit_members(cat_index, HAFT_MPIT_PVAR, len, indices),
          int cat_index, int len, int indices[])
TRANSLATE(category_get_categories, haft_mpit_members(cat_index, HAFT_MPIT_CATEGORY, len, indices),
          int cat_index, int len, int indices[])
TRANSLATE(category_changed, haft_mpit_changes(update_number), int *update_number)
ANSWER(cvar_get_index, find(HAFT_MPIT_CVAR, name, HAFT_MPIT_GENERIC, cvar_index),
       const char *name, int *cvar_index)
ANSWER(category_get_index, find(HAFT_MPIT_CATEGORY, name, HAFT_MPIT_GENERIC, cat_index),
       const char *name, int *cat_index)
CREATE(cvar_handle_alloc, handle, MPI_T_CVAR_HANDLE_NULL, MPI_T_ERR_OUT_OF_HANDLES,
       haft_mpit_cvar_alloc(cvar_index, obj_handle, own, count),
       int cvar_index, void *obj_handle, MPI_T_cvar_handle *handle, int *count)
CREATE(pvar_session_create, session, MPI_T_PVAR_SESSION_NULL, MPI_T_ERR_OUT_OF_SESSIONS,
       haft_mpit_session_create(own), MPI_T_pvar_session *session)
CREATE(pvar_handle_alloc, handle, MPI_T_PVAR_HANDLE_NULL, MPI_T_ERR_OUT_OF_HANDLES,
       haft_mpit_pvar_alloc(handle_of(session), pvar_index, obj_handle, own, count),
       MPI_T_pvar_session session, int pvar_index, void *obj_handle, MPI_T_pvar_handle *handle,
       int *count)
RELEASE(cvar_handle_free, handle, MPI_T_CVAR_HANDLE_NULL, haft_mpit_cvar_free(own),
        MPI_T_cvar_handle *handle)
RELEASE(pvar_session_free, session, MPI_T_PVAR_SESSION_NULL, haft_mpit_session_free(own),
        MPI_T_pvar_session *session)
RELEASE(pvar_handle_free, handle, MPI_T_PVAR_HANDLE_NULL,
        haft_mpit_pvar_free(handle_of(session), own),
        MPI_T_pvar_session session, MPI_T_pvar_handle *handle)
/* clang-format on */

DEFINE(init_thread)(int required, int *provided)
{
    if (required < MPI_THREAD_SINGLE || required > MPI_THREAD_MULTIPLE)
        return MPI_T_ERR_INVALID;
    const haft_status status = haft_mpit_init();
    if (status != HAFT_OK)
        return status == HAFT_ERR_NO_MEMORY ? MPI_T_ERR_MEMORY : MPI_T_ERR_CANNOT_INIT;
    give(provided, required);
    return MPI_SUCCESS;
}

DEFINE(enum_get_info)(MPI_T_enum enumtype, int *num, char *name, int *name_len)
{
    haft_mpit_info info;
    const int error =
        describe(HAFT_MPIT_ENUM, (int)(handle_of(enumtype) - 1), &info, name, name_len, NULL, NULL);
    if (error == MPI_SUCCESS)
        give(num, info.item_count);
    return error;
}

DEFINE(enum_get_item)(MPI_T_enum enumtype, int indx, int *value, char *name, int *name_len)
{
    haft_mpit_info info;
    const int error =
        describe(HAFT_MPIT_ENUM, (int)(handle_of(enumtype) - 1), &info, NULL, NULL, NULL, NULL);
    if (error != MPI_SUCCESS)
        return error;
    if (indx < 0 || indx >= info.item_count)
        return MPI_VERSION >= 4 ? MPI_T_ERR_INVALID_INDEX : MPI_T_ERR_INVALID_ITEM;
    give(value, info.items[indx].value);
    give_text(name, name_len, info.items[indx].name);
    return MPI_SUCCESS;
}

DEFINE(cvar_get_info)
(int cvar_index, char *name, int *name_len, int *verbosity, MPI_Datatype *datatype,
 MPI_T_enum *enumtype, char *desc, int *desc_len, int *bind, int *scope)
{
    haft_mpit_info info;
    const int error = describe(HAFT_MPIT_CVAR, cvar_index, &info, name, name_len, desc, desc_len);
    if (error != MPI_SUCCESS)
        return error;
    give_variable(&info, verbosity, datatype, enumtype, bind);
    give(scope, scopes[info.scope]);
    return MPI_SUCCESS;
}

DEFINE(cvar_write)(MPI_T_cvar_handle handle, const void *buf)
{
    const haft_status status = haft_mpit_cvar_write(handle_of(handle), buf);
    if (status == HAFT_ERR_READ_ONLY || status == HAFT_ERR_TOO_LATE)
        return MPI_T_ERR_CVAR_SET_NEVER;
    return error_with(status, HAFT_ERR_NOT_NOW, MPI_T_ERR_CVAR_SET_NOT_NOW);
}

DEFINE(pvar_get_index)(const char *name, int var_class, int *pvar_index)
{
    size_t own = 0; /* an unknown class ends past the last, where no name is found */
    while (own < sizeof classes / sizeof classes[0] && classes[own] != var_class)
        own++;
    return find(HAFT_MPIT_PVAR, name, (haft_mpit_class)own, pvar_index);
}

DEFINE(pvar_get_info)
(int pvar_index, char *name, int *name_len, int *verbosity, int *var_class, MPI_Datatype *datatype,
 MPI_T_enum *enumtype, char *desc, int *desc_len, int *bind, int *readonly, int *continuous,
 int *atomic)
{
    haft_mpit_info info;
    const int error = describe(HAFT_MPIT_PVAR, pvar_index, &info, name, name_len, desc, desc_len);
    if (error != MPI_SUCCESS)
        return error;
    give_variable(&info, verbosity, datatype, enumtype, bind);
    give(var_class, classes[info.pvar_class]);
    give(readonly, info.read_only);
    give(continuous, info.continuous);
    give(atomic, info.atomic);
    return MPI_SUCCESS;
}

DEFINE(category_get_info)
(int cat_index, char *name, int *name_len, char *desc, int *desc_len, int *num_cvars,
 int *num_pvars, int *num_categories)
{
    haft_mpit_info info;
    const int error =
        describe(HAFT_MPIT_CATEGORY, cat_index, &info, name, name_len, desc, desc_len);
    if (error != MPI_SUCCESS)
        return error;
    give(num_cvars, info.cvar_count);
    give(num_pvars, info.pvar_count);
    give(num_categories, info.category_count);
    return MPI_SUCCESS;
}

#if MPI_VERSION >= 4
/* There are no events and no sources, so no index, name or registration of one is valid. */

static int when_open(int error)
{
    int count;
    const haft_status status = haft_mpit_count(HAFT_MPIT_CATEGORY, &count);
    return status == HAFT_ERR_NOT_INITIALIZED ? MPI_T_ERR_NOT_INITIALIZED : error;
}

static int give_none(int *count, int error)
{
    if (error == MPI_SUCCESS && count == NULL)
        return MPI_T_ERR_INVALID;
    if (error == MPI_SUCCESS)
        *count = 0;
    return error;
}

static int check_category(int index)
{
    return error_of(haft_mpit_members(index, HAFT_MPIT_CATEGORY, 0, NULL));
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

#define REFUSE(name, error, ...) ANSWER(name, when_open(MPI_T_ERR_INVALID_##error), __VA_ARGS__)
#define REGISTRATION MPI_T_event_registration event_registration
#define INSTANCE MPI_T_event_instance event_instance

/* clang-format off */
ANSWER(event_get_num, give_none(num_events, when_open(MPI_SUCCESS)), int *num_events)
ANSWER(source_get_num, give_none(num_sources, when_open(MPI_SUCCESS)), int *num_sources)
ANSWER(category_get_num_events, give_none(num_events, check_category(cat_index)),
       int cat_index, int *num_events)
ANSWER(category_get_events, check_category(cat_index), int cat_index, int len, int indices[])
REFUSE(event_get_index, NAME, const char *name, int *event_index)
REFUSE(event_get_info, INDEX, int event_index, char *name, int *name_len, int *verbosity,
       MPI_Datatype array_of_datatypes[], MPI_Aint array_of_displacements[], int *num_elements,
       MPI_T_enum *enumtype, MPI_Info *info, char *desc, int *desc_len, int *bind)
REFUSE(event_handle_alloc, INDEX, int event_index, void *obj_handle, MPI_Info info,
       MPI_T_event_registration *event_registration)
REFUSE(event_handle_free, HANDLE, REGISTRATION, void *user_data,
       MPI_T_event_free_cb_function free_cb_function)
REFUSE(event_handle_get_info, HANDLE, REGISTRATION, MPI_Info *info_used)
REFUSE(event_handle_set_info, HANDLE, REGISTRATION, MPI_Info info)
REFUSE(event_register_callback, HANDLE, REGISTRATION, MPI_T_cb_safety cb_safety, MPI_Info info,
       void *user_data, MPI_T_event_cb_function event_cb_function)
REFUSE(event_callback_get_info, HANDLE, REGISTRATION, MPI_T_cb_safety cb_safety,
       MPI_Info *info_used)
REFUSE(event_callback_set_info, HANDLE, REGISTRATION, MPI_T_cb_safety cb_safety, MPI_Info info)
REFUSE(event_set_dropped_handler, HANDLE, REGISTRATION,
       MPI_T_event_dropped_cb_function dropped_cb_function)
REFUSE(event_read, HANDLE, INSTANCE, int element_index, void *buffer)
REFUSE(event_copy, HANDLE, INSTANCE, void *buffer)
REFUSE(event_get_timestamp, HANDLE, INSTANCE, MPI_Count *event_timestamp)
REFUSE(event_get_source, HANDLE, INSTANCE, int *source_index)
REFUSE(source_get_info, INDEX, int source_index, char *name, int *name_len, char *desc,
       int *desc_len, MPI_T_source_order *ordering, MPI_Count *ticks_per_second,
       MPI_Count *max_ticks, MPI_Info *info)
REFUSE(source_get_timestamp, INDEX, int source_index, MPI_Count *timestamp)
/* clang-format on */
/* NOLINTEND(misc-unused-parameters) */
#endif
