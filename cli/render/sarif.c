/* The report as SARIF 2.1.0. Code review tools match paths against the repository, so files under
 * the current folder are named relative to it. */
#include "cli/render/render.h"

#include "cli/render/words.h"
#include "cli/support/json.h"
#include "cli/support/text.h"
#include "finding/text.h"

#include <haft/base.h>

#include <ctype.h>
#include <inttypes.h>

#define SCHEMA \
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

/* A lost owner may hold the blocks of thousands of lines; these are the largest. */
#define CLUE_LIMIT 16

/* What a problem means and what to do about it, for readers who have no manual at hand. */
static const struct advice {
    const char *problem; /* NULL in the last row, which is for all others */
    const char *meaning;
    const char *remedy;
} advice[] = {
    {"leak",
     "An object or block was still live when the program ended, or finalized the library that "
     "made it.",
     "Free it on every path from the line that created it. For an MPI request, wait for it or "
     "call MPI_Request_free."},
    {"double-free", "An object or block was freed a second time.",
     "Give it one owner. Copies of a handle or pointer stay as they are when the original is "
     "freed."},
    {"stale-use", "An object or block was used after it had been freed.",
     "Move the free after the last use, or stop keeping a copy of the handle or pointer."},
    {"after-finalize", "An MPI object was used or freed after MPI_Finalize.",
     "Free it before MPI_Finalize. The destructor of a global or of a variable in main runs "
     "too late."},
    {"overrun", "Bytes beyond the end of a block were written.",
     "Compare the size that was allocated with the counts and indices used to fill it."},
    {"underrun", "Bytes before the start of a block were written.",
     "Look for a negative index, or a pointer that was moved back too far."},
    {"write-after-free", "A block or object was written after it had been freed.",
     "Free it later, and keep no pointer across a free or a realloc."},
    {"foreign-free", "A pointer was freed that this heap did not hand out.",
     "Free it the way it was allocated."},
    {"interior-free", "A pointer into the middle of a block was freed.",
     "Keep the pointer that the allocation returned, and free that."},
    {"stack-overflow", "A thread's stack had no room for a call or a local array.",
     "End the recursion, put large arrays on the heap, or raise ulimit -s or OMP_STACKSIZE."},
    {"mismatched-free", "A block was not freed by the partner of what allocated it.",
     "Give new's blocks to delete, new[]'s to delete[], and malloc's to free or realloc."},
    {"exhaustion", "No further object of this kind could be created.",
     "The related places are the lines that hold most of them. Free those that are no longer "
     "needed."},
    {"freed-while-pending",
     "A buffer was freed while an MPI operation or window was still using it.",
     "Complete the operation, or free the window, before freeing the buffer."},
    {"changed-while-pending", "A buffer was changed while an MPI operation was still sending it.",
     "Wait for the operation before writing to the buffer, or send a copy."},
    {"used-while-pending", "A buffer was read or written while MPI could still be filling it.",
     "Wait for the operation, or flush the window, before using the buffer."},
    {"unsynchronised", "A buffer went to MPI while work queued on a GPU was still writing it.",
     "Wait for that stream, or for an event behind the work, before the MPI call."},
    {"overlap", "Two buffers that must be distinct share bytes.",
     "Use separate buffers, wait for the earlier operation, or pass MPI_IN_PLACE where the "
     "call allows it. In place of memcpy use memmove."},
    {"too-small", "A buffer is smaller than the count and datatype of its MPI call need.",
     "Check the count, the datatype's extent and the size that was allocated."},
    {"invalid-read", "Memory was read that is freed or lies outside every block.",
     "Check the pointer and the index, and that the block is still live."},
    {"invalid-write", "Memory was written that is freed or lies outside every block.",
     "Check the pointer and the index, and that the block is still live."},
    {"uninitialised-use", "The program's course depended on a value that was never set.",
     "Run again with VALGRIND_OPTS=--track-origins=yes to see where the value was made."},
    {"wrong-kind", "A handle of another kind of object was passed.",
     "Check for swapped arguments."},
    {"invalid-handle", "A handle was null, or had never been issued.",
     "Initialise the handle, and check that its allocation succeeded."},
    {"over-release", "An object was released more often than it was retained.",
     "Pair each release with a retain."},
    {"bad-unmap", "A range was unmapped that was not mapped.",
     "Unmap each mapping once, with its own length."},
    {"invalid-free", "A pointer was freed that is not the start of a live block.",
     "Free each block once, by the pointer that its allocation returned."},
    {"bad-argument", "A system call was given memory that is unset or not the program's.",
     "Initialise all that the call reads, padding included."},
    {NULL, "An object, a block or a setting was misused.",
     "The message says how, and the related places show what led to it."},
};

