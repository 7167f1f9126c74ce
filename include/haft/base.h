/* Status codes, options, and what the other public headers share. */
#ifndef HAFT_BASE_H
#define HAFT_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define HAFT_BEGIN_DECLS extern "C" {
#define HAFT_END_DECLS }
#else
#define HAFT_BEGIN_DECLS
#define HAFT_END_DECLS
#endif

#define HAFT_API __attribute__((visibility("default")))
#define HAFT_INLINE static inline __attribute__((always_inline))
#define haft_likely(condition) __builtin_expect(!!(condition), 1)
#define haft_unlikely(condition) __builtin_expect(!!(condition), 0)

/** The last three arguments of every `_at` function. Either string may be NULL; haft copies
 *  what it keeps. */
#define HAFT_HERE __FILE__, __LINE__, __func__

HAFT_BEGIN_DECLS

/** One library's own part of haft; see scope.h. */
typedef struct haft_scope haft_scope;

typedef enum haft_status {
    HAFT_OK = 0,
    HAFT_ERR_ARGUMENT = 1,        /**< an argument is NULL or out of range */
    HAFT_ERR_NO_MEMORY = 2,       /**< the system, or an injected fault, refused memory */
    HAFT_ERR_LIMIT = 3,           /**< a stated limit was reached */
    HAFT_ERR_NOT_INITIALIZED = 4, /**< a finalize without its init */
    HAFT_ERR_NOT_FOUND = 5,       /**< no such name or registration */
    HAFT_ERR_EXISTS = 6,          /**< the name or entry is already there */
    HAFT_ERR_TOO_LATE = 7,        /**< the option is fixed from the first allocation on */
    HAFT_ERR_CALLBACK = 8,        /**< a finalize callback failed; the rest still ran */
    HAFT_ERR_LEAK = 9,            /**< something leaked, and HAFT_FAIL_ON_LEAK is on */
    HAFT_ERR_NULL_HANDLE = 10,    /**< the handle's storage class is "invalid" */
    HAFT_ERR_WRONG_KIND = 11,     /**< the handle or reference belongs to another kind of table */
    HAFT_ERR_NEVER_ISSUED = 12,   /**< the table never handed this value out */
    HAFT_ERR_FREED = 13,          /**< the object was freed */
    HAFT_ERR_BUILTIN = 14,        /**< a builtin object cannot be freed */
    HAFT_ERR_NOT_RETAINED = 15,   /**< a release without its retain */
    HAFT_ERR_NO_TABLE = 16,       /**< the table was destroyed, perhaps by haft_finalize */
    HAFT_ERR_NO_SESSION = 17,     /**< not a live session of the tool interface */
    HAFT_ERR_NO_HANDLE = 18,      /**< not a live handle of a variable, or another session's */
    HAFT_ERR_NOT_NOW = 19,        /**< the variable cannot be written at present */
    HAFT_ERR_READ_ONLY = 20,      /**< the variable can never be written or reset */
    HAFT_ERR_CONTINUOUS = 21,     /**< the variable cannot be started or stopped */
    HAFT_ERR_NOT_ATOMIC = 22,     /**< the variable cannot be read and reset in one step */
} haft_status;

/** A few words on @p status. Never NULL. */
HAFT_API const char *haft_status_text(haft_status status);

/** The library's version, such as "0.1.0". */
HAFT_API const char *haft_version(void);

/** One setting. The strings live as long as the process. */
typedef struct haft_option_info {
    const char *name;          /**< as in the environment: "HAFT_TRACE" */
    const char *type;          /**< "switch", "number", "rate", "choice", "list" or "text" */
    const char *accepts;       /**< the values it takes, in words */
    const char *default_value; /**< as text */
    const char *description;
    bool fixed; /**< cannot change once haft has allocated */
} haft_option_info;

/** The longest value of an option, with its terminator. */
#define HAFT_OPTION_MAX 4096

/** Option number @p index, counting from 0, or NULL past the last. */
HAFT_API const haft_option_info *haft_option_describe(size_t index);

/** Sets an option from text, as its environment variable would, and overrides that variable.
 *  Fails with HAFT_ERR_NOT_FOUND, HAFT_ERR_ARGUMENT or HAFT_ERR_TOO_LATE and changes nothing. */
HAFT_API haft_status haft_option_set(const char *name, const char *value);

/** Writes an option's value as text that haft_option_set accepts: a switch as 0 or 1, a number
 *  in plain digits. Fails with HAFT_ERR_NOT_FOUND, or HAFT_ERR_LIMIT if @p size is too small. */
HAFT_API haft_status haft_option_get(const char *name, char *value, size_t size);

HAFT_END_DECLS

#endif
