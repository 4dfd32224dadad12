/* 4 KiB zlib requests through UADK's interface. Usage: uadk_requests sync|async --requests N */
#include <stdlib.h>
#include <string.h>

#include <uadk/wd_comp.h>
#include <uadk/wd_sched.h>

#define PAGE 4096
#define BATCH 32

static unsigned char page[PAGE], rooms[BATCH][2 * PAGE];
static long succeeded;

static void *note(struct wd_comp_req *req, void *unused) {
    succeeded += !req->status && req->src_len == PAGE;
    return unused;
}

static __attribute__((noinline)) void make_requests(handle_t session, int is_async, long requests) {
    for (long made = 0; made < requests; made += BATCH) {
        for (int index = 0; index < BATCH; index++) {
            struct wd_comp_req req = {.src = page, .src_len = PAGE, .dst = rooms[index],
                                      .dst_len = 2 * PAGE, .cb = is_async ? note : NULL,
                                      .cb_param = page};
            if (is_async ? wd_do_comp_async(session, &req) : wd_do_comp_sync(session, &req))
                exit(1);
            if (!is_async)
                note(&req, NULL);
        }
        for (__u32 left = is_async ? BATCH : 0, count = 0; left > 0; left -= count, count = 0) {
            int result = wd_comp_poll(left, &count);
            if (result && result != -WD_EAGAIN)
                exit(1);
        }
    }
}

int main(int argc, char **argv) {
    if (argc != 4 || wd_comp_init2("zlib", SCHED_POLICY_RR, TASK_HW))
        return 1;
    /* Text of short words, since the cost of checking a page depends on its content. */
    for (unsigned at = 0, seed = 1; at < PAGE; at += 8)
        memcpy(page + at, &"queue   request device  bell    page    the ring"[rand_r(&seed) % 41], 8);
    struct sched_params where = {.numa_id = 0, .type = WD_DIR_COMPRESS};
    struct wd_comp_sess_setup setup = {.alg_type = WD_ZLIB, .comp_lv = WD_COMP_L8,
                                       .win_sz = WD_COMP_WS_32K, .sched_param = &where};
    handle_t session = wd_comp_alloc_sess(&setup);
    make_requests(session, !strcmp(argv[1], "async"), atol(argv[3]));
    wd_comp_free_sess(session);
    wd_comp_uninit2();
    return succeeded != atol(argv[3]);
}
