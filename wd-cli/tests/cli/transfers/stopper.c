/* Stops its process once, before the first read from 3 MiB or more into a file. */
#define _GNU_SOURCE
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t read(int fd, void *bytes, size_t len)
{
    static int has_stopped;
    if (!has_stopped && lseek(fd, 0, SEEK_CUR) >= 3 << 20) {
        has_stopped = 1;
        raise(SIGSTOP);
    }
    return syscall(SYS_read, fd, bytes, len);
}
