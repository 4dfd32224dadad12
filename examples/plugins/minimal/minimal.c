/* A compute plugin that writes gzip with zlib. docs/extending/drivers.md shows how to build and check it. */
#define ZLIB_CONST
#include <limits.h>
#include <wd_plugin.h>
#include <zlib.h>

static uint32_t accepts(void *self, const wd_job *kind, wd_lengths *lengths)
{
    (void)self;
    lengths->longest = UINT_MAX / 2; /* zlib counts in 32 bits. */
    return (kind->task == WD_TASK_COMPRESS || kind->task == WD_TASK_CHUNK) &&
           kind->format == WD_FORMAT_GZIP && kind->level >= 1 && kind->level <= 9;
}

static void run(void *self, const wd_job *job, wd_result *result)
{
    (void)self;
    int is_chunk = job->task == WD_TASK_CHUNK;
    int window = is_chunk ? -15 : 16 + 15; /* Raw deflate, or with gzip's header and trailer. */
    z_stream z = {
        .next_in = job->src,
        .avail_in = job->src_len,
        .next_out = job->dst,
        .avail_out = job->dst_len < UINT_MAX ? job->dst_len : UINT_MAX,
    };
    if (deflateInit2(&z, job->level, Z_DEFLATED, window, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
        result->status = WD_FAILED;
        result->cause = "zlib is out of memory";
        return;
    }
    int code = deflate(&z, is_chunk ? Z_SYNC_FLUSH : Z_FINISH);
    /* Only room left over proves that a flush is complete. */
    int fits = is_chunk ? z.avail_out > 0 : code == Z_STREAM_END;
    result->status = fits ? WD_OK : WD_OUTPUT_FULL;
    result->consumed = z.total_in;
    result->produced = z.total_out;
    result->checksum = is_chunk ? crc32(0, job->src, job->src_len) : 0;
    deflateEnd(&z);
}

static uint32_t probe(uint32_t index, const wd_device **device, const char **cause)
{
    static const wd_compute_ops ops = {.size = sizeof ops, .run = run};
    static const wd_device only = {
        .size = sizeof only,
        .operation = WD_OP_COMPRESSION,
        .name = "zlib",
        .node = -1,
        .accepts = accepts,
        .compute = &ops,
    };
    (void)cause;
    *device = &only;
    return index == 0 ? WD_OK : WD_END;
}

const wd_plugin *wd_plugin_entry(const wd_host *host)
{
    static const wd_plugin plugin = {WD_PLUGIN_HEAD, .name = "minimal", .probe = probe};
    (void)host;
    return &plugin;
}
