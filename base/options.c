/* The values of options. They are read from the environment at first use, which may come before
 * any constructor has run, and are kept without allocating. */
#include "base/options.h"

#include "base/lock.h"
#include "base/parse.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PREFIX "HAFT_"

typedef enum value_type {
    SWITCH,
    NUMBER,
    RATE,
    CHOICE,
    LIST,
    TEXT
} value_type;

#define SWITCH_NAME "switch"
#define NUMBER_NAME "number"
#define RATE_NAME "rate"
#define CHOICE_NAME "choice"
#define LIST_NAME "list"
#define TEXT_NAME "text"

#define SWITCH_ACCEPTS "1, yes, on, true, or 0, no, off, false"
#define NUMBER_ACCEPTS "a whole number, such as 500 or 64M"
#define RATE_ACCEPTS "0 to 1, such as 0.01 or 1%"
#define CHOICE_ACCEPTS ""
#define LIST_ACCEPTS "name=number pairs, with commas between"
#define TEXT_ACCEPTS ""

static const struct row {
    haft_option_info info;
    value_type type;
    uint64_t largest;
} rows[HAFT_OPTION_TOTAL] = {
#define ROW(name, type, largest, accepts, default_value, fixed, description)                      \
    {{PREFIX #name, type##_NAME, sizeof(accepts) > 1 ? (accepts) : type##_ACCEPTS, default_value, \
      description, fixed},                                                                        \
     type,                                                                                        \
     largest},
    HAFT_OPTION_ROWS(ROW) HAFT_INTERNAL_OPTION_ROWS(ROW)
#undef ROW
};

static _Atomic uint64_t numbers[HAFT_OPTION_TOTAL];
static _Atomic uint64_t times_set[HAFT_OPTION_TOTAL];
static atomic_bool loaded;

/* The lock guards what follows it. */
static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_OPTIONS);
static char texts[HAFT_OPTION_TOTAL][HAFT_OPTION_MAX]; /* of all but switches and numbers */
static bool fixed;
static void (*listener)(void);

static bool parse(const struct row *row, haft_span text, uint64_t *number)
{
    *number = 0;
    if (text.length >= HAFT_OPTION_MAX)
        return false;
    switch (row->type) {
    case SWITCH:
        return haft_parse_switch(text, number);
    case NUMBER:
        return haft_parse_number(text, row->largest, number);
    case RATE:
        return haft_parse_rate(text, number);
    case CHOICE:
        return haft_parse_choice(text, row->info.accepts, number);
    case LIST:
        *number = text.length > 0;
        return haft_parse_list(text, row->largest, NULL, NULL);
    case TEXT:
        break;
    }
    return true;
}

/* An empty value stands for the default, as an unset variable does. */
static haft_span value_or_default(const struct row *row, const char *value)
{
    const haft_span text = haft_span_trimmed(value, strlen(value));
    const char *const fallback = row->info.default_value;
    return text.length ? text : (haft_span){fallback, strlen(fallback)};
}

static bool keeps_text(const struct row *row)
{
    return row->type != SWITCH && row->type != NUMBER;
}

static haft_status assign(haft_option option, const char *value)
{
    const struct row *const row = &rows[option];
    const haft_span text = value_or_default(row, value);
    uint64_t number;
    if (!parse(row, text, &number))
        return HAFT_ERR_ARGUMENT;
    if (fixed && row->info.fixed) {
        const bool by_text = row->type == LIST || row->type == TEXT;
        const bool same = by_text ? strlen(texts[option]) == text.length &&
                                        memcmp(texts[option], text.start, text.length) == 0
                                  : number == numbers[option];
        return same ? HAFT_OK : HAFT_ERR_TOO_LATE;
    }
    atomic_store(&numbers[option], number);
    if (keeps_text(row) && (text.length || texts[option][0])) {
        memcpy(texts[option], text.start, text.length);
        texts[option][text.length] = '\0';
    }
    return HAFT_OK;
}

static void lock_loaded(void)
{
    haft_lock_take(&lock);
    if (atomic_load(&loaded))
        return;
    for (haft_option option = 0; option < HAFT_OPTION_TOTAL; option++) {
        const char *const value = secure_getenv(rows[option].info.name);
        if (!value || assign(option, value) != HAFT_OK)
            assign(option, "");
    }
    atomic_store(&loaded, true);
}

static void load(void)
{
    if (haft_unlikely(!atomic_load(&loaded))) {
        lock_loaded();
        haft_lock_drop(&lock);
    }
}

uint64_t haft_option_value(haft_option option)
{
    load();
    return haft_peek(&numbers[option]);
}

const char *haft_option_text(haft_option option)
{
    load();
    return texts[option];
}

