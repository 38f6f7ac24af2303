/* libmicrohttpd answering by itself, on all cores: the most that `tapvm serve` could reach. */
#include <arpa/inet.h>
#include <microhttpd.h>
#include <stdio.h>
#include <unistd.h>

static enum MHD_Result answer(void *response, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **request)
{
    (void)path, (void)method, (void)version, (void)upload, (void)upload_size;
    /* An answer to the first call would close the connection. */
    if (*request)
        return MHD_queue_response(connection, MHD_HTTP_OK, response);
    *request = response;
    return MHD_YES;
}

int main(void)
{
    static char body[] = "hello\n";
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct MHD_Daemon *daemon = MHD_start_daemon(
        MHD_USE_EPOLL_INTERNAL_THREAD, 0, NULL, NULL, answer,
        MHD_create_response_from_buffer(sizeof body - 1, body, MHD_RESPMEM_PERSISTENT),
        MHD_OPTION_SOCK_ADDR, &address, MHD_OPTION_THREAD_POOL_SIZE,
        (unsigned)sysconf(_SC_NPROCESSORS_ONLN), MHD_OPTION_END);
    if (!daemon) {
        perror("cannot start the server");
        return 1;
    }
    fprintf(stderr, "listening on 127.0.0.1:%u\n",
            MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
    pause();
    return 0;
}
