/* SPDX-License-Identifier: Apache-2.0
 *
 * The ABI between wd (the host) and a driver in a shared object (the plugin). 64-bit Linux only.
 *
 * A plugin exports one symbol, wd_plugin_entry, and links nothing of wd's.
 *
 * Growth. Every struct starts with its size, and gains fields only at its end, without a new
 * version; wd_job and wd_result never pass 256 bytes. Zero in a new field means what its absence
 * meant. Read a field of the other side's struct only if its size covers it, and ignore flags that
 * you do not know. An unknown status counts as WD_FAILED. No constant changes its value. New tasks
 * and formats go only to a device that accepts them, so `accepts` must refuse what it does not
 * know. The version rises only if a rule changes, and hosts keep speaking the earlier ones.
 *
 * Ownership. Each side frees only what it allocated. The host never unloads a plugin. A `cause` is
 * optional UTF-8 text that stays valid after the call returns, until the next call on that queue
 * or, where there is no queue, on that thread. All other strings and tables that a plugin hands out
 * must last for ever.
 *
 * Control. Nothing may unwind or longjmp out of a plugin. It is given no callback for results: it
 * reports them when it is asked.
 *
 * Fork. A child that goes on using wd calls `accepts`, `run` and `open` on the devices that its
 * parent probed, without the parent's threads. It makes no call on the parent's queues.
 */
#ifndef WD_PLUGIN_H
#define WD_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WD_ABI_VERSION 1

/* How a call or a job ended. After any failure of a job but WD_OUTPUT_FULL, the host runs it again
 * on the CPU driver if it may. */
#define WD_OK 0
#define WD_OUTPUT_FULL 1 /* The same job would succeed with more room. */
#define WD_CORRUPT 2     /* The input is not valid in its format. */
#define WD_TRUNCATED 3   /* The input ends before its stream does. */
#define WD_CHECKSUM 4    /* The input decodes, but not to what its checksum says. */
#define WD_DECLINED 5    /* The device cannot do this particular job. */
#define WD_FAILED 6      /* The device is at fault. */
#define WD_END 7         /* Only from `probe`: there is no device with this index. */

/* The answers of `accepts` and `quiesce`, which are no statuses. */
#define WD_NO 0
#define WD_YES 1

/* Operations. A host passes over devices of an operation that it does not know. */
#define WD_OP_COMPRESSION 1
#define WD_OP_COPY 2
#define WD_OP_SUM 3

/* The tasks of WD_OP_COMPRESSION. None has a dictionary or a reduced window. */
/* All input into one whole stream. With WD_BOUND bytes of room it must not report
 * WD_OUTPUT_FULL. */
#define WD_TASK_COMPRESS 1
/* One or more whole members or frames, with their checksums checked. Room of exactly the decoded
 * size must be enough. A device that reads only the first member must report WD_DECLINED if
 * input is left. */
#define WD_TASK_DECOMPRESS 2
/* All input into a piece of a longer stream, for the parallel file compressor. For the deflate
 * family: no header, no trailer, no reference to earlier data and no final block; it ends with an
 * empty stored block (00 00 ff ff), and reports the input's checksum. For LZ4: independent frame
 * blocks of at most 1 MiB of input, without checksums. */
#define WD_TASK_CHUNK 3

#define WD_FORMAT_DEFLATE 1
#define WD_FORMAT_ZLIB 2
#define WD_FORMAT_GZIP 3
#define WD_FORMAT_ZSTD 4
#define WD_FORMAT_LZ4 5       /* frames */
#define WD_FORMAT_LZ4_BLOCK 6 /* one raw block */

/* The room that callers count on for compressing `len` bytes in the formats above. */
#define WD_BOUND(format, len) ((len) + ((format) <= WD_FORMAT_GZIP ? (len) / 8 : (len) / 128) + 256)

/* The types of queue of WD_OP_COMPRESSION. */
#define WD_LANE_COMPRESS 0 /* WD_TASK_COMPRESS and WD_TASK_CHUNK */
#define WD_LANE_DECOMPRESS 1

/* The tasks of WD_OP_COPY. Any other `produced` than the one named here, and WD_OUTPUT_FULL for a
 * job that fits, count as the device's failure. */
/* The source to the start of the destination: `produced` is `src_len`. WD_OUTPUT_FULL if `dst_len`
 * is less. */
#define WD_TASK_COPY 32
/* All of the destination with one byte: `produced` is `dst_len`. The source is empty, so
 * wd_lengths.shortest must stay 0. */
#define WD_TASK_FILL 33
/* As WD_TASK_COPY, and each reports the checksum of what it copied, as WD_OP_SUM's tasks do. */
#define WD_TASK_COPY_CRC32 34
#define WD_TASK_COPY_CRC32C 35
#define WD_TASK_COPY_CRC64_NVME 36

/* These jobs have no format and no level, and use the two fields thus. What `accepts` answers for a
 * task holds for every byte and all hints. */