typedef struct writer {
    const char *root; /* the current folder, with no slash at its end */
    json_t *rules;
    map rule_numbers;
    map artifacts;    /* by path, since finding one takes system calls */
    map fingerprints; /* to how often each was used */
    arena memory;
    arena scratch; /* for one result */
} writer;

static const char *uri_path(arena *memory, const char *path)
{
    char *uri = arena_new(memory, 3 * strlen(path) + 1);
    for (char *end = uri; *path; path++) {
        const bool plain = isalnum((unsigned char)*path) || strchr("/-._~", *path);
        end += sprintf(end, plain ? "%c" : "%%%02X", (unsigned char)*path);
    }
    return uri;
}

/* In a SARIF message square brackets make a link, and braces a placeholder. */
static const char *escaped(arena *memory, const char *text)
{
    text = text_as_utf8(memory, text);
    char *copy = arena_new(memory, 2 * strlen(text) + 1);
    for (char *end = copy; *text; *end++ = *text++) {
        if (strchr("[]\\", *text))
            *end++ = '\\';
        else if (strchr("{}", *text))
            *end++ = *text;
    }
    return copy;
}

static json_t *message_of(arena *memory, const char *text)
{
    return json_pack("{ss}", "text", escaped(memory, text));
}

static const char *uri_of(writer *log, const char *given)
{
    void **slot = map_slot(&log->memory, &log->artifacts, given, strlen(given));
    if (*slot)
        return *slot;
    char *real = realpath(given, NULL);
    const char *path = real ? arena_text(&log->scratch, real) : given;
    free(real);
    const size_t length = strlen(log->root);
    if (strncmp(path, log->root, length) == 0 && path[length] == '/')
        path += length + 1;
    return *slot = (void *)uri_path(&log->memory, path);
}

static json_t *location_of(writer *log, const source_frame *frame)
{
    json_t *location = json_object();
    const char *path = *frame->path ? frame->path : frame->module;
    if (*path) {
        const char *uri = uri_of(log, path);
        json_t *physical =
            uri[0] == '/'
                ? json_pack("{s{ss+}}", "artifactLocation", "uri", "file://", uri)
                : json_pack("{s{ssss}}", "artifactLocation", "uri", uri, "uriBaseId", "SRCROOT");
        if (*frame->path && frame->line)
            json_object_set_new(physical, "region",
                                json_pack("{sI}", "startLine", (json_int_t)frame->line));
        else if (frame->offset && frame->offset <= INT64_MAX)
            json_object_set_new(physical, "address",
                                json_pack("{sI}", "absoluteAddress", (json_int_t)frame->offset));
        json_object_set_new(location, "physicalLocation", physical);
    }
    if (*frame->function)
        json_object_set_new(location, "logicalLocations",
                            json_pack("[{soss}]", "fullyQualifiedName",
                                      json_of_text(frame->function), "kind", "function"));
    return location;
}

/* The stacks of one result must differ, so each has the number of its clue. */
static json_t *stack_of(writer *log, const report_clue *clue, json_int_t number)
{
    const source_site *site = clue->site;
    json_t *frames = json_pack("[{so}]", "location", location_of(log, &site->at));
    FOR_EACH_AT (caller, site->callers)
        json_array_append_new(frames, json_pack("{so}", "location", location_of(log, caller)));
    return json_pack("{sosos{sI}}", "message", message_of(&log->scratch, clue->role), "frames",
                     frames, "properties", "clue", number);
}

