/* Writes the parts of records that store_format.h lays out. */
#include "finding/record/store_format.h"

#include "base/io.h"

#include <stdio.h>
#include <string.h>

void haft_pack(haft_packer *packer, const void *bytes, uint64_t size)
{
    if (packer->bytes && bytes)
        memcpy(packer->bytes + packer->size, bytes, size);
    packer->size += size;
}

void haft_pack_text(haft_packer *packer, const char *text)
{
    text = text ? text : "";
    haft_pack(packer, text, strlen(text) + 1);
}

/* The number, from 1, of the first frame before @p index in the same module; else 0. Modules are
 * stored names, so pointers tell. */
static uint8_t earlier_frame(const haft_frame *frames, uint8_t index)
{
    for (uint8_t other = 0; other < index; other++)
        if (frames[other].module == frames[index].module &&
            frames[other].build_id == frames[index].build_id)
            return other + 1;
    return 0;
}

size_t haft_site_encode(const haft_site *site, void *out)
{
    haft_packer packer = {.bytes = out};
    const uint8_t count = site->frame_count < UINT8_MAX ? (uint8_t)site->frame_count : UINT8_MAX;
    haft_pack_text(&packer, site->file);
    haft_pack_text(&packer, site->function);
    haft_pack(&packer, &site->line, sizeof site->line);
    haft_pack(&packer, &count, sizeof count);
    for (uint8_t index = 0; index < count; index++) {
        const haft_frame *frame = &site->frames[index];
        const uint8_t earlier = earlier_frame(site->frames, index);
        haft_pack(&packer, &frame->offset, sizeof frame->offset);
        haft_pack(&packer, &earlier, sizeof earlier);
        if (!earlier) {
            haft_pack_text(&packer, frame->module);
            haft_pack_text(&packer, frame->build_id);
        }
    }
    return (size_t)packer.size;
}

void haft_run_list_add(const char *list, const char *name)
{
    const int descriptor = *list ? haft_open(list, O_WRONLY | O_APPEND) : -1;
    char line[NAME_MAX + sizeof "{\"file\":\"\"}\n"];
    snprintf(line, sizeof line, "{\"file\":\"%s\"}\n", name);
    if (descriptor >= 0)
        haft_write(descriptor, line, strlen(line), HAFT_IN_SEQUENCE);
    haft_close(descriptor);
}
