/* The tokens by which users hold process tables and environment copies, and the lock on both. */
#ifndef HAFT_PROCINFO_TOKEN_H
#define HAFT_PROCINFO_TOKEN_H

#include <haft/trmem.h>

#define uthash_malloc(size) haft_malloc(size, HAFT_MEM_PROCINFO)
#define uthash_free(block, size) haft_free(block)
#include "base/hash.h"

typedef struct haft_token_kind {
    const char *name; /* the kind in findings */
    void (*release)(void *object);
} haft_token_kind;

/* What each such object starts with. */
typedef struct haft_held {
    void *token;
    const haft_token_kind *kind;
    UT_hash_handle hh;
} haft_held;

/* Takes over @p object and stores the token that the user knows it by in the pointer at @p token.
 * On failure the object is released. */
haft_status haft_token_add(const haft_token_kind *kind, haft_held *object, void *token);

/* Returns the object of @p token with the lock held. Otherwise returns NULL; unless the token is
 * NULL, that is a finding at the return address @p caller. */
void *haft_token_enter(const haft_token_kind *kind, const void *token, void *caller);

void haft_token_leave(const void *entered);

/* For a public function: declares @p object as the result of haft_token_enter, and keeps the lock
 * until the function returns. */
/* NOLINTBEGIN(bugprone-macro-parentheses): one is a type */
#define HAFT_TOKEN_HOLD(type, object, kind, token)                  \
    __attribute__((cleanup(haft_token_leave))) type *const object = \
        haft_token_enter(kind, token, __builtin_return_address(0))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Why haft_token_enter refused @p token. */
static inline haft_status haft_token_refusal(const void *token)
{
    return token == NULL ? HAFT_ERR_ARGUMENT : HAFT_ERR_FREED;
}

haft_status haft_token_destroy(const haft_token_kind *kind, const void *token, void *caller);

/* The teardown step: releases every object. */
void haft_token_release_all(void);

#endif
