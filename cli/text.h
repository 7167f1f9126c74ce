/* Users' text on its way out. File names, symbols and labels may hold any bytes, and must stay
 * text in a terminal, in JSON and in a page. */
#ifndef HAFT_CLI_TEXT_H
#define HAFT_CLI_TEXT_H

#include "cli/memory.h"

#include <stdio.h>

/* A copy of @p text that is valid UTF-8: each other byte is written as \xNN. Jansson takes it. */
const char *text_as_utf8(arena *from, const char *text);

/* Writes @p text with control characters, direction overrides and invalid bytes as \xNN. */
void text_print(FILE *out, const char *text);

/* Writes "haft: ", the message as text_print would, and a newline to standard error. */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);

#endif
