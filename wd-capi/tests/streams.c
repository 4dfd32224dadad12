/* wd_do_comp_strm and wd_do_comp_sync2. One handle serves every stream of a format. */
#include <uadk/wd_comp.h>
#include <uadk/wd_sched.h>

#include "reference.h"

static handle_t session;
static struct wd_comp_req req;

static int call(int (*function)(handle_t, struct wd_comp_req *), int direction, void *src,
		unsigned src_len, void *dst, unsigned dst_len, int last)
{
	req = (struct wd_comp_req){ .op_type = direction, .src = src, .src_len = src_len,
				    .dst = dst, .dst_len = dst_len, .last = last };
	return function(session, &req);
}

static int pack(unsigned from, unsigned len, unsigned to, unsigned room, int last)
{
	return call(wd_do_comp_strm, WD_DIR_COMPRESS, plain + from, len, packed + to, room, last);
}

static int unpack(unsigned from, unsigned len, unsigned to, unsigned room, int last)
{
	return call(wd_do_comp_strm, WD_DIR_DECOMPRESS, packed + from, len, unpacked + to, room, last);
}

static int unpack_all(unsigned len, unsigned room)
{
	return call(wd_do_comp_sync2, WD_DIR_DECOMPRESS, packed, len, unpacked, room, 0);
}

static void compresses(int format, struct shape shape)
{
	unsigned in = 0, out = 0;

	do {
		unsigned end = in + cut(shape.in, shape.len - in);

		/* Like UADK's own loops, this one looks only at what was consumed, if it can. */
		do {
			CHECK(!pack(in, end - in, out, cut(shape.out, ROOM), end == shape.len));
			CHECK(req.dst_len > 0 && (req.status == 0 || req.status == WD_EAGAIN));
			in += req.src_len;
			out += req.dst_len;
		} while (shape.len ? in < end : req.status == WD_EAGAIN);
		CHECK(req.status == 0);
		check_with_zlib(format, out, in, in == shape.len);
	} while (in < shape.len);
}

static void decompresses(int format, struct shape shape)
{
	unsigned len = reference_pack(format, shape.len, packed), in = 0, out = 0;

	/* The first stream must leave the second alone, and the handle must then read that. */
	memcpy(packed + len, packed, len);
	for (unsigned end = len; end <= 2 * len; end += len, out = 0) {
		memset(unpacked, 0, shape.len);
		do {
			CHECK(!unpack(in, cut(shape.in, 2 * len - in), out, cut(shape.out, ROOM), 0));
			CHECK(req.status != WD_IN_EPARA && req.src_len + req.dst_len > 0);
			in += req.src_len;
			out += req.dst_len;
		} while (req.status != WD_STREAM_END);
		CHECK(in == end && out == shape.len && !memcmp(unpacked, plain, out));
	}
}

/* Each half is offered once, and then drained with no input. */
static void drains_without_input(int format)
{
	unsigned in = 0, out = 0, len;

	for (int last = 0; last <= 1; last++) {
		CHECK(!pack(in, 500, out, 7, last) && req.status == WD_EAGAIN);
		for (;;) {
			in += req.src_len;
			out += req.dst_len;
			if (req.status != WD_EAGAIN)
				break;
			CHECK(!pack(in, 0, out, 7, last));
		}
		CHECK(req.status == 0 && in == 500 + 500u * last);
		check_with_zlib(format, out, in, last);
	}

	len = out;
	in = out = 0;
	do {
		/* The last byte is offered only once. */
		unsigned offer = req.status == WD_EAGAIN && in == len - 1 ? 0 : len - in;

		CHECK(!unpack(in, offer, out, 7, 0) && req.src_len + req.dst_len > 0);
		in += req.src_len;
		out += req.dst_len;
	} while (req.status != WD_STREAM_END);
	CHECK(in == len && out == 1000 && !memcmp(unpacked, plain, out));
}

