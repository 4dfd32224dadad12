/* The calls of QEMU's live migration, which compresses pages that the guest is writing. */
#include <pthread.h>
#include <stdatomic.h>

#include "reference.h"

#include <uadk/wd_comp.h>
#include <uadk/wd_sched.h>

enum { PAGE = 4096, PAGES = 600 };

static atomic_int has_stopped;

static void *run_guest(void *unused)
{
	for (unsigned turn = 0; !has_stopped; turn++)
		((volatile unsigned char *)plain)[turn * 61 % PAGE] = turn >> 12;
	return unused;
}

static handle_t open_session(int direction)
{
	struct sched_params where = { .type = direction };
	struct wd_comp_sess_setup setup = { .alg_type = WD_ZLIB, .comp_lv = WD_COMP_L1, .win_sz = WD_COMP_WS_4K,
					    .op_type = direction, .sched_param = &where };
	handle_t session = wd_comp_alloc_sess(&setup);

	CHECK(session);
	return session;
}

static void migrate(int (*compress_page)(handle_t, struct wd_comp_req *), handle_t sender, handle_t receiver)
{
	for (int page = 0; page < PAGES; page++) {
		struct wd_comp_req sent = { .op_type = WD_DIR_COMPRESS, .src = plain, .src_len = PAGE,
					    .dst = packed, .dst_len = 2 * PAGE, .last = 1 };
		uLongf len = PAGE;

		CHECK(!compress_page(sender, &sent) && sent.status == 0);
		CHECK(uncompress(unpacked, &len, packed, sent.dst_len) == Z_OK && len == PAGE);
		struct wd_comp_req received = { .op_type = WD_DIR_DECOMPRESS, .src = packed, .src_len = sent.dst_len,
						.dst = unpacked + PAGE, .dst_len = PAGE };

		CHECK(!wd_do_comp_sync(receiver, &received) && received.status == 0);
		CHECK(received.dst_len == PAGE && !memcmp(unpacked, unpacked + PAGE, PAGE));
	}
}

/* With little room, the last byte that was taken is offered again, and may have changed by then. */
static void stream_in_small_steps(handle_t sender)
{
	struct wd_comp_req req = { .op_type = WD_DIR_COMPRESS, .last = 1 };
	unsigned consumed = 0, produced = 0;
	uLongf len = PAGE;

	do {
		req.src = plain + consumed, req.src_len = PAGE - consumed;
		req.dst = packed + produced, req.dst_len = 16;
		CHECK(!wd_do_comp_strm(sender, &req));
		consumed += req.src_len, produced += req.dst_len;
		plain[PAGE - 1]++;
	} while (req.status == WD_EAGAIN);
	CHECK(req.status == 0 && uncompress(unpacked, &len, packed, produced) == Z_OK && len == PAGE);
}

int main(void)
{
	pthread_t guest;

	make_plain();
	CHECK(!wd_comp_init2("zlib", SCHED_POLICY_RR, TASK_HW));
	handle_t sender = open_session(WD_DIR_COMPRESS), receiver = open_session(WD_DIR_DECOMPRESS);

	CHECK(!pthread_create(&guest, NULL, run_guest, NULL));
	migrate(wd_do_comp_sync, sender, receiver);
	/* The device has been given the window, and the header says so. */
	CHECK(!getenv("QM_MODEL_ROOT") || packed[0] == 0x48);
	migrate(wd_do_comp_sync2, sender, receiver);
	migrate(wd_do_comp_strm, sender, receiver);
	has_stopped = 1;
	CHECK(!pthread_join(guest, NULL));
	stream_in_small_steps(sender);
	wd_comp_free_sess(sender);
	wd_comp_free_sess(receiver);
	wd_comp_uninit2();
}
