/* A process's identity, which is replaced when the job restarts from a checkpoint. The new strings
 * are made before the old ones go, since they may be built from them. */
#include "tests/ownership/must.h"

#include <haft/haft.h>

#include <string.h>

static struct {
    char *job;
    char *address;
} identity;

static void replace(char **field, const char *text)
{
    char *fresh = haft_strdup(text); /* ...and the audit names this one. */
    MUST(fresh != NULL);
    haft_free(*field); /* Leave this line out... */
    *field = fresh;
}

static int forget_identity(void *unused)
{
    (void)unused;
    haft_free(identity.job);
    haft_free(identity.address);
    identity.job = identity.address = NULL;
    return 0;
}

static void restart(int attempt)
{
    char address[32];
    snprintf(address, sizeof address, "node%d:5000", attempt);
    replace(&identity.job, identity.job);
    replace(&identity.address, address);
}

int main(void)
{
    MUST(haft_init() == HAFT_OK && haft_at_finalize(forget_identity, NULL, 5) == HAFT_OK);
    replace(&identity.job, "job-17");
    replace(&identity.address, "node0:5000");
    for (int attempt = 1; attempt <= 3; attempt++)
        restart(attempt);
    MUST(strcmp(identity.job, "job-17") == 0 && strcmp(identity.address, "node3:5000") == 0);
    MUST(haft_finalize() == HAFT_OK && identity.job == NULL);
    return 0;
}