static void whole_buffers(int format)
{
	unsigned len, start;

	CHECK(call(wd_do_comp_sync2, WD_DIR_COMPRESS, plain, MOST, packed, 50, 0) == -WD_EINVAL);
	CHECK(!call(wd_do_comp_sync2, WD_DIR_COMPRESS, plain, MOST, packed, ROOM, 0) && !req.status);
	check_with_zlib(format, req.dst_len, MOST, 1);

	CHECK(!pack(0, 100, 0, ROOM, 0));
	start = req.dst_len;
	CHECK(!call(wd_do_comp_sync2, WD_DIR_COMPRESS, plain + 100, 900, packed + start, MOST, 0));
	check_with_zlib(format, start + req.dst_len, 1000, 1);

	len = reference_pack(format, 5000, packed);
	CHECK(unpack_all(len - 1, ROOM) == -WD_EINVAL && req.status == WD_IN_EPARA);
	CHECK(unpack_all(len, 4999) == -WD_EINVAL);
	CHECK(!unpack_all(len, 5000) && req.dst_len == 5000 && !memcmp(unpacked, plain, 5000));
	memcpy(packed + len, "junk", 4);
	CHECK(unpack_all(len + 4, ROOM) == -WD_EINVAL && req.status == WD_IN_EPARA);
	memcpy(packed + len, packed, len);
	if (format == WD_GZIP)
		CHECK(!unpack_all(2 * len, ROOM) && req.dst_len == 10000 &&
		      !memcmp(unpacked + 5000, plain, 5000));
	else
		CHECK(unpack_all(2 * len, ROOM) == -WD_EINVAL);
}

static void bad_data(int format)
{
	unsigned len = reference_pack(format, 5000, packed);

	CHECK(!unpack(0, len - 1, 0, ROOM, 1) && req.status == WD_IN_EPARA);
	CHECK(!wd_comp_reset_sess(session));
	CHECK(!unpack(0, len, 0, 5000, 1) && req.status == WD_STREAM_END && req.src_len == len);
	if (format == WD_DEFLATE)
		packed[0] = 0xff;
	else
		packed[len - 1] ^= 1;
	CHECK(!unpack(0, len, 0, ROOM, 0) && req.status == WD_IN_EPARA);
	reference_pack(format, 5000, packed);
	CHECK(!unpack(0, len, 0, ROOM, 0) && req.status == WD_IN_EPARA);
	CHECK(!wd_comp_reset_sess(session));
	CHECK(!unpack(0, len, 0, ROOM, 0) && req.status == WD_STREAM_END);
}

static void bad_calls(int (*function)(handle_t, struct wd_comp_req *))
{
	CHECK(function(session, NULL) == -WD_EINVAL);
	CHECK(call(function, WD_DIR_MAX, plain, 9, packed, 99, 1) == -WD_EINVAL);
	CHECK(call(function, WD_DIR_COMPRESS, NULL, 9, packed, 99, 1) == -WD_EINVAL);
	CHECK(call(function, WD_DIR_COMPRESS, plain, 9, NULL, 99, 1) == -WD_EINVAL);
	CHECK(call(function, WD_DIR_COMPRESS, packed, 9, packed, 99, 1) == -WD_EINVAL);
	CHECK(call(function, WD_DIR_COMPRESS, plain, 9, packed, 0, 1) == -WD_EINVAL);
	req.dst_len = 99;
	CHECK(function(0, &req) == -WD_EINVAL);
	req.data_fmt = WD_SGL_BUF;
	CHECK(function(session, &req) == -WD_EINVAL);
}

int main(void)
{
	make_plain();
	CHECK(!wd_comp_init2("zlib", SCHED_POLICY_RR, TASK_HW));
	for (int format = WD_DEFLATE; format <= WD_GZIP; format++) {
		struct wd_comp_sess_setup setup = { .alg_type = format, .comp_lv = WD_COMP_L6,
						    .win_sz = WD_COMP_WS_32K };

		CHECK((session = wd_comp_alloc_sess(&setup)));
		bad_calls(wd_do_comp_strm);
		bad_calls(wd_do_comp_sync2);
		for (int i = 0; i < SHAPE_COUNT; i++) {
			compresses(format, SHAPES[i]);
			decompresses(format, SHAPES[i]);
		}
		drains_without_input(format);
		whole_buffers(format);
		bad_data(format);
		wd_comp_free_sess(session);
		CHECK(pack(0, 9, 0, 99, 1) == -WD_EINVAL);
	}
	wd_comp_uninit2();
}