static void add_step(writer *log, json_t *steps, const source_frame *frame, const char *text)
{
    if (!*frame->path || !frame->line)
        return;
    json_t *location = location_of(log, frame);
    json_object_set_new(location, "message", message_of(&log->scratch, text));
    json_array_append_new(steps, json_pack("{so}", "location", location));
}

/* GitHub shows no stacks, but it shows this: what led to a misuse, then the calls down to it. */
static void add_code_flow(writer *log, const report_finding *finding, json_t *result)
{
    const source_site *site = finding->site;
    json_t *steps = json_array();
    const bool has_history = !haft_problem_counts_objects(finding->problem);
    for (size_t index = finding->clues.count - 1; has_history && index > 0; index--)
        add_step(log, steps, &finding->clues.items[index].site->at,
                 finding->clues.items[index].role);
    for (size_t index = site->callers.count; index > 0; index--)
        add_step(log, steps, &site->callers.items[index - 1], "called from");
    add_step(log, steps, &site->at, finding->clues.items[0].role);
    if (json_array_size(steps) > 1)
        json_object_set_new(result, "codeFlows",
                            json_pack("[{s[{sO}]}]", "threadFlows", "locations", steps));
    json_decref(steps);
}

/* Returns the message, @p text, with a link to each related location: GitHub shows no others. */
static const char *add_clues(writer *log, const report_finding *finding, json_t *result,
                             const char *text)
{
    arena *const memory = &log->scratch;
    json_t *related = json_array();
    json_t *stacks = json_array();
    FOR_FIRST (clue, finding->clues, CLUE_LIMIT) {
        const json_int_t id = (json_int_t)json_array_size(stacks);
        json_array_append_new(stacks, stack_of(log, &clue, id));
        if (id == 0)
            continue;
        json_t *location = location_of(log, &clue.site->at);
        json_object_set_new(location, "id", json_integer(id));
        json_object_set_new(location, "message", message_of(memory, clue.role));
        json_array_append_new(related, location);
        if (*clue.site->at.path)
            text = arena_format(memory, "%s; %s at [%s](%lld)", text, escaped(memory, clue.role),
                                escaped(memory, words_place(memory, &clue.site->at)), id);
    }
    json_object_update_new(result, json_pack("{s[o]soso}", "locations",
                                             location_of(log, &finding->site->at),
                                             "relatedLocations", related, "stacks", stacks));
    add_code_flow(log, finding, result);
    return text;
}

static void set_rule(writer *log, const report_finding *finding, json_t *result)
{
    const char *slash = *finding->kind ? "/" : "";
    const char *id = arena_format(&log->scratch, "%s%s%s", finding->problem, slash, finding->kind);
    size_t number;
    if (map_number(&log->memory, &log->rule_numbers, id, strlen(id), &number)) {
        const char *title = arena_format(&log->scratch, "%s%s%s", finding->problem,
                                         *slash ? " of " : "", finding->kind);
        const struct advice *words = advice;
        while (words->problem && strcmp(words->problem, finding->problem) != 0)
            words++;
        json_array_append_new(log->rules,
                              json_pack("{sosos{ss}s{ss++}}", "id", json_of_text(id),
                                        "shortDescription", message_of(&log->scratch, title),
                                        "fullDescription", "text", words->meaning, "help", "text",
                                        words->meaning, " ", words->remedy));
    }
    json_object_set_new(result, "ruleId", json_of_text(id));
    json_object_set_new(result, "ruleIndex", json_integer((json_int_t)number));
}

/* Stays the same when the line moves. */
static json_t *fingerprint_of(writer *log, const report_finding *finding)
{
    const source_frame *at = &finding->site->at;
    const char *const words[] = {finding->problem, finding->kind, at->function, finding->site->call,
                                 text_base_name(*at->file ? at->file : at->module)};
    uint64_t hash = finding->line_hash;
    for (size_t index = 0; index < COUNT_OF(words); index++)
        hash = text_hash(hash, words[index], strlen(words[index]) + 1);
    void **uses = map_slot(&log->memory, &log->fingerprints, &hash, sizeof hash);
    *uses = (void *)((uintptr_t)*uses + 1);
    return json_pack("{so}", "haft/v1",
                     json_sprintf("%016" PRIx64 ":%" PRIuPTR, hash, (uintptr_t)*uses));
}

