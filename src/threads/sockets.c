/* The census's part that names sockets. */
#include "base/text.h"
#include "process/procfs.h"
#include "threads/census.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>

/* Past this many, a busy server's closed sockets are forgotten. */
enum { MOST_SOCKETS = 200000, UNIX_ACCEPTS = 1 << 16, UNIX_CONNECTED = 3 };

static void set_text(struct census *census, uint64_t inode, char *text)
{
    if (!inode)
        return;
    struct entry *entry = table_add(&census->sockets, inode);
    free((char *)entry->value);
    entry->value = (uintptr_t)must_have(strdup(text_clean(text)));
}

/* The kernel prints an address as one or four words in the machine's own byte order. */
static void format_address(char *text, size_t size, const char *digits, unsigned port)
{
    uint32_t words[4] = {0};
    int count = sscanf(digits, "%8" SCNx32 "%8" SCNx32 "%8" SCNx32 "%8" SCNx32, &words[0],
                       &words[1], &words[2], &words[3]);
    bool mapped = count == 4 && !words[0] && !words[1] && words[2] == htonl(0xffff);
    bool long_form = count == 4 && !mapped;
    char host[INET6_ADDRSTRLEN] = "";
    inet_ntop(long_form ? AF_INET6 : AF_INET, mapped ? &words[3] : words, host, sizeof host);
    snprintf(text, size, long_form ? "[%s]:%u" : "%s:%u", host, port);
}

static void parse_internet(struct census *census, const char *protocol, const char *line)
{
    char own[33], peer[33], address[64], text[96];
    unsigned own_port, peer_port, state;
    uint64_t inode;
    if (sscanf(line, "%*s %32[0-9A-F]:%4x %32[0-9A-F]:%4x %2x %*s %*s %*s %*s %*s %" SCNu64, own,
               &own_port, peer, &peer_port, &state, &inode) != 6)
        return;
    format_address(address, sizeof address, peer_port ? peer : own,
                   peer_port ? peer_port : own_port);
    /* The kernel lists the listeners first. */
    uint64_t port = table_key(own_port, (uint64_t)protocol[0]);
    if (state == TCP_LISTEN)
        table_add(&census->listening_ports, port);
    const char *relation = table_find(&census->listening_ports, port) ? "client" : "peer";
    if (!peer_port)
        relation = state == TCP_LISTEN ? "listening on" : "bound to";
    snprintf(text, sizeof text, "%.3s %s %s", protocol, relation, address);
    set_text(census, inode, text);
}

static void parse_unix(struct census *census, const char *line)
{
    char path[128] = "", text[160];
    unsigned flags, state;
    uint64_t inode;
    if (sscanf(line, "%*s %*s %*s %8x %*s %2x %" SCNu64 " %127[^\n]", &flags, &state, &inode,
               path) < 3)
        return;
    const char *relation = flags & UNIX_ACCEPTS      ? " listening on "
                           : state == UNIX_CONNECTED ? " client of "
                                                     : " bound to ";
    snprintf(text, sizeof text, "unix socket%s%s", path[0] ? relation : "", path);
    set_text(census, inode, text);
}

void census_parse_sockets(struct census *census, const char *protocol, char *text)
{
    for (const char *line; (line = strsep(&text, "\n"));)
        if (strcmp(protocol, "unix") == 0)
            parse_unix(census, line);
        else
            parse_internet(census, protocol, line);
}

static void survey_sockets(struct census *census, pid_t viewer)
{
    static const char *const protocols[] = {"tcp", "tcp6", "udp", "udp6", "unix"};
    table_free(&census->listening_ports);
    census->listening_ports = (struct table){0};
    for (size_t i = 0; i < COUNT_OF(protocols); i++) {
        AUTO_FREE char *text = procfs_read(NULL, "/proc/%d/net/%s", viewer, protocols[i]);
        census_parse_sockets(census, protocols[i], text);
    }
}

/* The kernel answers only for sockets of our own network namespace. */
static uint64_t find_unix_peer(uint64_t inode)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
                 {.sdiag_family = AF_UNIX,
                  .udiag_states = UINT32_MAX,
                  .udiag_ino = (uint32_t)inode,
                  .udiag_show = UDIAG_SHOW_PEER,
                  .udiag_cookie = {UINT32_MAX, UINT32_MAX}}};
    struct {
        struct nlmsghdr header;
        struct unix_diag_msg body;
        struct rtattr attribute;
        uint32_t peer;
    } reply = {0};
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    bool answered = send(fd, &request, sizeof request, 0) > 0 &&
                    recv(fd, &reply, sizeof reply, MSG_DONTWAIT) == sizeof reply &&
                    reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
                    reply.attribute.rta_type == UNIX_DIAG_PEER;
    return answered ? reply.peer : 0;
}

const char *census_socket(struct census *census, pid_t viewer, uint64_t inode, uint64_t *peer_inode)
{
    if (census->sockets.count > MOST_SOCKETS && !table_find(&census->sockets, inode))
        census_free(census);
    if (!table_find(&census->sockets, inode))
        census_survey(census, census_namespace(viewer, "net"), survey_sockets, viewer);
    struct entry *entry = table_find(&census->sockets, inode);
    *peer_inode = 0;
    if (!entry)
        return NULL;
    const char *text = (const char *)entry->value;
    if (starts_with(text, "unix") && !entry->extra)
        entry->extra = find_unix_peer(inode);
    *peer_inode = entry->extra;
    /* A client's socket has no name. The one that its server accepted has the server's. */
    const struct entry *peer = entry->extra ? table_find(&census->sockets, entry->extra) : NULL;
    const char *path = peer ? strstr((const char *)peer->value, " client of ") : NULL;
    if (!path || strcmp(text, "unix socket") != 0)
        return text;
    char named[160];
    snprintf(named, sizeof named, "unix socket peer %s", path + strlen(" client of "));
    set_text(census, inode, named);
    return (const char *)table_find(&census->sockets, inode)->value;
}
