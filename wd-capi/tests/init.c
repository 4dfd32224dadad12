/* Every way to start the library, and to end it. */
#include <dirent.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <uadk/wd_comp.h>
#include <uadk/wd_sched.h>
#include <unistd.h>
#include <zlib.h>

#include "check.h"

#define WAIT_FOR(condition) \
	for (int naps = 0; !(condition); usleep(200)) \
		CHECK(++naps < 100000)

static unsigned char text[4096], packed[8192];
static atomic_uint packed_len;
static int picks;

static void *on_done(struct wd_comp_req *req, void *param)
{
	CHECK(param == text && req->dst_len);
	packed_len = req->dst_len;
	return NULL;
}

static int poll_all(void)
{
	__u32 count = 0;

	CHECK(!wd_comp_poll(1, &count));
	return count;
}

static int poll_context_3(void)
{
	__u32 count = 0;

	return !wd_comp_poll_ctx(3, 1, &count);
}

static int was_polled(void)
{
	return packed_len;
}

/* Compresses, as an async request if there is a way to learn of its end, and checks the output with zlib. */
static void compresses(int (*is_done)(void))
{
	struct wd_comp_sess_setup setup = { .alg_type = WD_ZLIB, .op_type = WD_DIR_COMPRESS };
	struct wd_comp_req req = { .src = text, .src_len = sizeof(text), .dst = packed,
				   .dst_len = sizeof(packed), .op_type = WD_DIR_COMPRESS };
	handle_t session = wd_comp_alloc_sess(&setup);
	unsigned char back[sizeof(text)];
	uLongf len = sizeof(back);

	CHECK(session);
	memset(packed, 0, sizeof(packed));
	packed_len = 0;
	if (is_done) {
		req.cb = on_done, req.cb_param = text;
		CHECK(!wd_do_comp_async(session, &req));
		WAIT_FOR(is_done());
	} else {
		CHECK(!wd_do_comp_sync(session, &req));
		packed_len = req.dst_len;
	}
	CHECK(uncompress(back, &len, packed, packed_len) == Z_OK);
	CHECK(len == sizeof(text) && !memcmp(back, text, len));
	wd_comp_free_sess(session);
}

static handle_t own_init(handle_t context, void *param)
{
	CHECK(context == 42 && !param);
	return (handle_t)strdup("key");
}

static __u32 own_pick(handle_t context, void *key, const int mode)
{
	CHECK(context == 42 && !strcmp(key, "key"));
	picks++;
	return mode == CTX_MODE_SYNC;
}

static int own_poll(handle_t context, __u32 expected, __u32 *count)
{
	int code = wd_comp_poll_ctx(0, expected, count);

	CHECK(context == 42);
	return code == -WD_EAGAIN ? 0 : code;
}

static void with_contexts(void)
{
	struct uacce_dev *device = wd_get_accel_dev("zlib");
	struct wd_ctx contexts[] = { { wd_request_ctx(device), 0, CTX_MODE_ASYNC },
				     { wd_request_ctx(device), 0, CTX_MODE_SYNC } };
	struct wd_ctx_config config = { .ctx_num = 2, .ctxs = contexts }, empty = { .ctxs = contexts };
	struct wd_sched own = { "own", 0, own_init, own_pick, own_poll, 42 }, partial = own;
	struct wd_sched *ready = wd_sched_rr_alloc(SCHED_POLICY_RR, 2, 1, wd_comp_poll_ctx);

	partial.poll_policy = NULL;
	CHECK(wd_comp_init(NULL, &own) == -WD_EINVAL && wd_comp_init(&config, NULL) == -WD_EINVAL);
	CHECK(wd_comp_init(&empty, &own) == -WD_EINVAL && wd_comp_init(&config, &partial) == -WD_EINVAL);
	CHECK(!wd_comp_init(&config, &own) && wd_comp_init(&config, &own) == -WD_EEXIST);
	compresses(NULL), compresses(poll_all);
	CHECK(picks == 2);
	wd_comp_uninit();

	for (int i = 0; i < 2; i++)
		CHECK(!wd_sched_rr_instance(ready, &(struct sched_params){ 0, 0, !i, i, i, 0 }));
	CHECK(!wd_comp_init(&config, ready));
	compresses(NULL), compresses(poll_all);
	wd_comp_uninit();

	contexts[0].ctx_mode = 2;
	CHECK(wd_comp_init(&config, ready) == -WD_EINVAL);
	contexts[0].ctx_mode = CTX_MODE_ASYNC;
	wd_release_ctx(contexts[1].ctx);
	CHECK(wd_comp_init(&config, ready) == -WD_EINVAL);
	wd_release_ctx(contexts[0].ctx);
	wd_sched_rr_release(ready);
	free(device);
}

