/* The zlib-style calls, in the loops that zlib's users write. */
#include "reference.h"

#include <uadk/wd_comp.h>
#include <uadk/wd_sched.h>
#include <uadk/wd_zlibwrapper.h>

/* Runs a stream over `src` in random pieces, and returns the last code. */
static int run(int (*step)(z_streamp, int), z_stream *z, struct shape shape, unsigned char *src,
	       unsigned len, unsigned char *dst)
{
	int code;

	z->next_in = src;
	z->next_out = dst;
	do {
		int flush;

		z->avail_in = cut(shape.in, len - z->total_in);
		flush = z->total_in + z->avail_in == len ? Z_FINISH : Z_SYNC_FLUSH;
		do {
			z->avail_out = cut(shape.out, ROOM);
			code = step(z, flush);
		} while (code >= 0 && z->avail_out == 0);
		CHECK(code < 0 || z->avail_in == 0);
	} while (code == Z_OK && z->total_in < len);
	CHECK(z->next_in == src + z->total_in && z->next_out == dst + z->total_out);
	return code;
}

static void round_trips(int format)
{
	z_stream packer = { 0 }, reader = { 0 };
	unsigned len;

	CHECK(wd_deflate_init(&packer, Z_DEFAULT_COMPRESSION, WINDOW_BITS[format]) == Z_OK);
	CHECK(wd_inflate_init(&reader, WINDOW_BITS[format]) == Z_OK);
	for (int i = 0; i < SHAPE_COUNT; i++) {
		struct shape shape = SHAPES[i];

		CHECK(run(wd_deflate, &packer, shape, plain, shape.len, packed) == Z_STREAM_END);
		check_with_zlib(format, packer.total_out, shape.len, 1);
		len = reference_pack(format, shape.len, packed);
		CHECK(run(wd_inflate, &reader, shape, packed, len, unpacked) == Z_STREAM_END);
		CHECK(reader.total_out == shape.len && !memcmp(unpacked, plain, shape.len));
		CHECK(wd_inflate_reset(&reader) == Z_OK);
		CHECK(run(wd_inflate, &reader, shape, packed, len - 1, unpacked) == Z_BUF_ERROR);
		CHECK(wd_deflate_reset(&packer) == Z_OK && wd_inflate_reset(&reader) == Z_OK);
	}
	memset(packed, 0xff, 20);
	CHECK(run(wd_inflate, &reader, SHAPES[4], packed, 20, unpacked) == Z_STREAM_ERROR);
	CHECK(wd_deflate_end(&packer) == Z_OK && wd_inflate_end(&reader) == Z_OK);
}

static void drains_without_input(void)
{
	z_stream z = { .next_in = plain, .avail_in = 500, .next_out = packed, .avail_out = 7 };
	int code;

	CHECK(wd_deflate_init(&z, 6, 15) == Z_OK);
	while ((code = wd_deflate(&z, Z_FINISH)) == Z_OK) {
		z.avail_in = 0;
		z.avail_out = 7;
	}
	CHECK(code == Z_STREAM_END && z.total_in == 500 && z.avail_in == 0 && z.next_in == plain + 500);
	check_with_zlib(WD_ZLIB, z.total_out, 500, 1);
	CHECK(wd_deflate_end(&z) == Z_OK);
}

static void holds_input_until_a_flush(int format)
{
	z_stream z = { .next_in = plain, .next_out = packed, .avail_out = ROOM };

	CHECK(wd_deflate_init(&z, 6, WINDOW_BITS[format]) == Z_OK);
	for (int flush = Z_PARTIAL_FLUSH; flush <= Z_FINISH; flush++) {
		for (int i = 0; i < 5000; i++) {
			z.avail_in = 10;
			CHECK(wd_deflate(&z, Z_NO_FLUSH) == Z_OK && z.avail_in == 0);
		}
		CHECK(wd_deflate(&z, flush) == (flush == Z_FINISH ? Z_STREAM_END : Z_OK));
		check_with_zlib(format, z.total_out, z.total_in, flush == Z_FINISH);
	}
	/* A flush after each call would make the output longer than the input. */
	CHECK(z.total_in == 200000 && z.total_out < z.total_in / 2);
	CHECK(wd_deflate_end(&z) == Z_OK);
}

/* Huawei's zlib puts a session of its own into the stream. */
static void is_a_session(void)
{
	struct sched_params where = { .numa_id = -1, .type = WD_DIR_COMPRESS };
	struct wd_comp_sess_setup setup = { .alg_type = WD_ZLIB, .op_type = WD_DIR_COMPRESS, .sched_param = &where };
	z_stream z = { .next_in = plain, .avail_in = 500, .next_out = packed, .avail_out = ROOM };
	struct wd_comp_req req = { .src = plain, .src_len = 700, .dst = packed, .dst_len = ROOM, .last = 1 };

	z.reserved = wd_comp_alloc_sess(&setup);
	CHECK(wd_deflate_reset(&z) == Z_OK && wd_deflate(&z, Z_FINISH) == Z_STREAM_END);
	check_with_zlib(WD_ZLIB, z.total_out, 500, 1);
	wd_comp_free_sess(z.reserved);
	CHECK(wd_deflate_init(&z, 6, 15) == Z_OK && !wd_do_comp_strm(z.reserved, &req));
	check_with_zlib(WD_ZLIB, req.dst_len, 700, 1);
	CHECK(wd_deflate_end(&z) == Z_OK);
}

static void bad_calls(void)
{
	z_stream z = { .next_out = packed, .avail_out = 99 };

	CHECK(wd_deflate_init(NULL, 6, 15) == Z_STREAM_ERROR);
	CHECK(wd_inflate(NULL, Z_FINISH) == Z_STREAM_ERROR);
	CHECK(wd_deflate(&z, Z_FINISH) == Z_STREAM_ERROR);
	CHECK(wd_deflate_init(&z, 16, 15) == Z_STREAM_ERROR);
	CHECK(wd_inflate_init(&z, 16) == Z_STREAM_ERROR);
	CHECK(wd_deflate_init(&z, 9, -8) == Z_OK);
	CHECK(wd_deflate(&z, Z_FINISH + 1) == Z_STREAM_ERROR);
	CHECK(wd_inflate(&z, Z_FINISH) == Z_STREAM_ERROR);
	z.avail_in = 1;
	CHECK(wd_deflate(&z, Z_FINISH) == Z_STREAM_ERROR);
	CHECK(wd_deflate_end(&z) == Z_OK);
	CHECK(wd_deflate_end(&z) == Z_STREAM_ERROR && wd_deflate_reset(&z) == Z_STREAM_ERROR);
}

int main(void)
{
	make_plain();
	/* With the program's own library, and then with none. */
	CHECK(!wd_comp_init2("zlib", SCHED_POLICY_RR, TASK_HW));
	round_trips(WD_DEFLATE);
	wd_comp_uninit2();
	round_trips(WD_ZLIB);
	round_trips(WD_GZIP);
	drains_without_input();
	for (int format = WD_DEFLATE; format <= WD_GZIP; format++)
		holds_input_until_a_flush(format);
	is_a_session();
	bad_calls();
	/* LeakSanitizer cannot follow the pointers in the pages that a live library keeps. */
	wd_comp_uninit2();
}
