/* haft: objects behind integer handles, a traced heap and ordered teardown.
 * Every function may be called at any time and from any thread unless it says otherwise. */
#ifndef HAFT_HAFT_H
#define HAFT_HAFT_H

#include <haft/base.h>
#include <haft/finalize.h>
#include <haft/finding.h>
#include <haft/handlemem.h>
#include <haft/mpit.h>
#include <haft/procinfo.h>
#include <haft/runtime.h>
#include <haft/scope.h>
#include <haft/trmem.h>

#endif
