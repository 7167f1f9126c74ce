/* Rust's names. The grammar of v0 is in the rustc book, under "Symbol Mangling". Types are only
 * read as far as needed to name the type that a method belongs to, and to skip generic arguments.
 */
#include "cli/symbols/demangle.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#define HASH_DIGITS 16
#define DEPTH_LIMIT 100
#define STEP_LIMIT 10000 /* references to earlier parts could otherwise take exponential time */

/* Reads an escape such as $LT$ or $u20$. Returns its length, or 0. */
static size_t read_escape(const char *at, char *letter)
{
    static const struct {
        const char *escape;
        char letter;
    } rows[] = {{"$LT$", '<'}, {"$GT$", '>'}, {"$RF$", '&'}, {"$BP$", '*'},
                {"$LP$", '('}, {"$RP$", ')'}, {"$SP$", '@'}, {"$C$", ','}};
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        if (strncmp(at, rows[row].escape, strlen(rows[row].escape)) == 0) {
            *letter = rows[row].letter;
            return strlen(rows[row].escape);
        }
    }
    char *end;
    const unsigned long code = at[0] == '$' && at[1] == 'u' ? strtoul(at + 2, &end, 16) : 0;
    if (!code || code > '~' || *end != '$')
        return 0;
    *letter = (char)code;
    return (size_t)(end + 1 - at);
}

char *rust_tidy(char *name)
{
    const size_t tail = strlen("::h") + HASH_DIGITS;
    char *hash = strlen(name) > tail ? name + strlen(name) - tail : NULL;
    if (!hash || strncmp(hash, "::h", 3) != 0 ||
        strspn(hash + 3, "0123456789abcdef") != HASH_DIGITS)
        return name;
    *hash = '\0';
    char *out = name;
    for (const char *at = name; *at;) {
        /* A part that would start with an escape gets an underscore first. */
        at += at[0] == '_' && at[1] == '$' && (out == name || out[-1] == ':');
        char letter = *at;
        const size_t length = read_escape(at, &letter);
        if (at[0] == '.' && at[1] == '.') {
            out = mempcpy(out, "::", 2);
            at += 2;
        } else {
            *out++ = letter;
            at += length ? length : 1;
        }
    }
    *out = '\0';
    return name;
}

typedef struct parser {
    const char *start; /* after _R, where references count from */
    const char *at;
    int depth;
    int steps;
    bool failed;
    bool silent;
    size_t length;
    char name[1024];
} parser;

static void put(parser *in, const char *text, size_t length)
{
    if (in->silent || in->length + length >= sizeof in->name)
        return;
    memcpy(in->name + in->length, text, length);
    in->length += length;
}

static bool take(parser *in, char letter)
{
    const bool there = *in->at == letter;
    in->at += there;
    return there;
}

static char next(parser *in)
{
    const char letter = *in->at;
    in->failed |= !letter;
    in->at += letter != '\0';
    return letter;
}

/* In base 62, ended by an underscore. */
static size_t read_number(parser *in)
{
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    const size_t length = strspn(in->at, digits);
    size_t number = 0;
    for (size_t index = 0; index < length; index++)
        number = number * 62 + (size_t)(strchr(digits, *in->at++) - digits);
    in->failed |= !take(in, '_');
    return length ? number + 1 : 0;
}

static void read_identifier(parser *in)
{
    if (take(in, 's'))
        read_number(in);
    take(in, 'u');
    size_t length = 0;
    if (!take(in, '0'))
        while (isdigit((unsigned char)*in->at) && length < sizeof in->name)
            length = length * 10 + (size_t)(*in->at++ - '0');
    take(in, '_');
    in->failed |= strnlen(in->at, length) < length;
    if (!in->failed) {
        put(in, in->at, length);
        in->at += length;
    }
}

static void read_item(parser *in);

static void skip_item(parser *in)
{
    const bool silent = in->silent;
    in->silent = true;
    read_item(in);
    in->silent = silent;
}

static void skip_list(parser *in)
{
    while (!in->failed && !take(in, 'E'))
        skip_item(in);
}

/* An array's length or a generic constant. */
static void skip_constant(parser *in)
{
    if (take(in, 'B')) {
        read_number(in);
    } else if (next(in) != 'p') {
        take(in, 'n');
        read_number(in);
    }
}

static void follow_reference(parser *in)
{
    const size_t position = read_number(in);
    const char *resume = in->at;
    in->failed |= position >= (size_t)(resume - in->start);
    if (in->failed || in->silent)
        return;
    in->at = in->start + position;
    read_item(in);
    in->at = resume;
}

/* A function pointer's type or a trait object, which are shown as _. */
static void skip_signature_or_bounds(parser *in, char tag)
{
    const bool silent = in->silent;
    in->silent = true;
    if (take(in, 'G'))
        read_number(in);
    if (tag == 'F') {
        take(in, 'U');
        if (take(in, 'K') && !take(in, 'C'))
            read_identifier(in);
        skip_list(in);
    }
    while (tag == 'D' && !in->failed && !take(in, 'E')) {
        if (take(in, 'p'))
            read_identifier(in);
        read_item(in);
    }
    read_item(in);
    in->silent = silent;
}

/* A path, a type or a generic argument: their tags differ. */
static void read_item(parser *in)
{
    in->failed |= in->depth >= DEPTH_LIMIT || ++in->steps > STEP_LIMIT;
    if (in->failed)
        return;
    in->depth++;
    const char tag = next(in);
    switch (tag) {
    case 'C': /* a crate */
        read_identifier(in);
        break;
    case 'N': { /* a name within another */
        const bool closure = next(in) == 'C';
        read_item(in);
        put(in, "::{{closure}}", closure ? strlen("::{{closure}}") : strlen("::"));
        read_identifier(in);
        break;
    }
    case 'M': /* impl Type */
    case 'X': /* impl Trait for Type */
    case 'Y': /* a trait's own method */
        if (tag != 'Y' && take(in, 's'))
            read_number(in);
        if (tag != 'Y')
            skip_item(in);
        read_item(in);
        if (tag != 'M')
            skip_item(in);
        break;
    case 'I': /* with generic arguments */
        read_item(in);
        skip_list(in);
        break;
    case 'B':
        follow_reference(in);
        break;
    case 'R': /* references, pointers, slices and arrays go by what they hold */
    case 'Q':
    case 'P':
    case 'O':
    case 'S':
    case 'A':
        if (take(in, 'L'))
            read_number(in);
        read_item(in);
        if (tag == 'A')
            skip_constant(in);
        break;
    case 'L': /* a lifetime */
        read_number(in);
        break;
    case 'K':
        skip_constant(in);
        break;
    default: /* a tuple, or a basic type */
        if (tag == 'T')
            skip_list(in);
        else if (tag == 'F' || tag == 'D')
            skip_signature_or_bounds(in, tag);
        else
            in->failed |= !islower((unsigned char)tag);
        put(in, "_", 1);
        break;
    }
    in->depth--;
}

const char *rust_demangle(arena *from, const char *symbol)
{
    parser in = {.start = symbol + strlen("_R"), .at = symbol + strlen("_R")};
    if (!*in.at || !strchr("NI", *in.at))
        return NULL;
    read_item(&in);
    return in.failed ? NULL : arena_copy(from, in.name, in.length);
}
