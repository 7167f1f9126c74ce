/* JSON through Jansson, for text that may hold any bytes. */
#ifndef HAFT_CLI_SUPPORT_JSON_H
#define HAFT_CLI_SUPPORT_JSON_H

#include <jansson.h>
#include <stdint.h>

/* Call this before any use of Jansson, which then never runs out of memory; see memory.h. */
void json_use_command_memory(void);

/* A JSON string of any bytes. */
json_t *json_of_text(const char *text);

/* These leave out an empty text and a 0. */
void json_set_text(json_t *object, const char *key, const char *text);
void json_set_number(json_t *object, const char *key, uint64_t number);

/* Writes a value on one line and in ASCII, so that it is safe in a terminal too, and frees it. */
void json_write(FILE *out, json_t *value);

/* The same without the braces, for an object that is too large to build whole. */
void json_write_members(FILE *out, json_t *object);

#endif
