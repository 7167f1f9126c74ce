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

static json_t *with_frames(json_t *array, frame_span frames)
{
    FOR_EACH_AT (frame, frames)
        json_array_append_new(array, json_of_frame(frame));
    return array;
}

json_t *json_of_stack(const source_site *site)
{
    json_t *stack = json_array();
    if (*site->at.file || *site->at.function || site->at.offset)
        json_array_append_new(stack, json_of_frame(&site->at));
    return with_frames(stack, site->callers);
}

void json_set_site(json_t *object, const source_site *site)
{
    json_object_set_new(object, "site", json_of_frame(&site->at));
    json_set_text(object, "call", site->call);
    json_object_set_new(object, "stack", json_of_stack(site));
    if (site->inside.count)
        json_object_set_new(object, "inside", with_frames(json_array(), site->inside));
}