#define WD_FILL_BYTE(job) ((uint8_t)(job)->level)
#define WD_HINTS(job) ((job)->format) /* WD_HINT_ bits, which a device may ignore. */
#define WD_HINT_COLD 1 /* The output will not be read soon: keep it out of the caches. */

/* The only type of queue of WD_OP_COPY. */
#define WD_LANE_COPY 0

/* The tasks of WD_OP_SUM. Each reports the checksum of all of the source with WD_SET_CHECKSUM, and
 * writes nothing: `produced` is 0. They have no format and no level. All are reflected, start with
 * every bit set and end by inverting them. To continue a checksum, the host joins two results. */
#define WD_TASK_CRC32 48      /* Polynomial 0x04c11db7; "123456789" gives 0xcbf43926. */
#define WD_TASK_CRC32C 49     /* 0x1edc6f41; 0xe3069283. */
#define WD_TASK_CRC64_NVME 50 /* 0xad93d23594c93659; 0xae8b14860a799888. */

/* Puts a checksum of up to 64 bits into a wd_result. */
#define WD_SET_CHECKSUM(result, value)                       \
    do {                                                     \
        uint64_t wd_checksum_ = (value);                     \
        (result)->checksum = (uint32_t)wd_checksum_;         \
        (result)->reserved = (uint32_t)(wd_checksum_ >> 32); \
    } while (0)

/* The only type of queue of WD_OP_SUM. */
#define WD_LANE_SUM 0

/* Bits of wd_device.flags. */
#define WD_DEVICE_SIMULATED 1 /* A model, not the real thing. */

#define WD_LOG_ERROR 1
#define WD_LOG_WARN 2
#define WD_LOG_INFO 3
#define WD_LOG_DEBUG 4

/* One request. The struct lasts only for the call that it is passed to. The pointer of an empty
 * buffer must not be followed. */
typedef struct wd_job {
    uint32_t size;      /* How many bytes of it the host filled in. The rest is zero. */
    uint32_t task;      /* WD_TASK_ */
    uint32_t format;    /* WD_FORMAT_. For WD_OP_COPY, see WD_HINTS. */
    int32_t level;      /* As the format's own command counts; deflate's go from 0 to 12.
                         * For WD_OP_COPY, see WD_FILL_BYTE. */
    uint64_t tag;       /* A queue reports it with the result. */
    const uint8_t *src; /* Never written, and apart from `dst`. */
    size_t src_len;
    uint8_t *dst; /* Any of its bytes may be written, and none beyond. */
    size_t dst_len;
} wd_job;

/* How a job ended. The host owns the memory; the plugin fills it in. */
typedef struct wd_result {
    uint32_t size;   /* How many bytes of it the host reads. */
    uint32_t status; /* WD_OK, or why not */
    uint64_t tag;    /* The job's. Only a queue sets it. */
    size_t consumed; /* With WD_OK: bytes read, which must be all. */
    size_t produced; /* With WD_OK: bytes written. */
    const char *cause; /* With a failure: why, or NULL. */
    uint32_t checksum; /* For a chunk: its input's CRC-32 for gzip, Adler-32 for zlib, else 0.
                        * For a task that computes a checksum, see WD_SET_CHECKSUM. */
    uint32_t reserved; /* 0, or the high half of a 64-bit checksum. */
} wd_result;

/* The compute shape: work on the calling thread. Many threads call it at once. */
typedef struct wd_compute_ops {
    uint32_t size;
    void (*run)(void *self, const wd_job *job, wd_result *result);
} wd_compute_ops;

/* One queue of a uacce device, which the host has opened and mapped. It lasts until `close`
 * returns. Call its functions only from inside that queue's own; they return 0 or an errno. */
typedef struct wd_uacce {
    uint32_t size;
    int32_t fd;             /* To poll, and to return from `arm`. */
    const char *name;       /* Such as "hisi_zip-2". */
    const char *api;        /* Such as "hisi_qm_v3". */
    const char *algorithms; /* One to a line. */
    volatile void *mmio;    /* The registers. Write them with `write_register`. */
    size_t mmio_len;
    volatile void *dus; /* The rings. */
    size_t dus_len;
    int32_t (*ioctl)(const struct wd_uacce *queue, uint32_t command, void *argument, size_t len);
    int32_t (*start)(const struct wd_uacce *queue);
    /* Success does not prove that the device has let go of any memory. */
    int32_t (*stop)(const struct wd_uacce *queue);
    /* One aligned 64-bit store, after all earlier reads and writes. */
    int32_t (*write_register)(const struct wd_uacce *queue, size_t offset, uint64_t value);
    /* Call it before each look at the rings. It fails once the device has been removed. */
    int32_t (*refresh)(const struct wd_uacce *queue);
} wd_uacce;

