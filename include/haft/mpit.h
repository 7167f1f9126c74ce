/* The MPI tool information interface, without MPI's types; haft-mpit offers it as MPI_T_*.
 *
 * A runtime registers a provider: a function that adds its variables. Tools open and close the
 * interface. The first to open it has every provider called, and the last to close it frees all
 * that they added. Values stay in the runtime's own storage, which closing never touches.
 *
 * Providers and the callbacks of variables run one at a time, under the interface's lock. They
 * may use the heap and tables, but must not fork, and of this header may call only the
 * haft_mpit_add_ and haft_mpit_gauge_ functions. */
#ifndef HAFT_MPIT_H
#define HAFT_MPIT_H

#include <haft/base.h>
#include <haft/handlemem.h>

HAFT_BEGIN_DECLS

#define HAFT_MPIT_NAME_LIMIT 255          /**< bytes in a name */
#define HAFT_MPIT_DESCRIPTION_LIMIT 65535 /**< bytes in a description */
#define HAFT_MPIT_COUNT_LIMIT (1 << 20)   /**< entries of a kind, elements, items, handles */
#define HAFT_MPIT_SESSION_LIMIT (1 << 16)
#define HAFT_MPIT_PROVIDER_LIMIT 1024

typedef enum haft_mpit_kind {
    HAFT_MPIT_CVAR,
    HAFT_MPIT_PVAR,
    HAFT_MPIT_CATEGORY,
    HAFT_MPIT_ENUM,
} haft_mpit_kind;

typedef enum haft_mpit_type {
    HAFT_MPIT_INT,
    HAFT_MPIT_UNSIGNED,
    HAFT_MPIT_UNSIGNED_LONG,
    HAFT_MPIT_UNSIGNED_LONG_LONG,
    HAFT_MPIT_INT64, /**< MPI_COUNT */
    HAFT_MPIT_DOUBLE,
    HAFT_MPIT_TEXT, /**< MPI_CHAR: a terminated string */
} haft_mpit_type;

/** What a handle of a performance variable reads. */
typedef enum haft_mpit_class {
    HAFT_MPIT_GENERIC,       /**< the present value; any type */
    HAFT_MPIT_STATE,         /**< the present value; an int */
    HAFT_MPIT_LEVEL,         /**< the present value; unsigned or double */
    HAFT_MPIT_SIZE,          /**< likewise */
    HAFT_MPIT_PERCENTAGE,    /**< the present value; a double from 0 to 1 */
    HAFT_MPIT_HIGHWATERMARK, /**< the highest value while started; unsigned or double */
    HAFT_MPIT_LOWWATERMARK,  /**< the lowest */
    HAFT_MPIT_COUNTER,       /**< the growth of the value while started; unsigned */
    HAFT_MPIT_AGGREGATE,     /**< likewise; unsigned or double */
    HAFT_MPIT_TIMER,         /**< likewise; unsigned, or a double of seconds */
} haft_mpit_class;

typedef enum haft_mpit_scope {
    HAFT_MPIT_SCOPE_LOCAL,
    HAFT_MPIT_SCOPE_CONSTANT, /**< cannot be written */
    HAFT_MPIT_SCOPE_READONLY, /**< cannot be written */
    HAFT_MPIT_SCOPE_GROUP,
    HAFT_MPIT_SCOPE_GROUP_EQ,
    HAFT_MPIT_SCOPE_ALL,
    HAFT_MPIT_SCOPE_ALL_EQ,
} haft_mpit_scope;

typedef enum haft_mpit_verbosity {
    HAFT_MPIT_USER_BASIC,
    HAFT_MPIT_USER_DETAIL,
    HAFT_MPIT_USER_ALL,
    HAFT_MPIT_TUNER_BASIC,
    HAFT_MPIT_TUNER_DETAIL,
    HAFT_MPIT_TUNER_ALL,
    HAFT_MPIT_MPIDEV_BASIC,
    HAFT_MPIT_MPIDEV_DETAIL,
    HAFT_MPIT_MPIDEV_ALL,
} haft_mpit_verbosity;

typedef enum haft_mpit_binding {
    HAFT_MPIT_BIND_NO_OBJECT,
    HAFT_MPIT_BIND_COMM,
    HAFT_MPIT_BIND_DATATYPE,
    HAFT_MPIT_BIND_ERRHANDLER,
    HAFT_MPIT_BIND_FILE,
    HAFT_MPIT_BIND_GROUP,
    HAFT_MPIT_BIND_OP,
    HAFT_MPIT_BIND_REQUEST,
    HAFT_MPIT_BIND_WIN,
    HAFT_MPIT_BIND_MESSAGE,
    HAFT_MPIT_BIND_INFO,
} haft_mpit_binding;

