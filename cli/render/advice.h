/* What each problem means and what to do about it, for readers who have no manual at hand. */
#ifndef HAFT_CLI_RENDER_ADVICE_H
#define HAFT_CLI_RENDER_ADVICE_H

typedef struct advice {
    const char *problem;
    const char *meaning;
    const char *remedy;
} advice;

/* Never NULL: a problem that has no row gets general words. */
const advice *advice_for(const char *problem);

#endif