/* The arguments and answers of `open`. */
typedef struct wd_opening {
    uint32_t size;
    uint32_t lane;         /* WD_LANE_ */
    const wd_uacce *uacce; /* NULL unless the device claims one. */
    void *queue;           /* Answer: the first argument of the queue's other functions. */
    uint32_t depth;        /* Answer: how many jobs may be outstanding; 1024 at most are used. */
    const char *cause;     /* Answer, with a failure. */
} wd_opening;

/* The queue shape: a device that works by itself. Calls on one queue never overlap, but come from
 * any thread. None blocks, except `open`, `quiesce` and `close` for a bounded time.
 *
 * If `submit` or `reap` returns anything but WD_OK, or a result is impossible, or nothing finishes
 * for a long time, the host quiesces and closes the queue, runs its jobs elsewhere, and later opens
 * another. */
typedef struct wd_queue_ops {
    uint32_t size;
    uint32_t (*open)(void *self, wd_opening *opening);
    /* Starts all of the jobs. No more than `depth` are ever outstanding. A job's buffers are the
     * device's until `reap` reports it, or `quiesce` answers WD_YES, even if this call fails. */
    uint32_t (*submit)(void *queue, const wd_job *jobs, size_t count, const char **cause);
    /* Reports up to `room` finished jobs, in any order, each exactly once. It sets every field of
     * each but `size`. */
    uint32_t (*reap)(void *queue, wd_result *results, size_t room, size_t *count,
                     const char **cause);
    /* Optional. Returns a descriptor that turns readable when there is more to reap and stays
     * open until `close`, or -1. The plugin drains it here. It is only a hint: the host reaps once
     * more before it sleeps, and sleeps with a timeout. Without one, a waiting host naps. */
    int32_t (*arm)(void *queue);
    /* Stops the queue for good. Returns WD_YES only with proof that no job's buffers will be touched
     * again. With WD_NO, the host never frees or reuses them. */
    uint32_t (*quiesce)(void *queue);
    /* The last call, after `quiesce`. */
    void (*close)(void *queue);
} wd_queue_ops;

/* The input lengths at which a device runs a kind of job. They start as 0 and SIZE_MAX. */
typedef struct wd_lengths {
    uint32_t size;
    size_t shortest;
    size_t longest;
} wd_lengths;

typedef struct wd_device {
    uint32_t size;
    uint32_t operation; /* WD_OP_ */
    const char *name;   /* Up to 63 letters, digits and _ - . */
    void *self;         /* The first argument of `accepts`, `run` and `open`. */
    int32_t node;       /* Its NUMA node, or -1. */
    /* From 0 to 1000. Of the compute devices that accept a job, only those of the highest rank get
     * it, and all outrank wd's CPU driver. Of equally near queue devices, higher ranks go first. */
    uint32_t rank;
    uint32_t flags; /* WD_DEVICE_ */
    /* NULL, or for the queue shape the uacce device that it claims, such as "hisi_zip-2".
     * "hisi_zip" claims all of that kernel driver's. The host makes one device of each, with the
     * name and node that sysfs gives, and keeps its own drivers off them. */
    const char *uacce;
    /* WD_YES if it runs jobs with the task, format and level of `kind`, which has no buffers. It may
     * narrow `lengths`. The host asks once per codec, from any thread. */
    uint32_t (*accepts)(void *self, const wd_job *kind, wd_lengths *lengths);
    const wd_compute_ops *compute; /* Exactly one of these two is set. */
    const wd_queue_ops *queue;
} wd_device;

typedef struct wd_plugin {
    uint32_t size;
    /* The version that the plugin will speak. One above the host's is refused. */
    uint32_t abi_version;
    /* The spacing of the arrays that the host passes, so that jobs[i] is right with any host. */
    uint32_t job_size;
    uint32_t result_size;
    const char *name; /* As statistics show it; spelled like a device's. */
    /* Describes the device with `index`, counted from 0, or returns WD_END. Any other failure
     * fails the load. A plugin has at most 1024 devices. */
    uint32_t (*probe)(uint32_t index, const wd_device **device, const char **cause);
} wd_plugin;

/* The first four fields of a wd_plugin. */
#define WD_PLUGIN_HEAD                                                                 \
    .size = sizeof(wd_plugin), .abi_version = WD_ABI_VERSION, .job_size = sizeof(wd_job), \
    .result_size = sizeof(wd_result)

/* It lasts for ever. */
typedef struct wd_host {
    uint32_t size;
    uint32_t abi_version; /* The newest that the host speaks. It speaks all earlier ones too. */
    void (*log)(uint32_t level, const char *message); /* From any thread. */
} wd_host;

/* Returns the plugin's table, or NULL if it cannot serve this host. This and `probe` are called
 * each time that the file is loaded, which may be more than once, and never by two threads at once. */
__attribute__((visibility("default"))) const wd_plugin *wd_plugin_entry(const wd_host *host);

#ifdef __cplusplus
}
#endif

#endif