typedef struct haft_mpit_item {
    const char *name;
    int value;
} haft_mpit_item;

/* ---- For a runtime. None of this needs the interface to be open. ---- */

/** A level whose extremes are kept, so that watermarks miss nothing between a tool's calls. It
 *  starts as zeros. One gauge serves one variable of each watermark class, and any others. */
typedef struct haft_mpit_gauge {
    uint64_t opaque[3] __attribute__((aligned(8)));
} haft_mpit_gauge;

/** Lock-free. Use the first for variables of an unsigned type, the second for doubles. */
HAFT_API void haft_mpit_gauge_set(haft_mpit_gauge *gauge, uint64_t level);
HAFT_API void haft_mpit_gauge_set_double(haft_mpit_gauge *gauge, double level);

/** Zero is the default of every field but name, and exactly one of address, gauge and read. */
typedef struct haft_mpit_variable {
    const char *name; /**< all strings are copied */
    const char *description;
    const char *category;    /**< created if it is new */
    const char *enumeration; /**< for an int: the name of an enum that was added before */
    haft_mpit_type type;
    int count; /**< elements, 0 meaning 1; for text, the buffer's size with the terminator */
    haft_mpit_verbosity verbosity;
    haft_mpit_binding binding; /**< any but the default needs attach and read */
    haft_mpit_scope scope;     /**< of a control variable */

    haft_mpit_class pvar_class; /**< this and the next three: of a performance variable */
    bool read_only;             /**< refuses write and reset */
    bool continuous;            /**< always started */
    bool atomic;                /**< allows read-reset */

    /** The value. The interface loads and stores each number atomically; text is copied plainly,
     *  so give callbacks that lock if a tool may use it while the runtime does. */
    void *address;
    haft_mpit_gauge *gauge;
    void (*read)(void *argument, void *object, void *value);
    /** Replaces the store to address. It may refuse: HAFT_ERR_ARGUMENT for a bad value,
     *  HAFT_ERR_NOT_NOW, or HAFT_ERR_TOO_LATE for never again. */
    haft_status (*write)(void *argument, void *object, const void *value);
    /** Turns the address of a tool's MPI handle into the object that read and write are given.
     *  It may change *count, the number of elements for this object. */
    haft_status (*attach)(void *argument, void *mpi_handle, void **object, int *count);
    void *argument;
} haft_mpit_variable;

/** Valid during the call of the provider that is given it. */
typedef struct haft_mpit_registry haft_mpit_registry;

/** Adds the same entries each time that it is called. */
typedef haft_status haft_mpit_provider(haft_mpit_registry *registry, void *argument);

/** A flag of haft_mpit_provide: the provider outlives haft_finalize. It then allocates nothing
 *  while the interface is closed, which suits a constructor. */
#define HAFT_MPIT_PERSISTENT 1U

/** Has @p provider called each time that the interface opens, and now if it is open; a failure of
 *  that call is returned, and it is then not registered. The same pair again does nothing. Without
 *  the flag, a finalize callback of the highest priority withdraws it. */
HAFT_API haft_status haft_mpit_provide(haft_mpit_provider *provider, void *argument,
                                       uint32_t flags);

/** Ends all use of a provider's code and storage. While the interface stays open its variables
 *  keep their indices and last values, and refuse writes until they are added again. */
HAFT_API haft_status haft_mpit_withdraw(haft_mpit_provider *provider, void *argument);

/** Adding the same variable again only puts it in the category named. Another variable of its name
 *  (and, for a performance variable, its class) gives HAFT_ERR_EXISTS. */
HAFT_API haft_status haft_mpit_add_cvar(haft_mpit_registry *registry,
                                        const haft_mpit_variable *variable);

HAFT_API haft_status haft_mpit_add_pvar(haft_mpit_registry *registry,
                                        const haft_mpit_variable *variable);

/** The same name again must have the same items, or gives HAFT_ERR_EXISTS. */
HAFT_API haft_status haft_mpit_add_enum(haft_mpit_registry *registry, const char *name,
                                        const haft_mpit_item *items, int item_count);

/** Adds a category if it is new, describes it if it has no description yet, and puts it in
 *  @p parent unless that is NULL. It may have several parents; a cycle gives HAFT_ERR_ARGUMENT. */
HAFT_API haft_status haft_mpit_add_category(haft_mpit_registry *registry, const char *name,
                                            const char *description, const char *parent);

/* ---- For a tool. While the interface is closed, all but the first call fail with
 *      HAFT_ERR_NOT_INITIALIZED. A bad index or name gives HAFT_ERR_NOT_FOUND, a bad session
 *      HAFT_ERR_NO_SESSION and a bad handle HAFT_ERR_NO_HANDLE; none of these is a finding. ---- */

