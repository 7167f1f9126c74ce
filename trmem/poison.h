/* One byte value serves as both guard and poison. A freed block then only needs its own bytes
 * filled, and a reused one needs no guards written. As a pointer the value faults, and as a count
 * it is negative. */
#ifndef HAFT_TRMEM_POISON_H
#define HAFT_TRMEM_POISON_H

#include "finding/site/site.h"

#define HAFT_POISON 0xfc
#define HAFT_POISON_WORD UINT64_C(0xfcfcfcfcfcfcfcfc)

/* A heap block or a table object, with the guards on both sides of it. */
typedef struct haft_guarded {
    const char *kind;
    char *start;
    size_t size;
    size_t front, back;
    haft_site_id created, freed;
    const haft_scope *scope;
} haft_guarded;

/* Each of these reports the damage that it finds, repairs it so that it is reported once, and
 * returns whether there was any. @p found is the call that looks. They leave what they checked
 * accessible to Valgrind and the sanitizers. */
bool haft_check_guards(const haft_guarded *live, haft_site_id found);

/* The first @p kept bytes are not poisoned. */
bool haft_check_poison(const haft_guarded *freed, size_t kept, haft_site_id found);

/* Makes the guards an error to touch under those tools. */
void haft_forbid_guards(const haft_guarded *block);

/* Applies HAFT_FILL to new memory. */
void haft_fill_new(void *start, size_t size);

#endif
