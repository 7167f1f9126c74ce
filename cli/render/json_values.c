/* The values that several JSON formats share. */
#include "cli/render/json_values.h"

#include <inttypes.h>

json_t *json_of_frame(const source_frame *frame)
{
    json_t *object = json_object();
    json_set_text(object, "file", frame->file);
    json_set_number(object, "line", frame->line);
    json_set_text(object, "function", frame->function);
    json_set_text(object, "module", frame->module);
    if (frame->offset)
        json_object_set_new(object, frame->absolute ? "address" : "offset",
                            json_sprintf("0x%" PRIx64, frame->offset));
    if (frame->inlined)
        json_object_set_new(object, "inlined", json_true());
    return object;
}

json_t *json_of_ranks(const report_finding *finding)
{
    json_t *ranks = json_array();
    for (size_t index = 0; index < finding->shares.count; index++)
        if (finding->shares.items[index].rank != NO_RANK)
            json_array_append_new(ranks, json_integer(finding->shares.items[index].rank));
    return ranks;
}

json_t *json_of_stack(const source_site *site)
{
    json_t *stack = json_array();
    if (*site->at.file || *site->at.function || site->at.offset)
        json_array_append_new(stack, json_of_frame(&site->at));
    for (size_t index = site->first_caller; index < site->shown_end; index++)
        json_array_append_new(stack, json_of_frame(&site->frames[index]));
    return stack;
}

void json_set_site(json_t *object, const source_site *site)
{
    json_object_set_new(object, "site", json_of_frame(&site->at));
    json_set_text(object, "call", site->call);
    json_object_set_new(object, "stack", json_of_stack(site));
    json_t *inside = site->inside_count ? json_array() : NULL;
    for (size_t index = 0; index < site->inside_count; index++)
        json_array_append_new(inside, json_of_frame(&site->inside[index]));
    if (inside)
        json_object_set_new(object, "inside", inside);
}
