/* The protocol of a table: what a slot's state says, who may change it, and why no slot is ever
 * handed out twice. The other files of this folder, and haft/handlemem_inline.h, carry it out.
 *
 * THE STATE is one atomic word for each slot.
 *
 *              63  62  61 ........ 32   31 ..... 0
 *   unused   |  0   0        0        |     0      |  1 in slot 0, or handle 0 would match
 *   live     |  0   .  owner or count |   handle   |
 *   claimed  |  1   0      owner      |  ~handle   |  freed, but not yet reusable
 *   free     |  1   1     ~owner      |  ~handle   |  the live word, inverted
 *
 * An inverted handle names another slot. So the low half equals a handle only while that handle is
 * live, and a lookup is one comparison. Each reuse adds one to the handle's generation.
 *
 * A plain table is OWNED: the high half is the number of the thread cache that allocated the
 * object. A table that is counted, or checked by tracing or a tool, is SHARED and has no owners:
 * the high half is twice the retains, plus HAFT_USER until the user's free. Direct objects are
 * shared in any table.
 *
 *                     the allocating thread: plain store
 *     unused, free ------------------------------------------> live
 *          ^   ^        the owner's free: plain store          | |
 *          |   +-----------------------------------------------+ |  any other free, or the last
 *          |                                                     |  release: compare-and-swap
 *          +---------------------- claimed <---------------------+
 *
 * From claimed to free: in an owned table, whoever empties the owner's inbox, under the table's
 * lock. In a shared one, the claimer runs the destructor and caches the slot still claimed, and the
 * next allocation makes it live.
 *
 * WHERE A SLOT GOES once it is not live. The pool is the table's common store of free slots.
 *
 *     owner's free -> own cache <-----------------> pool          cache.h, exchange.c, pool.c
 *                         ^                          ^
 *                         |                          | when the inbox or the table is full
 *     other free -> own outbox -> owner's inbox -----+            free.c, exchange.c, lane.c
 *
 * A FREE FROM ANOTHER THREAD. Thread B frees what thread A allocated. B changes live to claimed by
 * compare-and-swap, which refuses the handle from then on, and notes the claim in its outbox. When
 * that is full, or B refills its cache or ends, B takes the table's lock and moves the claims to
 * A's inbox. When A's cache is next empty, A takes the lock, checks that each state still reads
 * claimed, and reuses the slots. If A has ended, B checks them and gives the slots to the pool.
 *
 * TWO RACING FREES of one handle.
 *
 *  - Neither is the owner's, or the table is shared: one compare-and-swap wins, and the loser
 *    reports the double free.
 *  - One is the owner's. It may read live before B's claim, and store free after it. Both calls
 *    then succeed, and the slot is in A's cache. But the claim has been overwritten, so whoever
 *    checks it reports the double free and releases nothing. A claim records the owner, so it
 *    cannot match a later object that has the same handle and another owner.
 *
 * That check is sound only if A is not between its read and its store. A knows that of itself. For
 * any other thread, A announces each free: it writes the word into one of its next cache entries
 * before it reads the state. The other thread sees the claim, runs a barrier on all threads, and
 * then looks at those entries. Either A will see the claim and fail, or the announcement is
 * visible, and the claim stays in the inbox for later. So A pays for no fence, and nobody waits for
 * A.
 *
 * A PARTNER. A compare-and-swap costs several times as much as the rest of a hand-over. So when B
 * alone has long been claiming A's objects, A makes B its partner: the only thread that may free
 * them, A included. B then claims with a plain store, inline, and nobody can overwrite its claims.
 * They need no check, and go back to A through a lane, without the lock (lane.c). Any other thread
 * that is to free one of A's objects first ends the partnership, and then frees as above; so of two
 * racing frees exactly one succeeds.
 *
 * A partnership begins and ends with all caches disarmed and emptied, once every thread has been
 * seen outside a section and an inline claim. So no claim spans the change. Only A begins one, so
 * it is not in an inline free then. Each that ends early doubles the wait for the next.
 *
 * AN ALLOCATION races only with a thread that empties all caches. A pops an entry and then reads
 * its cache's limit; the other lowers the limit, runs the barrier, and then reads the top. Either
 * it sees the pop and leaves that entry, or A sees the limit and undoes the pop. */
#ifndef HAFT_HANDLEMEM_STATE_H
#define HAFT_HANDLEMEM_STATE_H

#include <haft/handlemem.h>

#include <stdatomic.h>

#define HAFT_USER (UINT64_C(1) << 32)
#define HAFT_RETAIN (2 * HAFT_USER)
#define HAFT_CLAIMED (UINT64_C(1) << 63)

typedef _Atomic uint64_t haft_state;

static inline bool haft_state_is_unused(uint64_t state)
{
    return state <= 1;
}

static inline bool haft_state_is_live(uint64_t state)
{
    return !haft_state_is_unused(state) && !(state & HAFT_CLAIMED);
}

/* The last handle that a slot in use was given. */
static inline haft_handle haft_state_handle(uint64_t state)
{
    return (haft_handle)(state & HAFT_CLAIMED ? ~state : state);
}

static inline uint64_t haft_state_claimed(uint64_t live)
{
    return live ^ (HAFT_CLAIMED | UINT32_MAX);
}

/* Claims an object whose state is @p live, unless that has changed. */
static inline bool haft_state_claim(haft_state *state, uint64_t live)
{
    return atomic_compare_exchange_strong(state, &live, haft_state_claimed(live));
}

#endif
