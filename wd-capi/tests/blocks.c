/* wd_do_comp_sync and wd_do_comp_async, checked against zlib, with and without WD_ZERO_COPY. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <zlib.h>

#include <uadk/wd_comp.h>
#include <uadk/wd_sched.h>

#include "check.h"

#define LEN 20000
#define ROOM (2 * LEN)
#define REQUESTS 300

static const int WINDOWS[] = {[WD_DEFLATE] = -15, [WD_ZLIB] = 15, [WD_GZIP] = 31};
static unsigned char plain[LEN];

static handle_t session(int algorithm, int direction) {
    struct sched_params where = {.numa_id = -1, .type = direction};
    struct wd_comp_sess_setup setup = {.alg_type = algorithm, .comp_lv = WD_COMP_L8,
                                       .win_sz = WD_COMP_WS_32K, .op_type = direction,
                                       .sched_param = &where};
    return wd_comp_alloc_sess(&setup);
}

static struct wd_comp_req request(int direction, void *src, size_t len, void *dst, size_t room) {
    return (struct wd_comp_req){.src = src, .src_len = len, .dst = dst, .dst_len = room,
                                .op_type = direction, .status = 99};
}

static void check_inflates_to_plain(int algorithm, void *packed, size_t len, size_t plain_len) {
    unsigned char output[LEN];
    z_stream zlib = {.next_in = packed, .avail_in = len, .next_out = output, .avail_out = LEN};
    CHECK(inflateInit2(&zlib, WINDOWS[algorithm]) == Z_OK);
    CHECK(inflate(&zlib, Z_FINISH) == Z_STREAM_END && zlib.avail_in == 0);
    CHECK(zlib.total_out == plain_len && !memcmp(output, plain, plain_len));
    inflateEnd(&zlib);
}

static size_t pack_with_zlib(int algorithm, unsigned char *packed) {
    z_stream zlib = {.next_in = plain, .avail_in = LEN, .next_out = packed, .avail_out = ROOM};
    gz_header named = {.name = (Bytef *)"a name"};
    CHECK(deflateInit2(&zlib, 6, Z_DEFLATED, WINDOWS[algorithm], 8, 0) == Z_OK);
    CHECK(algorithm != WD_GZIP || deflateSetHeader(&zlib, &named) == Z_OK);
    CHECK(deflate(&zlib, Z_FINISH) == Z_STREAM_END);
    deflateEnd(&zlib);
    return zlib.total_out;
}

static void sync_calls(int algorithm) {
    handle_t packer = session(algorithm, WD_DIR_COMPRESS);
    handle_t unpacker = session(algorithm, WD_DIR_DECOMPRESS);
    unsigned char *packed = calloc(1, ROOM), *output = malloc(LEN);
    struct wd_comp_req req = request(WD_DIR_COMPRESS, plain, LEN, packed, ROOM);
    CHECK(!wd_do_comp_sync(packer, &req) && !req.status && req.src_len == LEN);
    check_inflates_to_plain(algorithm, packed, req.dst_len, LEN);

    req = request(WD_DIR_COMPRESS, plain, LEN, output + LEN - 300, 300);
    CHECK(!wd_do_comp_sync(packer, &req) && req.status == WD_IN_EPARA);

    memcpy(packed, plain, LEN);
    req = request(WD_DIR_COMPRESS, packed, LEN, packed, ROOM);
    CHECK(!wd_do_comp_sync(packer, &req) && !req.status);
    check_inflates_to_plain(algorithm, packed, req.dst_len, LEN);

    /* The end of a stream that has failed must not pass for a new one. */
    req = request(WD_DIR_COMPRESS, plain, LEN, packed, ROOM);
    CHECK(!wd_do_comp_strm(packer, &req) && !req.status);
    for (size_t room = 100; room <= ROOM; room += ROOM - 100) {
        req = request(WD_DIR_COMPRESS, plain, LEN, packed, room);
        CHECK(wd_do_comp_sync2(packer, &req) == -WD_EINVAL);
    }
    CHECK(!wd_comp_reset_sess(packer) && !wd_do_comp_sync2(packer, &req));

    size_t len = pack_with_zlib(algorithm, packed);
    memset(packed + len, 'x', 50);
    for (size_t extra = 0; extra <= 50; extra += 50) {
        memset(output, 0, LEN);
        req = request(WD_DIR_DECOMPRESS, packed, len + extra, output, LEN);
        CHECK(!wd_do_comp_sync(unpacker, &req) && !req.status);
        CHECK(req.src_len == len && req.dst_len == LEN && !memcmp(output, plain, LEN));
        req = request(WD_DIR_DECOMPRESS, packed, len + extra, output + 1, LEN - 1);
        CHECK(!wd_do_comp_sync(unpacker, &req) && req.status == WD_IN_EPARA);
    }
    req = request(WD_DIR_DECOMPRESS, packed, len - 3, output, LEN);
    CHECK(!wd_do_comp_sync(unpacker, &req) && req.status == WD_IN_EPARA);

    struct wd_datalist from[] = {{plain, 7, from + 1}, {plain + 7, 0, from + 2}, {plain + 7, LEN}};
    struct wd_datalist to[] = {{packed, 11, to + 1}, {packed + 111, ROOM - 111}};
    req = request(WD_DIR_COMPRESS, from, LEN, to, ROOM - 100), req.data_fmt = WD_SGL_BUF;
    CHECK(!wd_do_comp_sync(packer, &req) && !req.status && req.src_len == LEN);
    memmove(packed + 100, packed, 11);
    check_inflates_to_plain(algorithm, packed + 100, req.dst_len, LEN);
    from[1].next = NULL;
    CHECK(wd_do_comp_sync(packer, &req) == -WD_EINVAL);

    wd_comp_free_sess(packer), wd_comp_free_sess(unpacker);
    free(packed), free(output);
}

