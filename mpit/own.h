/* The providers of haft's own variables. */
#ifndef HAFT_MPIT_OWN_H
#define HAFT_MPIT_OWN_H

#include <haft/mpit.h>

/* The categories, and a control variable for each option. */
haft_status haft_own_options(haft_mpit_registry *registry, void *unused);

/* The argument is the number of a memory class. */
haft_status haft_own_class(haft_mpit_registry *registry, void *number);

/* The argument is the number of a name in the totals of tables. */
haft_status haft_own_table(haft_mpit_registry *registry, void *number);

#endif