static json_t *result_of(writer *log, const report_finding *finding)
{
    static const char *const states[] = {[BASELINE_NONE] = "",
                                         [BASELINE_NEW] = "new",
                                         [BASELINE_GROWN] = "updated",
                                         [BASELINE_KNOWN] = "unchanged"};
    const char *call = finding->site->call;
    const char *text = arena_format(&log->scratch, "%s%s%s%s",
                                    words_headline(&log->scratch, finding), *call ? ", by " : "",
                                    call, words_ranks(&log->scratch, ", on ", finding->shares, ""));
    json_t *result =
        json_pack("{sssos{ss}}", "level", finding->baseline == BASELINE_KNOWN ? "note" : "error",
                  "partialFingerprints", fingerprint_of(log, finding), "properties", "ranks",
                  words_ranges(&log->scratch, finding->shares));
    set_rule(log, finding, result);
    text = escaped(&log->scratch, text);
    if (finding->clues.count)
        text = add_clues(log, finding, result, text);
    json_object_set_new(result, "message", json_pack("{ss}", "text", text));
    json_set_number(result, "occurrenceCount", finding->count);
    json_set_text(result, "baselineState", states[finding->baseline]);
    return result;
}

/* Returns the new notification, which @p notifications owns. */
static json_t *notify(writer *log, json_t *notifications, const char *severity, const char *text)
{
    json_t *const added =
        json_pack("{ssso}", "level", severity, "message", message_of(&log->scratch, text));
    json_array_append_new(notifications, added);
    return added;
}

static json_t *invocation_of(writer *log, const report *job)
{
    json_t *notifications = json_array();
    const crash_list crashes = crashes_of(&log->scratch, job);
    FOR_EACH_AT (crash, crashes)
        json_object_set_new(
            notify(log, notifications, "error", words_whole_crash(&log->scratch, crash)),
            "locations", json_pack("[o]", location_of(log, &crash->first->crash.site->at)));
    FOR_EACH (error, job->errors)
        notify(log, notifications, "error", error);
    FOR_EACH (gap, job->unchecked)
        notify(log, notifications, gap->whole ? "error" : "warning", words_gap(&log->scratch, gap));
    if (job->cut_short)
        notify(log, notifications, "warning", "the job was cut short, so leaks may be missing");
    if (job->running)
        notify(log, notifications, "warning", "the job has not ended, so leaks are not yet known");
    FOR_EACH (note, job->notes)
        notify(log, notifications, "note", note);
    return json_pack("{sbso}", "executionSuccessful", report_is_final(job),
                     "toolExecutionNotifications", notifications);
}

void render_sarif(const report *job, FILE *out)
{
    char *root = realpath(".", NULL);
    writer log = {.root = root && root[1] ? root : "", .rules = json_array()};
    fputs("{\"version\": \"2.1.0\",\n\"$schema\": \"" SCHEMA "\",\n\"runs\": [{\"results\": [",
          out);
    const char *separator = "\n  ";
    const finding_list *const lists[] = {&job->findings, &job->known};
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (size_t index = 0; index < lists[list]->count; index++, separator = ",\n  ") {
            fputs(separator, out);
            json_write(out, result_of(&log, lists[list]->items[index]));
            arena_free(&log.scratch);
        }
    }
    fputs("],\n", out);
    json_write_members(out, json_pack("{s{s{ssssso}}s{s{ss++}}s[o]}", "tool", "driver", "name",
                                      "haft", "version", haft_version(), "rules", log.rules,
                                      "originalUriBaseIds", "SRCROOT", "uri", "file://",
                                      uri_path(&log.scratch, log.root), "/", "invocations",
                                      invocation_of(&log, job)));
    fputs("}]}\n", out);
    arena_free(&log.memory);
    arena_free(&log.scratch);
    free(root);
}
