/* A child starts the library again, whether the parent's threads were asleep or at work at the fork. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <uadk/wd_comp.h>
#include <unistd.h>

#include "check.h"

#define FORKS 40
#define WATCHDOG_SECONDS 20

static atomic_bool should_stop;

static void *on_done(struct wd_comp_req *req, void *is_done)
{
	CHECK(!req->status && req->dst_len);
	*(atomic_bool *)is_done = 1;
	return NULL;
}

static handle_t new_session(void)
{
	handle_t session = wd_comp_alloc_sess(&(struct wd_comp_sess_setup){ .alg_type = WD_ZLIB });

	CHECK(session);
	return session;
}

static void compress_once(handle_t session)
{
	unsigned char text[4096] = { 0 }, packed[8192];
	atomic_bool is_done = 0;
	struct wd_comp_req req = { .src = text, .src_len = sizeof(text), .dst = packed,
				   .dst_len = sizeof(packed), .cb = on_done, .cb_param = &is_done };

	CHECK(!wd_do_comp_async(session, &req));
	while (!is_done)
		sched_yield();
}

static void *keep_compressing(void *session)
{
	while (!should_stop)
		compress_once((handle_t)session);
	return NULL;
}

static void fork_children(void)
{
	for (int i = 0, status; i < FORKS; i++) {
		pid_t child = fork();

		if (!child) {
			alarm(WATCHDOG_SECONDS);
			/* More threads than the parent had, so that all its stacks are used again. */
			setenv("WD_COMP_ASYNC_POLL_NUM", "12@0", 1);
			CHECK(!wd_comp_env_init(NULL));
			compress_once(new_session());
			usleep(2000);
			wd_comp_env_uninit();
			_exit(0);
		}
		CHECK(waitpid(child, &status, 0) == child && status == 0);
	}
}

int main(void)
{
	pthread_t busy;

	setenv("WD_COMP_ASYNC_POLL_EN", "1", 1);
	setenv("WD_COMP_ASYNC_POLL_NUM", "4@0", 1);
	CHECK(!wd_comp_env_init(NULL));
	handle_t session = new_session();

	compress_once(session);
	fork_children();
	CHECK(!pthread_create(&busy, NULL, keep_compressing, (void *)session));
	fork_children();
	should_stop = 1;
	CHECK(!pthread_join(busy, NULL));
	wd_comp_free_sess(session);
	wd_comp_env_uninit();
	return 0;
}
