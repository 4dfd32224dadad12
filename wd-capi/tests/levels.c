/* A high level acts as the default only beside an accelerator that serves the default. */
#include <uadk/wd_comp.h>
#include <uadk/wd_sched.h>

#include "reference.h"

enum { LEN = 100000 };

static unsigned packed_len(int level)
{
	struct wd_comp_sess_setup setup = { .alg_type = WD_ZLIB, .comp_lv = level, .win_sz = WD_COMP_WS_32K };
	struct wd_comp_req request = { .src = plain, .src_len = LEN, .dst = packed, .dst_len = ROOM };
	handle_t session = wd_comp_alloc_sess(&setup);

	CHECK(session && !wd_do_comp_sync(session, &request) && !request.status);
	check_with_zlib(WD_ZLIB, request.dst_len, LEN, 1);
	wd_comp_free_sess(session);
	return request.dst_len;
}

int main(void)
{
	/* Numbers in text, where a longer search finds better matches. */
	for (unsigned len = 0, line = 0; len < LEN; line++)
		len += sprintf((char *)plain + len, "%u squared is %u\n", line % 997, line % 997 * (line % 13));
	CHECK(!wd_comp_init2("zlib", SCHED_POLICY_RR, TASK_HW));
	if (getenv("QM_MODEL_ROOT"))
		CHECK(packed_len(WD_COMP_L12) == packed_len(WD_COMP_L6));
	else
		CHECK(packed_len(WD_COMP_L12) < packed_len(WD_COMP_L6));
	wd_comp_uninit2();
	return 0;
}
