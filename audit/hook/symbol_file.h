/* The functions that a program does not export, which only its file still names. */
#ifndef HAFT_AUDIT_HOOK_SYMBOL_FILE_H
#define HAFT_AUDIT_HOOK_SYMBOL_FILE_H

#include "audit/hook/elf.h"

/* The address of the function @p name in the main program; 0 if it has none, or is stripped. It
 * reads the whole table of names, and allocates nothing. */
uintptr_t audit_program_function(const audit_elf *program, const char *name);

#endif
