/* The calls of Ceph's compressor, which makes one for each segment of a buffer list. */
#include "reference.h"

#include <uadk/wd_comp.h>
#include <uadk/wd_sched.h>

enum { PERIOD = 3000, SEGMENTS = 20 };

/* Ceph links its own zstd, so our static library must not define its names. */
unsigned ZSTD_versionNumber(void)
{
	return 0;
}

/* Returns the length of the output. */
static unsigned run(int direction, unsigned char *src, unsigned len, unsigned segment, unsigned char *dst)
{
	struct sched_params where = { .numa_id = 0, .type = direction };
	struct wd_comp_sess_setup setup = { .alg_type = WD_ZLIB, .comp_lv = WD_COMP_L8, .win_sz = WD_COMP_WS_8K,
					    .op_type = direction, .sched_param = &where };
	handle_t session = wd_comp_alloc_sess(&setup);
	unsigned read = 0, written = 0;

	CHECK(session);
	while (read < len) {
		unsigned offered = len - read < segment ? len - read : segment;
		struct wd_comp_req req = { .op_type = direction, .src = src + read, .src_len = offered,
					   .dst = dst + written, .dst_len = MOST,
					   .last = direction == WD_DIR_COMPRESS && read + offered == len };

		CHECK(!wd_do_comp_strm(session, &req) && req.src_len == offered);
		CHECK(req.status == 0 || req.status == WD_STREAM_END);
		read += req.src_len;
		written += req.dst_len;
	}
	wd_comp_free_sess(session);
	return written;
}

int main(void)
{
	srand(3);
	for (unsigned i = 0; i < MOST; i++)
		plain[i] = i < PERIOD ? rand() : plain[i - PERIOD];
	if (getenv("QM_MODEL_ROOT"))
		setenv("WD_ENGINE", "hardware", 1);
	CHECK(!wd_comp_init2("zlib", SCHED_POLICY_RR, TASK_HW));
	for (unsigned segment = 4096; segment < 4100; segment++) {
		unsigned len = SEGMENTS * segment, packed_len = run(WD_DIR_COMPRESS, plain, len, segment, packed);

		/* A segment with no history would take a whole period. */
		CHECK(packed_len < 2 * PERIOD);
		check_with_zlib(WD_ZLIB, packed_len, len, 1);
		CHECK(run(WD_DIR_DECOMPRESS, packed, packed_len, 500, unpacked) == len);
		CHECK(!memcmp(unpacked, plain, len));
	}
	wd_comp_uninit2();
}
