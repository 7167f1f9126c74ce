/* Records that are stored once and kept for the life of the process: names, modules and sites.
 * Finding one takes no lock. */
#ifndef HAFT_FINDING_SITE_INTERN_H
#define HAFT_FINDING_SITE_INTERN_H

#include "base/common.h"

typedef struct haft_intern_type {
    bool (*matches)(const void *record, const void *key);
    /* Fills the zeroed record number @p id, under the lock; false if it cannot. */
    bool (*fill)(void *record, const void *key, uint32_t id);
    uint32_t count;
} haft_intern_type;

/* The record that matches @p key, or NULL. */
const void *haft_intern_find(const haft_intern_type *type, uint64_t hash, const void *key);

/* The same, adding a record of @p size bytes if there is none; NULL if that fails. */
const void *haft_intern(haft_intern_type *type, uint64_t hash, const void *key, size_t size);

/* Records of one type are numbered from 1 without gaps. */
uint32_t haft_intern_id(const void *record);

uint64_t haft_hash_bytes(uint64_t seed, const void *bytes, size_t size);

#endif