static atomic_int calls[REQUESTS];

static void *on_done(struct wd_comp_req *req, void *counter) {
    size_t len = LEN - ((atomic_int *)counter - calls);
    CHECK(!req->status && req->src_len == len && ++*(atomic_int *)counter == 1);
    check_inflates_to_plain(len % 3, req->dst, req->dst_len, len);
    free(req->dst);
    return NULL;
}

static void *poll_all(void *unused) {
    time_t start = time(NULL);
    for (__u32 left = REQUESTS, count; left > 0; left -= count) {
        count = 0;
        int result = wd_comp_poll(left < 7 ? left : 7, &count);
        CHECK((!result || result == -WD_EAGAIN) && count <= 7 && time(NULL) - start < 100);
    }
    return unused;
}

static void async_calls(void) {
    handle_t packers[] = {session(WD_DEFLATE, 0), session(WD_ZLIB, 0), session(WD_GZIP, 0)};
    pthread_t poller;
    memset(calls, 0, sizeof calls);
    CHECK(!pthread_create(&poller, NULL, poll_all, NULL));
    for (int number = 0; number < REQUESTS; number++) {
        struct wd_comp_req req = request(WD_DIR_COMPRESS, plain, LEN - number, malloc(ROOM), ROOM);
        req.cb = on_done, req.cb_param = &calls[number];
        CHECK(!wd_do_comp_async(packers[req.src_len % 3], &req));
    }
    /* Requests outlive their sessions. */
    for (int algorithm = 0; algorithm < 3; algorithm++)
        wd_comp_free_sess(packers[algorithm]);
    CHECK(!pthread_join(poller, NULL));
}

static void bad_calls(void) {
    unsigned char packed[ROOM];
    handle_t stale = session(WD_ZLIB, WD_DIR_COMPRESS);
    wd_comp_free_sess(stale), wd_comp_free_sess(stale), wd_comp_free_sess(0);
    handle_t live = session(WD_ZLIB, WD_DIR_COMPRESS);
    const struct wd_comp_req good = request(WD_DIR_COMPRESS, plain, LEN, packed, ROOM);
    struct wd_comp_req bad[] = {good, good, good, good, good, good, good}, req = good;
    bad[0].src = NULL, bad[1].dst = NULL, bad[2].src_len = 0, bad[3].dst_len = 2;
    bad[4].op_type = 7, bad[5].data_fmt = 7, bad[6].cb = on_done;
    for (size_t index = 0; index < sizeof bad / sizeof *bad; index++) {
        CHECK(wd_do_comp_sync(live, &bad[index]) == -WD_EINVAL);
        CHECK(wd_do_comp_async(live, &bad[index]) == -WD_EINVAL);
    }
    CHECK(wd_do_comp_sync(live, NULL) == -WD_EINVAL && wd_do_comp_sync(0, &req) == -WD_EINVAL);
    CHECK(wd_do_comp_sync(stale, &req) == -WD_EINVAL && wd_comp_reset_sess(stale) == -WD_EINVAL);
    CHECK(!wd_comp_alloc_sess(NULL) && !session(WD_LZ77_ZSTD, 0) && !session(99, 0));
    CHECK(!session(WD_ZLIB, 5));
    __u32 count;
    CHECK(wd_comp_poll(1, NULL) == -WD_EINVAL && wd_comp_poll_ctx(9999, 1, &count) == -WD_EINVAL);
    wd_comp_uninit2();
    CHECK(wd_do_comp_sync(live, &req) == -WD_EINVAL && !session(WD_ZLIB, 0));
    wd_comp_free_sess(live);
}

static void *uninit(struct wd_comp_req *req, void *count) {
    ++*(int *)count;
    wd_comp_uninit2();
    return req;
}

static void no_callback_follows_uninit(void) {
    static unsigned char rooms[8][ROOM];
    int callbacks = 0;
    CHECK(!wd_comp_init2("zlib", SCHED_POLICY_RR, TASK_HW));
    handle_t packer = session(WD_ZLIB, WD_DIR_COMPRESS);
    for (int index = 0; index < 8; index++) {
        struct wd_comp_req req = request(WD_DIR_COMPRESS, plain, 100, rooms[index], ROOM);
        req.cb = uninit, req.cb_param = &callbacks;
        CHECK(!wd_do_comp_async(packer, &req));
    }
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    for (time_t start = time(NULL); !callbacks && time(NULL) - start < 100;)
        wd_comp_poll(8, &(__u32){0});
    CHECK(callbacks == 1);
    wd_comp_free_sess(packer);
}

int main(void) {
    srand(1);
    for (size_t index = 0; index < LEN; index++)
        plain[index] = 'a' + rand() % 16;
    for (int is_zero_copy = 0; is_zero_copy < 2; is_zero_copy++) {
        setenv("WD_ZERO_COPY", is_zero_copy ? "1" : "0", 1);
        CHECK(!wd_comp_init2("zlib", SCHED_POLICY_RR, TASK_HW));
        for (int algorithm = WD_DEFLATE; algorithm <= WD_GZIP; algorithm++)
            sync_calls(algorithm);
        async_calls();
        bad_calls();
        no_callback_follows_uninit();
    }
    setenv("WD_ZERO_COPY", "perhaps", 1);
    CHECK(wd_comp_init2("zlib", SCHED_POLICY_RR, TASK_HW) == -WD_EINVAL);
    return 0;
}
