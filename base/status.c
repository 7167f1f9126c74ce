/* The texts of status codes, and the version. */
#include <haft/base.h>

static const char *const status_texts[] = {
    [HAFT_OK] = "success",
    [HAFT_ERR_ARGUMENT] = "an argument is NULL or out of range",
    [HAFT_ERR_NO_MEMORY] = "out of memory",
    [HAFT_ERR_LIMIT] = "a limit was reached",
    [HAFT_ERR_NOT_INITIALIZED] = "haft is not initialised",
    [HAFT_ERR_NOT_FOUND] = "no such name or registration",
    [HAFT_ERR_EXISTS] = "already there",
    [HAFT_ERR_TOO_LATE] = "the option is fixed once haft has allocated",
    [HAFT_ERR_CALLBACK] = "a finalize callback failed",
    [HAFT_ERR_LEAK] = "something leaked",
    [HAFT_ERR_NULL_HANDLE] = "null handle",
    [HAFT_ERR_WRONG_KIND] = "handle of another kind",
    [HAFT_ERR_NEVER_ISSUED] = "handle was never issued",
    [HAFT_ERR_FREED] = "handle was freed",
    [HAFT_ERR_BUILTIN] = "a builtin object cannot be freed",
    [HAFT_ERR_NOT_RETAINED] = "release without a retain",
    [HAFT_ERR_NO_TABLE] = "the table was destroyed",
    [HAFT_ERR_NO_SESSION] = "no such session",
    [HAFT_ERR_NO_HANDLE] = "no such handle of a variable",
    [HAFT_ERR_NOT_NOW] = "the variable cannot be written now",
    [HAFT_ERR_READ_ONLY] = "the variable is read-only",
    [HAFT_ERR_CONTINUOUS] = "the variable is always started",
    [HAFT_ERR_NOT_ATOMIC] = "the variable cannot be read and reset at once",
};

const char *haft_status_text(haft_status status)
{
    const size_t count = sizeof status_texts / sizeof *status_texts;
    return (size_t)status < count ? status_texts[status] : "unknown status";
}

const char *haft_version(void)
{
    return HAFT_VERSION;
}
