/* Whoever first binds a socket that is named after the folder leads, and the others connect to it.
 * Nothing is ever sent: the kernel tells who has connected, and when either side has gone. The name
 * is in the abstract namespace, so it is local to the host and leaves no file. */
#include "cli/run/neighbours.h"

#include "cli/support/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    WAITING_LIMIT = 4096
};

pid_t neighbour_at(int socket)
{
    struct ucred peer;
    const bool is_known =
        getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0;
    return is_known && peer.uid == geteuid() ? peer.pid : 0;
}

static void add(neighbours *all, int socket, pid_t run)
{
    ARRAY_ADD(&all->memory, all->sockets, (struct pollfd){.fd = socket});
    ARRAY_ADD(&all->memory, all->runs, run);
}

static void lead_or_follow(neighbours *all)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "haft-host-%u-%016" PRIx64,
             (unsigned)geteuid(), text_digest(all->folder));
    const struct sockaddr *const address = (const struct sockaddr *)&name;
    const int own = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    all->leads = bind(own, address, sizeof name) == 0 && listen(own, WAITING_LIMIT) == 0;
    if (all->leads || (connect(own, address, sizeof name) == 0 && neighbour_at(own)))
        add(all, own, getpid());
    else
        haft_close(own);
}

static void drop_those_gone(neighbours *all)
{
    poll(all->sockets.items, all->sockets.count, 0);
    size_t kept = 0;
    for (size_t index = 0; index < all->sockets.count; index++) {
        if (all->sockets.items[index].revents) {
            close(all->sockets.items[index].fd);
            continue;
        }
        all->sockets.items[kept] = all->sockets.items[index];
        all->runs.items[kept++] = all->runs.items[index];
    }
    all->sockets.count = all->runs.count = kept;
}

pid_list neighbours_to_measure(neighbours *all)
{
    for (int other;
         all->leads && (other = accept4(all->sockets.items[0].fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        if (neighbour_at(other))
            add(all, other, neighbour_at(other));
        else
            close(other);
    drop_those_gone(all);
    if (!all->sockets.count)
        lead_or_follow(all);
    if (all->sockets.count)
        return all->leads ? all->runs : (pid_list){0};
    /* Cut off from the others, it measures its own command. */
    ARRAY_ADD(&all->memory, all->runs, getpid());
    const pid_list alone = all->runs;
    all->runs.count = 0;
    return alone;
}

void neighbours_leave(neighbours *all)
{
    FOR_EACH_AT (each, all->sockets)
        close(each->fd);
    arena_free(&all->memory);
}
