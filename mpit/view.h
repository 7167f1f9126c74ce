/* Variables, and a tool's views of them. All under the interface's lock.
 *
 *   session --> view <--> view        a view is the object behind a variable's handle
 *                ^ v
 *   variable --> view --> the runtime's address, gauge or callbacks */
#ifndef HAFT_MPIT_VIEW_H
#define HAFT_MPIT_VIEW_H

#include "mpit/catalog.h"

/* One element of a sum or a watermark. Unsigned types of any width are kept in `whole`. */
typedef union haft_number {
    uint64_t whole;
    double real;
} haft_number;

/* Names a registration of a provider. Never used twice. */
typedef uintptr_t haft_provider_id;
#define HAFT_PROVIDER_NONE ((haft_provider_id)0)

struct haft_mpit_registry {
    haft_provider_id provider;
};

typedef struct haft_variable {
    haft_mpit_entry entry;
    haft_mpit_variable given;  /* with count at least 1, and without the caller's strings */
    int enumeration;           /* an index, or -1 */
    haft_provider_id provider; /* none once withdrawn */
    struct haft_view *views;
    haft_number last_value[]; /* filled on withdrawal, which must not need memory */
} haft_variable;

typedef struct haft_view {
    haft_variable *variable;
    void *object; /* from attach */
    int count;
    bool started;
    bool object_gone; /* its object's provider was withdrawn; `sample` is all that is left */
    haft_handle handle;
    struct haft_session *session; /* NULL for a control variable */

    /* One block with three arrays of `count` elements. */
    haft_number *accumulated; /* the sum or the watermark; NULL for other classes */
    haft_number *baseline;    /* the runtime's value at the last sample */
    void *sample;             /* in the variable's own type */

    struct haft_view *prev, *next; /* of the variable */
    struct haft_view *prev_in_session, *next_in_session;
} haft_view;

/* Bytes in one element; 0 if @p type is none. */
size_t haft_value_size(haft_mpit_type type);

/* Whether the handles of this class keep a sum or a watermark of their own. */
bool haft_class_accumulates(haft_mpit_class pvar_class);

/* Makes @p view, which stays where it is until closed, a view of @p variable. */
haft_status haft_view_open(haft_view *view, haft_variable *variable, void *mpi_handle);
void haft_view_close(haft_view *view);

void haft_view_read(haft_view *view, void *value);
haft_status haft_view_write(haft_view *view, const void *value);
void haft_view_set_started(haft_view *view, bool started);

/* Resets the view, having read it into @p value unless that is NULL. */
void haft_view_reset(haft_view *view, void *value);

/* Takes the last values of a provider's variables, and forgets where they came from. */
void haft_variables_withdraw(haft_provider_id provider);

/* Has the views of a variable that was added again go on from its new value. */
void haft_variable_resume(haft_variable *variable);

#endif
