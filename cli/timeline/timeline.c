/* What every user of a timeline needs, however it was filled. */
#include "cli/timeline/timeline.h"

const char *timeline_state_name(log_state state)
{
    static const char *const names[] = {[LOG_COMPLETE] = "complete",
                                        [LOG_AT_LIMIT] = "limit",
                                        [LOG_CUT] = "cut",
                                        [LOG_UNREADABLE] = "unreadable"};
    return names[state];
}

void timeline_free(timeline *line)
{
    if (!line)
        return;
    for (measure by = 0; by < MEASURES; by++)
        memory_free(line->holders[by].items);
    memory_free(line->logs.items);
    memory_free(line->kinds.items);
    memory_free(line->sources.items);
    memory_free(line->marks.items);
    memory_free(line->phases.items);
    map_free(&line->kinds_by_name);
    map_free(&line->sources_by_place);
    arena_free(&line->memory);
    memory_free(line);
}
