/* A small transport beside a second library, in one process. Each has a scope, so each has its own
 * audit, and its own things named "buffer". The transport's buffers lie on pages that it pins, and
 * each holds a lock that is made once, however often the buffer is used. Run with HAFT_TRACE=1. */
#include <haft/haft.h>

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

/* The transport. */

typedef struct buffer {
    pthread_mutex_t lock;
    char payload[4000];
} buffer;

static struct {
    haft_scope *scope;
    haft_table *buffers;
    int pinned_pages, locks;
} transport;

/* A real one would register the page with its network card here. */
static void *pin_page(size_t bytes, size_t alignment, void *unused)
{
    (void)alignment, (void)unused; /* a mapping is aligned well enough */
    void *const page =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
    transport.pinned_pages += page != MAP_FAILED;
    return page != MAP_FAILED ? page : NULL;
}

static void unpin_page(void *page, size_t bytes, void *unused)
{
    (void)unused;
    transport.pinned_pages -= munmap(page, bytes) == 0;
}

static int make_lock(void *object, void *unused)
{
    (void)unused;
    transport.locks++;
    return pthread_mutex_init(&((buffer *)object)->lock, NULL);
}

static void destroy_lock(void *object, void *unused)
{
    (void)unused;
    transport.locks--;
    pthread_mutex_destroy(&((buffer *)object)->lock);
}

static bool transport_open(void)
{
    if (haft_scope_open("transport", &transport.scope) != HAFT_OK)
        return false;
    const haft_table_params params = {.name = "buffer",
                                      .object_size = sizeof(buffer),
                                      .max_objects = 1024,
                                      .scope = transport.scope,
                                      .page_acquire = pin_page,
                                      .page_release = unpin_page,
                                      .slot_init = make_lock,
                                      .slot_fini = destroy_lock};
    return haft_table_create(&params, &transport.buffers) == HAFT_OK;
}

static buffer *transport_send(const char *text)
{
    haft_handle handle;
    /* ...and the audit names the next. */
    buffer *const sent = haft_object_alloc(transport.buffers, &handle);
    if (sent != NULL) {
        pthread_mutex_lock(&sent->lock);
        snprintf(sent->payload, sizeof sent->payload, "%s", text);
        pthread_mutex_unlock(&sent->lock);
    }
    return sent;
}

/* A network card names a finished buffer by its address. */
static void transport_complete(const buffer *done)
{
    const haft_handle handle = haft_object_handle(transport.buffers, done);
    haft_object_free(transport.buffers, handle); /* Leave this line out... */
}

/* The second library, which words the messages. */

static struct {
    haft_scope *scope;
    char *text;
} writer;

static int free_text(void *text)
{
    haft_free(text);
    return 0;
}

static bool writer_open(void)
{
    haft_mem_class buffers;
    return haft_scope_open("writer", &writer.scope) == HAFT_OK &&
           haft_scope_class(writer.scope, "buffer", 0, &buffers) == HAFT_OK &&
           (writer.text = haft_malloc(32, buffers)) != NULL &&
           haft_scope_at_close(writer.scope, free_text, writer.text, 5) == HAFT_OK;
}

int main(void)
{
    if (!transport_open() || !writer_open())
        return 1;
    for (int number = 0; number < 100; number++) {
        snprintf(writer.text, 32, "message %d", number);
        const buffer *const sent = transport_send(writer.text);
        if (sent == NULL || strcmp(sent->payload, writer.text) != 0)
            return 1;
        transport_complete(sent);
    }
    /* Each status speaks of one library alone. */
    const haft_status transport_status = haft_scope_close(transport.scope);
    const haft_status writer_status = haft_scope_close(writer.scope);
    return transport_status != HAFT_OK || writer_status != HAFT_OK || transport.pinned_pages != 0 ||
           transport.locks != 0;
}