bool haft_option_entry(haft_option option, const char *name, uint64_t *number)
{
    lock_loaded();
    const haft_span list = {texts[option], strlen(texts[option])};
    const bool found = haft_parse_list(list, rows[option].largest, name, number);
    haft_lock_drop(&lock);
    return found;
}

uint64_t haft_option_times_set(haft_option option)
{
    return atomic_load(&times_set[option]);
}

void haft_options_fix(void)
{
    lock_loaded();
    fixed = true;
    haft_lock_drop(&lock);
}

void haft_options_watch(void (*follow)(void))
{
    lock_loaded();
    listener = follow;
    listener();
    haft_lock_drop(&lock);
}

/* HAFT_OPTION_TOTAL if there is none. */
static haft_option find(haft_span name)
{
    haft_option option = 0;
    while (option < HAFT_OPTION_TOTAL && !haft_span_is(name, rows[option].info.name))
        option++;
    return option;
}

const haft_option_info *haft_option_describe(size_t index)
{
    return index < HAFT_OPTION_COUNT ? &rows[index].info : NULL;
}

haft_status haft_option_set(const char *name, const char *value)
{
    if (!name || !value)
        return HAFT_ERR_ARGUMENT;
    const haft_option option = find(haft_span_trimmed(name, strlen(name)));
    if (option == HAFT_OPTION_TOTAL)
        return HAFT_ERR_NOT_FOUND;

    lock_loaded();
    const haft_status status = assign(option, value);
    if (status == HAFT_OK) {
        atomic_fetch_add(&times_set[option], 1);
        if (listener)
            listener();
    }
    haft_lock_drop(&lock);
    return status;
}

haft_status haft_option_get(const char *name, char *value, size_t size)
{
    if (!name || !value)
        return HAFT_ERR_ARGUMENT;
    const haft_option option = find(haft_span_trimmed(name, strlen(name)));
    if (option == HAFT_OPTION_TOTAL)
        return HAFT_ERR_NOT_FOUND;

    lock_loaded();
    const int length = keeps_text(&rows[option])
                           ? snprintf(value, size, "%s", texts[option])
                           : snprintf(value, size, "%" PRIu64, atomic_load(&numbers[option]));
    haft_lock_drop(&lock);
    return (size_t)length < size ? HAFT_OK : HAFT_ERR_LIMIT;
}

static bool needs_tracing(haft_option option)
{
    return option == HAFT_OPTION_VALIDATE || option == HAFT_OPTION_FILL ||
           option == HAFT_OPTION_GUARD_PAGES || option == HAFT_OPTION_BREAK_AT ||
           option == HAFT_OPTION_CLASS_LIMITS;
}

/* Says what is wrong with one variable; false if nothing is. */
static bool find_fault(haft_span name, const char *value, char *sentence, size_t size)
{
    enum {
        SHOWN = 60
    };
    const int shown = (int)haft_min(name.length, SHOWN);
    const haft_option option = find(name);
    if (option == HAFT_OPTION_TOTAL)
        return snprintf(sentence, size, "%.*s is not a setting of haft", shown, name.start);

    const struct row *const row = &rows[option];
    uint64_t number;
    if (memcmp(name.start, row->info.name, name.length) != 0)
        return snprintf(sentence, size, "%.*s is ignored: write it as %s", shown, name.start,
                        row->info.name);
    const haft_span text = value_or_default(row, value);
    if (text.length >= HAFT_OPTION_MAX)
        return snprintf(sentence, size, "%s is ignored: it is longer than %d bytes", row->info.name,
                        HAFT_OPTION_MAX - 1);
    if (!parse(row, text, &number))
        return snprintf(sentence, size, "%s=%.*s is ignored: it takes %s", row->info.name, SHOWN,
                        value, row->info.accepts);
    /* A program that turns tracing off itself, as the auditor does, knows better. */
    return number && needs_tracing(option) && !haft_option_value(HAFT_OPTION_TRACE) &&
           !haft_option_times_set(HAFT_OPTION_TRACE) &&
           snprintf(sentence, size, "%s is ignored: it needs HAFT_TRACE=1", row->info.name);
}

void haft_options_check_environment(void (*complain)(const char *sentence))
{
    const size_t prefix_length = strlen(PREFIX);
    for (char *const *entry = environ; entry && *entry; entry++) {
        const haft_span name = {*entry, strcspn(*entry, "=")};
        char sentence[256];
        if (name.length >= prefix_length && name.start[name.length] == '=' &&
            haft_span_is((haft_span){name.start, prefix_length}, PREFIX) &&
            find_fault(name, name.start + name.length + 1, sentence, sizeof sentence))
            complain(sentence);
    }
}
