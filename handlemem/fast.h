/* What the fast paths in the library need set up. */
#ifndef HAFT_HANDLEMEM_FAST_H
#define HAFT_HANDLEMEM_FAST_H

/* Has them follow the options from now on. Call it with the list of tables locked. */
void haft_fast_follow_options(void);

#endif
