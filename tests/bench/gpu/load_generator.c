/* A closed-loop HTTP load generator. Each client is a thread with one kept-alive connection.
 *
 * usage: load_generator PORT CLIENTS once|repeat FILE...
 * Each file is a whole request. They are sent to loopback in order, until SIGTERM or, with `once`,
 * until each has been sent. It prints a line once it has connected, and exits with 1 at any reply
 * but a 200. In the current folder it writes:
 *   requests   a line for each: its start and end on CLOCK_MONOTONIC, and its Server-Timing
 *   N.reply    the body of a reader's last reply, which answers file N
 * Only the first clients are readers. The kernel discards the others' bodies once they have
 * arrived, since copying 4 GB a second would take over two of the server's cores. */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MAX_CLIENTS = 1024, READERS = 2, HEAD_BYTES = 4096, PATIENCE_S = 60 };

struct bytes {
    char *data;
    size_t size;
};

struct load {
    struct bytes *requests;
    size_t count;
    bool once;
    atomic_size_t next;
    FILE *log;
};

struct client {
    struct load *load;
    pthread_t thread;
    int socket;
    bool reader;
    char head[HEAD_BYTES];
    struct bytes body;
    size_t capacity;
    size_t answered; /* The request that the body answers. */
};

static atomic_bool stopping;

static void stop(int signal) {
    (void)signal;
    stopping = true;
}

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static struct bytes map_file(const char *path) {
    struct stat about;
    int file = open(path, O_RDONLY);
    if (file < 0 || fstat(file, &about)) err(1, "%s", path);
    char *data = mmap(NULL, about.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
    if (data == MAP_FAILED) err(1, "%s", path);
    close(file);
    return (struct bytes){data, about.st_size};
}

static int connect_to(long port) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    struct timeval patience = {PATIENCE_S};
    int on = 1, fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) ||
        connect(fd, (struct sockaddr *)&address, sizeof address))
        err(1, "cannot connect to port %ld", port);
    return fd;
}

static void send_all(int fd, struct bytes request) {
    for (size_t done = 0; done < request.size;) {
        ssize_t count = send(fd, request.data + done, request.size - done, MSG_NOSIGNAL);
        if (count < 0) err(1, "cannot send");
        done += count;
    }
}

static size_t receive(int fd, char *into, size_t room, int flags) {
    ssize_t count = recv(fd, into, room, flags);
    if (count < 0) err(1, "cannot receive");
    if (count == 0) errx(1, "a reply was cut short, or its head is too long");
    return count;
}

/* Leaves the head as a string. Returns what came of the body with it. */
static struct bytes read_head(struct client *client) {
    char *head = client->head, *end = NULL;
    size_t filled = 0;
    while (!end) {
        filled += receive(client->socket, head + filled, HEAD_BYTES - filled, 0);
        end = memmem(head, filled, "\r\n\r\n", 4);
    }
    *end = '\0';
    return (struct bytes){end + 4, head + filled - (end + 4)};
}

/* The value runs to the next CR, and is empty if there is no such header. */
static const char *header(const char *head, const char *start) {
    const char *found = strcasestr(head, start);
    return found ? found + strlen(start) : "";
}

static void read_reply(struct client *client) {
    struct bytes early = read_head(client), *body = &client->body;
    const char *length = header(client->head, "\nContent-Length: ");
    body->size = strtoull(length, NULL, 10);
    if (strncmp(client->head, "HTTP/1.1 200", 12) != 0 || !*length || early.size > body->size)
        errx(1, "the reply is not a 200 with a length:\n%s\n%.*s", client->head, (int)early.size,
             early.data);
    if (!body->data || body->size > client->capacity) {
        free(body->data);
        client->capacity = body->size;
        body->data = malloc(body->size + 1);
        if (!body->data) err(1, "cannot hold a reply");
    }
    memcpy(body->data, early.data, early.size);
    int flags = client->reader ? 0 : MSG_TRUNC;
    for (size_t done = early.size; done < body->size;)
        done += receive(client->socket, body->data + done, body->size - done, flags);
}

static void *run_client(void *argument) {
    struct client *client = argument;
    struct load *load = client->load;
    do {
        size_t number = load->next++;
        if (load->once && number >= load->count) break;
        client->answered = number % load->count;
        double start_s = now_s();
        send_all(client->socket, load->requests[client->answered]);
        read_reply(client);
        double end_s = now_s();
        const char *timing = header(client->head, "\nServer-Timing: ");
        fprintf(load->log, "%.6f\t%.6f\t%.*s\n", start_s, end_s, (int)strcspn(timing, "\r"),
                timing);
    } while (!stopping);
    return NULL;
}

static void save_last_reply(const struct client *client) {
    if (!client->reader || !client->body.data) return;
    char name[32];
    snprintf(name, sizeof name, "%zu.reply", client->answered);
    FILE *file = fopen(name, "wb");
    if (!file || fwrite(client->body.data, 1, client->body.size, file) != client->body.size ||
        fclose(file))
        err(1, "%s", name);
}

/* Only the main thread takes the signal, so that no client's call is interrupted. */
static void start_clients(struct client *clients, long count) {
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    signal(SIGTERM, stop);
    pthread_sigmask(SIG_BLOCK, &term, NULL);
    for (long i = 0; i < count; i++)
        if (pthread_create(&clients[i].thread, NULL, run_client, &clients[i]))
            errx(1, "cannot start a thread");
    pthread_sigmask(SIG_UNBLOCK, &term, NULL);
}

int main(int argc, char **argv) {
    static struct client clients[MAX_CLIENTS];
    static struct load load;
    long count = argc > 4 ? strtol(argv[2], NULL, 10) : 0;
    if (count < 1 || count > MAX_CLIENTS)
        errx(2, "usage: load_generator PORT CLIENTS once|repeat FILE...");
    load.once = strcmp(argv[3], "once") == 0;
    load.count = argc - 4;
    load.requests = calloc(load.count, sizeof *load.requests);
    load.log = fopen("requests", "w");
    if (!load.requests || !load.log) err(1, "cannot start");
    for (size_t i = 0; i < load.count; i++) load.requests[i] = map_file(argv[4 + i]);
    long port = strtol(argv[1], NULL, 10);
    for (long i = 0; i < count; i++)
        clients[i] = (struct client){&load, .socket = connect_to(port), .reader = i < READERS};

    start_clients(clients, count);
    puts("connected");
    fflush(stdout);
    for (long i = 0; i < count; i++) pthread_join(clients[i].thread, NULL);
    for (long i = 0; i < count; i++) save_last_reply(&clients[i]);
    if (fclose(load.log)) err(1, "requests");
    return 0;
}
