/* Runs a program as a container would that refuses perf events. */
#include "../../../host/confine.h"

#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc > 1 && refuse_call(SYS_perf_event_open, EPERM))
        execv(argv[1], argv + 1);
    return 1;
}
