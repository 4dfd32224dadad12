/* All of libwd_comp. Handles pass between the two libraries, so the code and state are in libwd. */
#include <uadk/wd_comp.h>
#include <uadk/wd_sched.h>
#include <uadk/wd_zlibwrapper.h>

#define TARGET(name) extern __typeof__(name) wd_private_##name;
#define FORWARD(type, name, parameters, ...) \
	TARGET(name) type name parameters { return wd_private_##name(__VA_ARGS__); }
#define FORWARD_VOID(name, parameters, ...) \
	TARGET(name) void name parameters { wd_private_##name(__VA_ARGS__); }

FORWARD(int, wd_comp_init, (struct wd_ctx_config *a, struct wd_sched *b), a, b)
FORWARD(int, wd_comp_init2_, (char *a, __u32 b, int c, struct wd_ctx_params *d), a, b, c, d)
FORWARD(int, wd_comp_env_init, (struct wd_sched *a), a)
FORWARD(int, wd_comp_ctx_num_init, (__u32 a, __u32 b, __u32 c, __u8 d), a, b, c, d)
FORWARD(int, wd_comp_get_env_param, (__u32 a, __u32 b, __u32 c, __u32 *d, __u8 *e), a, b, c, d, e)
FORWARD_VOID(wd_comp_uninit, (void), )
FORWARD_VOID(wd_comp_uninit2, (void), )
FORWARD_VOID(wd_comp_env_uninit, (void), )
FORWARD_VOID(wd_comp_ctx_num_uninit, (void), )

FORWARD(handle_t, wd_comp_alloc_sess, (struct wd_comp_sess_setup *a), a)
FORWARD(int, wd_comp_reset_sess, (handle_t a), a)
FORWARD_VOID(wd_comp_free_sess, (handle_t a), a)
FORWARD(int, wd_do_comp_sync, (handle_t a, struct wd_comp_req *b), a, b)
FORWARD(int, wd_do_comp_sync2, (handle_t a, struct wd_comp_req *b), a, b)
FORWARD(int, wd_do_comp_strm, (handle_t a, struct wd_comp_req *b), a, b)
FORWARD(int, wd_do_comp_async, (handle_t a, struct wd_comp_req *b), a, b)
FORWARD(int, wd_comp_poll, (__u32 a, __u32 *b), a, b)
FORWARD(int, wd_comp_poll_ctx, (__u32 a, __u32 b, __u32 *c), a, b, c)

/* For UADK's own drivers, so no installed header declares it. */
void *wd_comp_get_msg(__u32 index, __u32 tag);
FORWARD(void *, wd_comp_get_msg, (__u32 a, __u32 b), a, b)

FORWARD(struct wd_sched *, wd_sched_rr_alloc, (__u8 a, __u8 b, __u16 c, user_poll_func d), a, b, c, d)
FORWARD(int, wd_sched_rr_instance, (const struct wd_sched *a, struct sched_params *b), a, b)
FORWARD_VOID(wd_sched_rr_release, (struct wd_sched *a), a)

FORWARD(int, wd_deflate_init, (z_streamp a, int b, int c), a, b, c)
FORWARD(int, wd_deflate, (z_streamp a, int b), a, b)
FORWARD(int, wd_deflate_reset, (z_streamp a), a)
FORWARD(int, wd_deflate_end, (z_streamp a), a)
FORWARD(int, wd_inflate_init, (z_streamp a, int b), a, b)
FORWARD(int, wd_inflate, (z_streamp a, int b), a, b)
FORWARD(int, wd_inflate_reset, (z_streamp a), a)
FORWARD(int, wd_inflate_end, (z_streamp a), a)
