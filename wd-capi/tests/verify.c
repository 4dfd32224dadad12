/* A device that flips a bit changes no result, unless WD_VERIFY says to trust it. */
#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

#include "reference.h"

#include <uadk/wd_comp.h>
#include <uadk/wd_sched.h>

enum { LEN = 20000, RIGHT = 0, WRONG = 3 };

static bool first_request_is_right(int direction)
{
	struct sched_params where = { .numa_id = -1, .type = direction };
	struct wd_comp_sess_setup setup = { .alg_type = WD_ZLIB, .win_sz = WD_COMP_WS_32K,
					    .op_type = direction, .sched_param = &where };
	struct wd_comp_req req = { .src = plain, .src_len = LEN, .dst = packed, .dst_len = ROOM,
				   .op_type = direction };
	uLongf len = ROOM;

	make_plain();
	if (direction == WD_DIR_DECOMPRESS)
		req.src = packed, req.src_len = reference_pack(WD_ZLIB, LEN, packed), req.dst = unpacked;
	CHECK(!wd_comp_init2("zlib", SCHED_POLICY_RR, TASK_HW));
	handle_t session = wd_comp_alloc_sess(&setup);

	CHECK(!wd_do_comp_sync(session, &req) && req.status == 0);
	wd_comp_free_sess(session);
	wd_comp_uninit2();
	if (direction == WD_DIR_DECOMPRESS)
		len = req.dst_len;
	else if (uncompress(unpacked, &len, packed, req.dst_len) != Z_OK)
		return false;
	return len == LEN && !memcmp(unpacked, plain, LEN);
}

/* The model reads its options when it is loaded, so each case is a new process. */
static int run(const char *program, const char *direction)
{
	int status;
	pid_t child = fork();

	if (child == 0)
		_exit(execl(program, program, direction, NULL));
	CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
	return WEXITSTATUS(status);
}

int main(int argc, char **argv)
{
	if (argc > 1)
		return first_request_is_right(atoi(argv[1])) ? RIGHT : WRONG;
	setenv("QM_MODEL_FLIP_AFTER", "0", 1);
	unsetenv("WD_VERIFY");
	CHECK(run(argv[0], "0") == RIGHT && run(argv[0], "1") == RIGHT);
	setenv("WD_VERIFY", "never", 1);
	int unchecked = getenv("QM_MODEL_ROOT") ? WRONG : RIGHT;

	CHECK(run(argv[0], "0") == unchecked && run(argv[0], "1") == unchecked);
	return 0;
}
