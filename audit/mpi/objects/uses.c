/* The rarer checks: handles in arrays, and whether MPI would look at a freed one at all. A
 * parameter that the standard calls insignificant may hold anything. */
#include "audit/mpi/objects/uses.h"

#include "audit/mpi/objects/handlers.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

/* The buffer that alone has @p parameter as its datatype, or NULL. */
static const buffer_parameter *buffer_of(const audit_plan *plan, audit_parameter parameter)
{
    const buffer_parameter *found = NULL;
    for (size_t i = 0; i < BUFFERS_PER_CALL && parameter.kind == AUDIT_DATATYPE; i++)
        if (plan->buffers[i].access && plan->buffers[i].type == parameter.index) {
            if (found)
                return NULL;
            found = &plan->buffers[i];
        }
    return found;
}

static bool is_significant(const audit_call *call, audit_parameter parameter)
{
    const audit_parameter *root_parameter = audit_plan_role(call->entry->plan, AUDIT_ROOT);
    const buffer_parameter *buffer = buffer_of(call->entry->plan, parameter);
    const int root = root_parameter ? (int)call->arguments[root_parameter->index] : 0;
    audit_membership member;
    if (root == audit_abi.PROC_NULL)
        return parameter.kind == AUDIT_COMM;
    if (buffer && call->arguments[buffer->address] == audit_abi.IN_PLACE)
        return false;

    switch (buffer ? buffer->condition : parameter.condition) {
    case WHEN_ROOT:
        return root == audit_abi.ROOT ||
               (audit_membership_in(audit_first_handle(call, AUDIT_COMM), &member) &&
                !member.inter && member.rank == root);
    case WHEN_CONTRIBUTOR:
        return root != audit_abi.ROOT;
    case WHEN_OPERATING:
        return audit_first_handle(call, AUDIT_OP) != audit_abi.NO_OP;
    default: /* MPI checks the datatype even of a message to nobody */
        return true;
    }
}

int audit_judge_suspect(const audit_call *call, audit_parameter parameter, audit_word handle)
{
    audit_history history;
    if (!audit_ledger_is_freed(parameter.kind, audit_handle_from(parameter.kind, handle),
                               &history) ||
        !is_significant(call, parameter) || audit_is_excused(call, parameter.kind, &history))
        return AUDIT_SUCCESS;
    return audit_refuse(call, parameter.kind, false, &history);
}

static int64_t array_length(const audit_call *call, audit_parameter parameter)
{
    if (parameter.role == AUDIT_AT)
        return 1;
    if (!is_significant(call, parameter))
        return 0;
    if (parameter.role == AUDIT_EACH)
        return audit_count_argument(call, 0);
    const audit_word comm = audit_first_handle(call, AUDIT_COMM);
    audit_membership member;
    if (comm && call->entry->plan->traits & AUDIT_NEIGHBOURS)
        return audit_count_neighbours(comm, parameter.role == AUDIT_PER_TARGET);
    return audit_membership_in(comm, &member) ? member.peers : 0;
}

/* An all-to-all exchange of nothing needs no datatype. Its counts come two parameters earlier. */
static bool exchanges_nothing(const audit_call *call, audit_parameter parameter, int64_t peer)
{
    if (parameter.role != AUDIT_PER_TARGET && parameter.role != AUDIT_PER_SOURCE)
        return false;
    const audit_word counts = call->arguments[parameter.index - 2];
    return !counts || audit_number_at(counts, peer, call->entry->plan->large_counts) == 0;
}

audit_word audit_peek(audit_word address)
{
    uint32_t halves[2] = {0}; /* an int may be the last of its page */
    for (size_t i = 0; i < 2 && address > UINT16_MAX && address % sizeof *halves == 0; i++) {
        /* The kernel makes the copy, since Memcheck would blame a read of stray memory. */
        const struct iovec to = {&halves[i], 4}, from = {(void *)(address + 4 * i), 4};
        const int saved_errno = errno;
        if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno != EFAULT &&
            haft_is_readable((uintptr_t)from.iov_base))
            memcpy(to.iov_base, from.iov_base, 4);
        errno = saved_errno;
    }
    return audit_sized_load(sizeof halves, halves);
}

/* The tool interface takes the address of a handle of any kind, or ignores the parameter. */
static void pass_real_handle(audit_word *argument)
{
    const audit_word stored = audit_peek(*argument);
    for (audit_kind kind = AUDIT_REQUEST; kind <= AUDIT_GROUP; kind++) {
        const audit_proxy *record = audit_proxy_find(kind, audit_handle_load(kind, &stored));
        if (record)
            *argument = (audit_word)&record->real;
    }
}

int audit_check_indirect(audit_call *call)
{
    const audit_plan *plan = call->entry->plan;
    for (size_t which = 0; which < plan->indirect_count; which++) {
        audit_parameter parameter = plan->indirect[which];
        if (parameter.role == AUDIT_ANY_OBJECT) {
            pass_real_handle(&call->arguments[parameter.index]);
            continue;
        }
        const char *array = (const char *)call->arguments[parameter.index];
        int64_t length = array ? array_length(call, parameter) : 0;
        for (int64_t i = 0; i < length; i++, array += audit_handle_size(parameter.kind)) {
            audit_word handle = audit_handle_load(parameter.kind, array);
            if (!audit_ledger_suspects(parameter.kind, handle) ||
                exchanges_nothing(call, parameter, i))
                continue;
            int code = audit_judge_suspect(call, parameter, handle);
            if (code != AUDIT_SUCCESS)
                return code;
        }
    }
    return AUDIT_SUCCESS;
}

audit_word audit_handle_use(audit_call *call)
{
    int code = audit_check_handles(call);
    return code == AUDIT_SUCCESS ? audit_call_real(call) : (audit_word)code;
}
