/* The leak check at exit. */
#ifndef HAFT_AUDIT_HEAP_LEAK_CHECK_H
#define HAFT_AUDIT_HEAP_LEAK_CHECK_H

/* Reports the traced blocks that nothing points to. The caller has entered the heap, inside exit.
 */
void audit_check_leaks(void);

#endif