static void with_params(void)
{
	unsigned long word = 1;
	struct { unsigned long size, *words; } mask = { 64, &word };
	struct wd_ctx_nums counts[2] = { { 3, 1 }, { 0, 0 } };
	struct wd_ctx_params params = { 2, counts, (struct bitmask *)&mask, NULL };

	CHECK(wd_comp_init2(NULL, 0, 0) == -WD_EINVAL && wd_comp_init2("zip", 0, 0) == -WD_EINVAL);
	CHECK(wd_comp_init2("lz4", 0, 0) == -WD_ENODEV && wd_comp_init2("lz77_zstd", 0, 0) == -WD_ENODEV);
	CHECK(wd_comp_init2("zlib", SCHED_POLICY_BUTT, 0) == -WD_EINVAL);
	CHECK(wd_comp_init2("zlib", 0, TASK_MAX_TYPE) == -WD_EINVAL);
	for (int policy = SCHED_POLICY_RR; policy <= SCHED_POLICY_SINGLE; policy++) {
		CHECK(!wd_comp_init2("gzip", policy, policy) && wd_comp_env_init(NULL) == -WD_EEXIST);
		compresses(NULL), compresses(poll_all);
		wd_comp_uninit2();
	}
	CHECK(!wd_comp_init2_("zlib", SCHED_POLICY_RR, TASK_HW, &params));
	compresses(poll_context_3);
	wd_comp_uninit2();
	word = 0;
	CHECK(wd_comp_init2_("zlib", 0, TASK_HW, &params) == -WD_ENODEV);
	word = 1, counts[0] = counts[1];
	CHECK(wd_comp_init2_("zlib", 0, TASK_HW, &params) == -WD_EINVAL);
	setenv("WD_COMP_CTX_NUM", "sync-comp:3@0,async-comp:1@0", 1);
	CHECK(!wd_comp_init2_("zlib", 0, TASK_HW, &params));
	compresses(poll_context_3);
	wd_comp_uninit2();
}

static int polling_threads(void)
{
	DIR *tasks = opendir("/proc/self/task");
	char path[300], name[32];
	int count = 0;

	for (struct dirent *task; (task = readdir(tasks));) {
		snprintf(path, sizeof(path), "/proc/self/task/%s/comm", task->d_name);
		FILE *file = fopen(path, "r");

		if (!file)
			continue;
		count += fgets(name, sizeof(name), file) && !strcmp(name, "wd-comp-poll\n");
		fclose(file);
	}
	closedir(tasks);
	return count;
}

static void from_the_environment(void)
{
	__u32 count;
	__u8 is_polling;

	setenv("WD_COMP_CTX_NUM", "sync-comp:many@0", 1);
	CHECK(wd_comp_env_init(NULL) == -WD_EINVAL);
	setenv("WD_COMP_CTX_NUM", "sync-comp:1@1000", 1);
	CHECK(wd_comp_env_init(NULL) == -WD_EINVAL);
	setenv("WD_COMP_CTX_NUM", "async-comp:1@0, Sync-Decomp:2@0,sync-comp:1@0\r", 1);
	CHECK(!wd_comp_env_init(NULL));
	CHECK(!wd_comp_get_env_param(0, 1, CTX_MODE_SYNC, &count, &is_polling) && count == 2 && !is_polling);
	CHECK(wd_comp_get_env_param(0, 2, 0, &count, &is_polling) == -WD_EINVAL);
	CHECK(wd_comp_get_env_param(0, 0, 0, NULL, &is_polling) == -WD_EINVAL);
	compresses(NULL), compresses(poll_context_3);
	wd_comp_env_uninit();
	CHECK(wd_comp_get_env_param(0, 0, 0, &count, &is_polling) == -WD_EINVAL);
	unsetenv("WD_COMP_CTX_NUM");

	CHECK(wd_comp_ctx_num_init(0, 0, 0, 0) == -WD_EINVAL && wd_comp_ctx_num_init(0, 0, 1, 2) == -WD_EINVAL);
	CHECK(!wd_comp_ctx_num_init(0, WD_DIR_COMPRESS, 5, CTX_MODE_ASYNC));
	CHECK(!wd_comp_get_env_param(0, 0, CTX_MODE_ASYNC, &count, &is_polling) && count == 5);
	compresses(poll_all);
	wd_comp_ctx_num_uninit();

	setenv("WD_COMP_ASYNC_POLL_EN", "1", 1);
	setenv("WD_COMP_ASYNC_POLL_NUM", "2@0", 1);
	CHECK(!wd_comp_env_init(NULL));
	CHECK(!wd_comp_get_env_param(0, 0, CTX_MODE_ASYNC, &count, &is_polling) && count == 1 && is_polling);
	WAIT_FOR(polling_threads() == 2);
	compresses(was_polled), compresses(was_polled);
	wd_comp_env_uninit();
	WAIT_FOR(polling_threads() == 0);
}

static void after_fork(void)
{
	int status;

	CHECK(!wd_comp_init2("zlib", SCHED_POLICY_RR, TASK_HW));
	compresses(NULL);
	pid_t child = fork();

	if (!child) {
		CHECK(!wd_comp_env_init(NULL));
		compresses(NULL), compresses(was_polled);
		wd_comp_env_uninit();
		_exit(0);
	}
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	compresses(poll_all);
	wd_comp_uninit2();
}

int main(void)
{
	for (size_t i = 0; i < sizeof(text); i++)
		text[i] = 'a' + i * i % 23;
	wd_comp_uninit(), wd_comp_uninit2(), wd_comp_env_uninit(), wd_comp_ctx_num_uninit();
	with_contexts();
	with_params();
	from_the_environment();
	after_fork();
	return 0;
}
