/* Calls in zlib's style, in libwd_comp. They need no init call. Its names clash with zlib.h. */
#ifndef UADK_ZLIBWRAPPER_H
#define UADK_ZLIBWRAPPER_H

#include <linux/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define Z_NO_FLUSH 0
#define Z_PARTIAL_FLUSH 1
#define Z_SYNC_FLUSH 2
#define Z_FULL_FLUSH 3
#define Z_FINISH 4

#define Z_OK 0
#define Z_STREAM_END 1
#define Z_NEED_DICT 2
#define Z_ERRNO (-1)
#define Z_STREAM_ERROR (-2)
#define Z_DATA_ERROR (-3)
#define Z_MEM_ERROR (-4)
#define Z_BUF_ERROR (-5)
#define Z_VERSION_ERROR (-6)

#define Z_DEFAULT_COMPRESSION (-1)
#define Z_DEFAULT_STRATEGY 0
#define DEF_MEM_LEVEL 0
#define MAX_WBITS 15

struct internal_state;
typedef void (*alloc_func)(void *opaque, __u32 count, __u32 size);
typedef void (*free_func)(void *opaque, void *block);

typedef struct z_stream_s {
	const __u8 *next_in;
	__u32 avail_in;
	__u64 total_in;
	__u8 *next_out;
	__u32 avail_out;
	__u64 total_out;
	const char *msg;
	struct internal_state *state;
	alloc_func zalloc;
	free_func zfree;
	void *opaque;
	int data_type;
	__u64 adler;
	__u64 reserved; /* the stream's session */
} z_stream, *z_streamp;

/* window_bits also picks the format: negative for raw DEFLATE, plus 16 for gzip. */
int wd_deflate_init(z_streamp stream, int level, int window_bits);
int wd_deflate(z_streamp stream, int flush);
int wd_deflate_reset(z_streamp stream);
int wd_deflate_end(z_streamp stream);

int wd_inflate_init(z_streamp stream, int window_bits);
int wd_inflate(z_streamp stream, int flush);
int wd_inflate_reset(z_streamp stream);
int wd_inflate_end(z_streamp stream);

#ifdef __cplusplus
}
#endif
#endif
