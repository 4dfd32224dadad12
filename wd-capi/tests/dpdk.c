/* The calls of DPDK's compress driver, which takes its oldest operations for done after one poll. */
#include <pthread.h>

#include "reference.h"

#include <uadk/wd_comp.h>
#include <uadk/wd_sched.h>

enum { BURST = 32, BURSTS = 12, LONGEST = 16000, SLOT = ROOM / BURST };

static struct operation {
	unsigned len, produced;
	_Atomic unsigned is_done;
	unsigned char packed[SLOT], unpacked[SLOT];
} operations[BURST];
static _Atomic unsigned callbacks, has_stopped;
static int polls_in_callback;

static void *note(struct wd_comp_req *req, void *parameter)
{
	struct operation *operation = req->cb_param;

	CHECK(req->status == 0 && operation == parameter);
	CHECK(operation == &operations[callbacks++ % BURST]);
	operation->produced = req->dst_len;
	operation->is_done = 1;
	if (polls_in_callback)
		CHECK(!wd_comp_poll(1, &(__u32){ 0 }));
	return NULL;
}

static handle_t open_session(int direction, int window)
{
	struct sched_params where = { .numa_id = -1, .type = direction };
	struct wd_comp_sess_setup setup = { .alg_type = WD_DEFLATE, .comp_lv = WD_COMP_L8, .win_sz = window,
					    .op_type = direction, .sched_param = &where };
	handle_t session = wd_comp_alloc_sess(&setup);

	CHECK(session);
	return session;
}

static void *keep_polling(void *unused)
{
	while (!has_stopped)
		CHECK(!wd_comp_poll(3, &(__u32){ 0 }));
	return unused;
}

/* Dequeues `step` operations at a time. With 0, other polls may take some. */
static void run_burst(handle_t session, int direction, unsigned step)
{
	for (struct operation *it = operations; it < operations + BURST; it++) {
		struct wd_comp_req req = { .src = plain, .src_len = it->len, .dst = it->packed, .dst_len = SLOT,
					   .op_type = direction, .cb = note, .cb_param = it };

		if (direction == WD_DIR_DECOMPRESS)
			req.src = it->packed, req.src_len = it->produced, req.dst = it->unpacked;
		it->is_done = 0;
		CHECK(!wd_do_comp_async(session, &req));
	}
	while (!step && !operations[BURST - 1].is_done)
		CHECK(!wd_comp_poll(BURST, &(__u32){ 0 }));
	for (unsigned taken = step; step && taken <= BURST; taken += step) {
		__u32 count = 0;

		CHECK(!wd_comp_poll(step, &count) && count == step && operations[taken - 1].is_done);
	}
}

static void run_all(void)
{
	struct wd_ctx_nums contexts[WD_DIR_MAX] = { { .async_ctx_num = 2 }, { .async_ctx_num = 2 } };
	struct wd_ctx_params parameters = { .op_type_num = WD_DIR_MAX, .ctx_set_num = contexts };
	__u32 count = 0;
	pthread_t poller;

	CHECK(!wd_comp_init2_("deflate", SCHED_POLICY_RR, TASK_MIX, &parameters));
	handle_t packer = open_session(WD_DIR_COMPRESS, WD_COMP_WS_8K);
	handle_t reader = open_session(WD_DIR_DECOMPRESS, 0);

	for (unsigned burst = 0; burst < BURSTS; burst++) {
		unsigned step = burst % 2 ? 1 : BURST;

		/* A short request would overtake the long one before it. */
		for (unsigned i = 0; i < BURST; i++)
			operations[i].len = i % 2 ? cut(512, 512) : LONGEST;
		run_burst(packer, WD_DIR_COMPRESS, step);
		for (struct operation *it = operations; it < operations + BURST; it++) {
			memcpy(packed, it->packed, it->produced);
			check_with_zlib(WD_DEFLATE, it->produced, it->len, 1);
		}
		run_burst(reader, WD_DIR_DECOMPRESS, step);
		for (struct operation *it = operations; it < operations + BURST; it++)
			CHECK(it->produced == it->len && !memcmp(it->unpacked, plain, it->len));
	}
	/* The order also holds when a callback polls, and when two threads do. */
	polls_in_callback = 1;
	run_burst(packer, WD_DIR_COMPRESS, 0);
	polls_in_callback = has_stopped = 0;
	CHECK(!pthread_create(&poller, NULL, keep_polling, NULL));
	for (unsigned burst = 0; burst < BURSTS; burst++)
		run_burst(packer, WD_DIR_COMPRESS, 0);
	has_stopped = 1;
	CHECK(!pthread_join(poller, NULL));
	/* With nothing in flight, there is nothing to wait for. */
	for (int i = 0; i < 100; i++)
		CHECK(!wd_comp_poll(1, &count) && count == 0);
	wd_comp_free_sess(packer);
	wd_comp_free_sess(reader);
	wd_comp_uninit2();
}

int main(void)
{
	make_plain();
	run_all();
	if (getenv("QM_MODEL_ROOT")) {
		setenv("WD_ENGINE", "hardware", 1);
		run_all();
	}
}