/** Counted, apart from haft_init. The first fails if a provider does. */
HAFT_API haft_status haft_mpit_init(void);

/** The last frees all that the interface owns, and audits as leaks the sessions and control
 *  variable handles that remain. One too many fails and changes nothing. */
HAFT_API haft_status haft_mpit_finalize(void);

/** Entries of a kind have the indices 0 to *count - 1. They are only ever appended. */
HAFT_API haft_status haft_mpit_count(haft_mpit_kind kind, int *count);

/** @p pvar_class matters only for HAFT_MPIT_PVAR. */
HAFT_API haft_status haft_mpit_find(haft_mpit_kind kind, const char *name,
                                    haft_mpit_class pvar_class, int *index);

/** The pointers are valid until the last haft_mpit_finalize. */
typedef struct haft_mpit_info {
    const char *name;
    const char *description; /**< "" if there is none */

    const haft_mpit_item *items; /**< of an enum */
    int item_count;

    int cvar_count; /**< of a category */
    int pvar_count;
    int category_count;

    int enumeration; /**< of a variable, as all that follows: its enum's index, or -1 */
    haft_mpit_type type;
    haft_mpit_verbosity verbosity;
    haft_mpit_binding binding;
    haft_mpit_scope scope;
    haft_mpit_class pvar_class;
    bool read_only;
    bool continuous;
    bool atomic;
} haft_mpit_info;

HAFT_API haft_status haft_mpit_describe(haft_mpit_kind kind, int index, haft_mpit_info *info);

/** Stores the indices of the first @p capacity members of one kind that a category has. */
HAFT_API haft_status haft_mpit_members(int category, haft_mpit_kind kind, int capacity,
                                       int *indices);

/** Stores a number that rises whenever a category is added or changed. */
HAFT_API haft_status haft_mpit_changes(int *stamp);

/** @p mpi_handle matters only for a bound variable. *count is how many elements a read stores. */
#define haft_mpit_cvar_alloc(index, mpi_handle, handle, count) \
    haft_mpit_cvar_alloc_at(index, mpi_handle, handle, count, HAFT_HERE)
HAFT_API haft_status haft_mpit_cvar_alloc_at(int index, void *mpi_handle, haft_handle *handle,
                                             int *count, const char *file, int line,
                                             const char *function);
/** This and the other frees set the caller's variable to HAFT_HANDLE_NULL. */
HAFT_API haft_status haft_mpit_cvar_free(haft_handle *handle);
HAFT_API haft_status haft_mpit_cvar_read(haft_handle handle, void *value);
/** Fails with HAFT_ERR_READ_ONLY, with HAFT_ERR_NOT_NOW once the provider is withdrawn, with
 *  HAFT_ERR_ARGUMENT for text that does not fit, or as the variable's write does. */
HAFT_API haft_status haft_mpit_cvar_write(haft_handle handle, const void *value);

#define haft_mpit_session_create(session) haft_mpit_session_create_at(session, HAFT_HERE)
HAFT_API haft_status haft_mpit_session_create_at(haft_handle *session, const char *file, int line,
                                                 const char *function);
/** Frees the session's handles too. */
HAFT_API haft_status haft_mpit_session_free(haft_handle *session);

HAFT_API haft_status haft_mpit_pvar_alloc(haft_handle session, int index, void *mpi_handle,
                                          haft_handle *handle, int *count);
HAFT_API haft_status haft_mpit_pvar_free(haft_handle session, haft_handle *handle);

/** For start, stop and reset: each handle of the session that allows the call. */
#define HAFT_MPIT_ALL_HANDLES HAFT_BUILTIN_HANDLE(15, 0)

/** Either may be repeated. A continuous variable gives HAFT_ERR_CONTINUOUS. */
HAFT_API haft_status haft_mpit_pvar_start(haft_handle session, haft_handle handle);
HAFT_API haft_status haft_mpit_pvar_stop(haft_handle session, haft_handle handle);
HAFT_API haft_status haft_mpit_pvar_read(haft_handle session, haft_handle handle, void *value);
/** Sets a sum or a watermark in this handle alone, and any other class in the runtime. This and
 *  the next two give HAFT_ERR_READ_ONLY for a read-only variable. */
HAFT_API haft_status haft_mpit_pvar_write(haft_handle session, haft_handle handle,
                                          const void *value);
/** Returns a sum to 0 and a watermark to the present value; other classes do not change. */
HAFT_API haft_status haft_mpit_pvar_reset(haft_handle session, haft_handle handle);
/** Reads and resets with nothing lost between, or gives HAFT_ERR_NOT_ATOMIC. */
HAFT_API haft_status haft_mpit_pvar_readreset(haft_handle session, haft_handle handle, void *value);

HAFT_END_DECLS

#endif
