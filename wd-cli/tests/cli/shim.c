/* Preloaded into wd, to make the system misbehave at an exact moment. See shim.rs. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static long setting(const char *name)
{
    const char *value = getenv(name);
    return value ? atol(value) : -1;
}

static long bytes_in_working_directory(void)
{
    long bytes = 0;
    struct stat file;
    DIR *folder = opendir(".");
    for (struct dirent *entry; (entry = readdir(folder));)
        if (stat(entry->d_name, &file) == 0 && S_ISREG(file.st_mode))
            bytes += file.st_size;
    closedir(folder);
    return bytes;
}

ssize_t write(int fd, const void *bytes, size_t len)
{
    static atomic_long writes;
    struct stat file;
    if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode))
        return REAL(write)(fd, bytes, len);
    if (++writes == setting("SHIM_LAST_WRITE")) {
        REAL(write)(fd, bytes, len / 2);
        raise(setting("SHIM_SIGNAL"));
    }
    if (setting("SHIM_DISK") >= 0) {
        long room = setting("SHIM_DISK") - bytes_in_working_directory();
        if (room <= 0) {
            errno = setting("SHIM_ERRNO");
            return -1;
        }
        if (len > (size_t)room)
            len = room;
    }
    return REAL(write)(fd, bytes, len);
}

ssize_t read(int fd, void *bytes, size_t len)
{
    static atomic_flag has_run = ATOMIC_FLAG_INIT;
    const char *name = getenv("SHIM_FILE");
    struct stat file, named;
    if (name && fstat(fd, &file) == 0 && stat(name, &named) == 0 && file.st_dev == named.st_dev
        && file.st_ino == named.st_ino && !atomic_flag_test_and_set(&has_run)
        && system("unset SHIM_FILE; eval \"$SHIM_BEFORE_READ\"") != 0)
        abort();
    return REAL(read)(fd, bytes, len);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument)
{
    static atomic_long started;
    if (setting("SHIM_THREADS") >= 0 && started++ >= setting("SHIM_THREADS"))
        return EAGAIN;
    return REAL(pthread_create)(thread, attributes, run, argument);
}
