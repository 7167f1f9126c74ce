/* The leak check at exit, and the rules that keep a lost block out of its report. */
#ifndef HAFT_AUDIT_HEAP_LEAK_CHECK_H
#define HAFT_AUDIT_HEAP_LEAK_CHECK_H

#include "finding/leaks.h"

/* Reports the traced blocks that nothing points to. Call it inside exit, after audit_heap_enter. */
void audit_check_leaks(void);

#endif
