/* UADK 2.10's sizes, offsets and values on 64-bit Linux. The compiler does the checking. */
#define WD_NO_NUMA_H
#include <stddef.h>
#include <uadk/wd_bmm.h>
#include <uadk/wd_comp.h>
#include <uadk/wd_sched.h>
#include <uadk/wd_zlibwrapper.h>

#define SIZE(type, bytes) _Static_assert(sizeof(struct type) == bytes, #type);
#define AT(type, field, offset) _Static_assert(offsetof(struct type, field) == offset, #field);
#define IS(name, value) _Static_assert(name == value, #name);

SIZE(wd_mm_ops, 56) AT(wd_mm_ops, alloc, 0) AT(wd_mm_ops, free, 8) AT(wd_mm_ops, iova_map, 16)
AT(wd_mm_ops, iova_unmap, 24) AT(wd_mm_ops, get_bufsize, 32) AT(wd_mm_ops, usr, 40)
AT(wd_mm_ops, sva_mode, 48)

SIZE(wd_dtb, 16) AT(wd_dtb, data, 0) AT(wd_dtb, dsize, 8) AT(wd_dtb, bsize, 12)

SIZE(uacce_dev, 992) AT(uacce_dev, flags, 0) AT(uacce_dev, numa_id, 4) AT(uacce_dev, api, 8)
AT(uacce_dev, algs, 72) AT(uacce_dev, dev_root, 456) AT(uacce_dev, char_dev_path, 712)
AT(uacce_dev, qfrs_offs, 968)

SIZE(uacce_dev_list, 16) AT(uacce_dev_list, dev, 0) AT(uacce_dev_list, next, 8)

SIZE(wd_dev_mask, 16) AT(wd_dev_mask, mask, 0) AT(wd_dev_mask, len, 8) AT(wd_dev_mask, magic, 12)

SIZE(wd_mempool_stats, 56) AT(wd_mempool_stats, page_type, 0) AT(wd_mempool_stats, page_size, 8)
AT(wd_mempool_stats, page_num, 16) AT(wd_mempool_stats, blk_size, 24)
AT(wd_mempool_stats, blk_num, 32) AT(wd_mempool_stats, free_blk_num, 40)
AT(wd_mempool_stats, blk_usage_rate, 48)

SIZE(wd_blockpool_stats, 40) AT(wd_blockpool_stats, block_size, 0)
AT(wd_blockpool_stats, block_num, 8) AT(wd_blockpool_stats, free_block_num, 16)
AT(wd_blockpool_stats, block_usage_rate, 24) AT(wd_blockpool_stats, mem_waste_rate, 32)

SIZE(wd_capability, 280) AT(wd_capability, alg_name, 0) AT(wd_capability, drv_name, 128)
AT(wd_capability, available, 256) AT(wd_capability, priority, 260) AT(wd_capability, calc_type, 264)
AT(wd_capability, next, 272)

SIZE(wd_alg_driver, 96) AT(wd_alg_driver, drv_name, 0) AT(wd_alg_driver, alg_name, 8)
AT(wd_alg_driver, priority, 16) AT(wd_alg_driver, calc_type, 20) AT(wd_alg_driver, queue_num, 24)
AT(wd_alg_driver, op_type_num, 28) AT(wd_alg_driver, priv, 32) AT(wd_alg_driver, fallback, 40)
AT(wd_alg_driver, init, 48) AT(wd_alg_driver, exit, 56) AT(wd_alg_driver, send, 64)
AT(wd_alg_driver, recv, 72) AT(wd_alg_driver, get_usage, 80) AT(wd_alg_driver, get_extend_ops, 88)

SIZE(hisi_dev_usage, 24) AT(hisi_dev_usage, drv, 0) AT(hisi_dev_usage, dev_name, 8)
AT(hisi_dev_usage, alg_op_type, 16)

SIZE(wd_alg_list, 416) AT(wd_alg_list, alg_name, 0) AT(wd_alg_list, drv_name, 128)
AT(wd_alg_list, available, 256) AT(wd_alg_list, priority, 260) AT(wd_alg_list, calc_type, 264)
AT(wd_alg_list, refcnt, 268) AT(wd_alg_list, drv, 272) AT(wd_alg_list, next, 280)
AT(wd_alg_list, alg_type, 288)

SIZE(wd_ctx, 16) AT(wd_ctx, ctx, 0) AT(wd_ctx, op_type, 8) AT(wd_ctx, ctx_mode, 9)

SIZE(wd_cap_config, 8) AT(wd_cap_config, ctx_msg_num, 0) AT(wd_cap_config, resv, 4)

SIZE(wd_ctx_config, 32) AT(wd_ctx_config, ctx_num, 0) AT(wd_ctx_config, ctxs, 8)
AT(wd_ctx_config, priv, 16) AT(wd_ctx_config, cap, 24)

SIZE(wd_ctx_nums, 8) AT(wd_ctx_nums, sync_ctx_num, 0) AT(wd_ctx_nums, async_ctx_num, 4)

SIZE(wd_ctx_params, 32) AT(wd_ctx_params, op_type_num, 0) AT(wd_ctx_params, ctx_set_num, 8)
AT(wd_ctx_params, bmp, 16) AT(wd_ctx_params, cap, 24)

SIZE(wd_sched, 48) AT(wd_sched, name, 0) AT(wd_sched, sched_policy, 8) AT(wd_sched, sched_init, 16)
AT(wd_sched, pick_next_ctx, 24) AT(wd_sched, poll_policy, 32) AT(wd_sched, h_sched_ctx, 40)

SIZE(sched_params, 20) AT(sched_params, numa_id, 0) AT(sched_params, type, 4)
AT(sched_params, mode, 5) AT(sched_params, begin, 8) AT(sched_params, end, 12)
AT(sched_params, dev_id, 16)

SIZE(wd_comp_req, 72) AT(wd_comp_req, src, 0) AT(wd_comp_req, list_src, 0)
AT(wd_comp_req, src_len, 8) AT(wd_comp_req, dst, 16) AT(wd_comp_req, list_dst, 16)
AT(wd_comp_req, dst_len, 24) AT(wd_comp_req, cb, 32) AT(wd_comp_req, cb_param, 40)
AT(wd_comp_req, op_type, 48) AT(wd_comp_req, data_fmt, 52) AT(wd_comp_req, last, 56)
AT(wd_comp_req, status, 60) AT(wd_comp_req, priv, 64)

SIZE(wd_lz77_zstd_data, 48) AT(wd_lz77_zstd_data, literals_start, 0)
AT(wd_lz77_zstd_data, sequences_start, 8) AT(wd_lz77_zstd_data, lit_num, 16)
AT(wd_lz77_zstd_data, seq_num, 20) AT(wd_lz77_zstd_data, lit_length_overflow_cnt, 24)
AT(wd_lz77_zstd_data, lit_length_overflow_pos, 28) AT(wd_lz77_zstd_data, freq, 32)
AT(wd_lz77_zstd_data, blk_type, 40)

SIZE(wd_comp_sess_setup, 88) AT(wd_comp_sess_setup, alg_type, 0) AT(wd_comp_sess_setup, comp_lv, 4)
AT(wd_comp_sess_setup, win_sz, 8) AT(wd_comp_sess_setup, op_type, 12)
AT(wd_comp_sess_setup, sched_param, 16) AT(wd_comp_sess_setup, mm_ops, 24)
AT(wd_comp_sess_setup, mm_type, 80)

SIZE(z_stream_s, 112) AT(z_stream_s, next_in, 0) AT(z_stream_s, avail_in, 8)
AT(z_stream_s, total_in, 16) AT(z_stream_s, next_out, 24) AT(z_stream_s, avail_out, 32)
AT(z_stream_s, total_out, 40) AT(z_stream_s, msg, 48) AT(z_stream_s, state, 56)
AT(z_stream_s, zalloc, 64) AT(z_stream_s, zfree, 72) AT(z_stream_s, opaque, 80)
AT(z_stream_s, data_type, 88) AT(z_stream_s, adler, 96) AT(z_stream_s, reserved, 104)

SIZE(wd_mempool_setup, 72) AT(wd_mempool_setup, block_size, 0) AT(wd_mempool_setup, block_num, 4)
AT(wd_mempool_setup, align_size, 8) AT(wd_mempool_setup, ops, 16)

SIZE(wd_datalist, 24) AT(wd_datalist, data, 0) AT(wd_datalist, len, 8) AT(wd_datalist, next, 16)

IS(WD_FLAT_BUF, 0) IS(WD_SGL_BUF, 1) IS(WD_CIPHER, 0) IS(WD_DIGEST, 1) IS(WD_AEAD, 2)
IS(WD_HUGE_PAGE, 0) IS(WD_NORMAL_PAGE, 1) IS(UACCE_DEV_SVA, 1) IS(UACCE_QFRT_MMIO, 0)
IS(UACCE_QFRT_DUS, 1) IS(UACCE_QFRT_SS, 2) IS(UACCE_QFRT_MAX, 3) IS(UADK_ALG_SOFT, 0)
IS(UADK_ALG_CE_INSTR, 1) IS(UADK_ALG_SVE_INSTR, 2) IS(UADK_ALG_HW, 3) IS(TASK_MIX, 0) IS(TASK_HW, 1)
IS(TASK_INSTR, 2) IS(TASK_MAX_TYPE, 3) IS(CTX_MODE_SYNC, 0) IS(CTX_MODE_ASYNC, 1)
IS(CTX_MODE_MAX, 2) IS(WD_TYPE_V1, 0) IS(WD_TYPE_V2, 1) IS(UADK_MEM_AUTO, 0) IS(UADK_MEM_USER, 1)
IS(UADK_MEM_PROXY, 2) IS(UADK_MEM_MAX, 3) IS(SCHED_POLICY_RR, 0) IS(SCHED_POLICY_NONE, 1)
IS(SCHED_POLICY_SINGLE, 2) IS(SCHED_POLICY_DEV, 3) IS(SCHED_POLICY_BUTT, 4) IS(WD_DEFLATE, 0)
IS(WD_ZLIB, 1) IS(WD_GZIP, 2) IS(WD_LZ77_ZSTD, 3) IS(WD_LZ4, 4) IS(WD_LZ77_ONLY, 5)
IS(WD_COMP_ALG_MAX, 6) IS(WD_DIR_COMPRESS, 0) IS(WD_DIR_DECOMPRESS, 1) IS(WD_DIR_MAX, 2)
IS(WD_COMP_L1, 1) IS(WD_COMP_L2, 2) IS(WD_COMP_L3, 3) IS(WD_COMP_L4, 4) IS(WD_COMP_L5, 5)
IS(WD_COMP_L6, 6) IS(WD_COMP_L7, 7) IS(WD_COMP_L8, 8) IS(WD_COMP_L9, 9) IS(WD_COMP_L10, 10)
IS(WD_COMP_L11, 11) IS(WD_COMP_L12, 12) IS(WD_COMP_L13, 13) IS(WD_COMP_L14, 14) IS(WD_COMP_L15, 15)
IS(WD_COMP_WS_4K, 0) IS(WD_COMP_WS_8K, 1) IS(WD_COMP_WS_16K, 2) IS(WD_COMP_WS_24K, 3)
IS(WD_COMP_WS_32K, 4)

IS(PATH_STR_SIZE, 256) IS(MAX_ATTR_STR_SIZE, 384) IS(WD_NAME_SIZE, 64) IS(MAX_DEV_NAME_LEN, 256)
IS(LINUX_CRTDIR_SIZE, 1) IS(LINUX_PRTDIR_SIZE, 2) IS(WD_CTX_CNT_NUM, 1024) IS(WD_IPC_KEY, 5242897)
IS(CRYPTO_MAX_ALG_NAME, 128) IS(NUMA_NO_NODE, -1) IS(WD_SUCCESS, 0) IS(WD_STREAM_END, 1)
IS(WD_STREAM_START, 2) IS(WD_SOFT_COMPUTING, 3) IS(WD_EIO, 5) IS(WD_EAGAIN, 11) IS(WD_ENOMEM, 12)
IS(WD_EACCES, 13) IS(WD_EBUSY, 16) IS(WD_EEXIST, 17) IS(WD_ENODEV, 19) IS(WD_EINVAL, 22)
IS(WD_ETIMEDOUT, 110) IS(WD_ADDR_ERR, 61) IS(WD_HW_EACCESS, 62) IS(WD_SGL_ERR, 63)
IS(WD_VERIFY_ERR, 64) IS(WD_OUT_EPARA, 66) IS(WD_IN_EPARA, 67) IS(WD_ENOPROC, 68)
IS(UACCE_CMD_START, 22272) IS(UACCE_CMD_PUT_Q, 22273) IS(UACCE_CMD_GET_SS_DMA, 2148030211)
IS(UACCE_GRAN_SIZE, 65536) IS(UACCE_GRAN_SHIFT, 16) IS(UACCE_GRAN_NUM_MASK, 4095)
IS(ALG_NAME_SIZE, 128) IS(DEV_NAME_LEN, 128) IS(BYTE_BITS, 8) IS(BYTE_BITS_SHIFT, 3)
IS(MAX_STR_LEN, 256) IS(CTX_TYPE_INVALID, 9999) IS(POLL_TIME, 1000) IS(MAX_CIPHER_KEY_SIZE, 64)
IS(AES_KEYSIZE_128, 16) IS(AES_KEYSIZE_192, 24) IS(AES_KEYSIZE_256, 32) IS(SM4_KEY_SIZE, 16)
IS(DES_KEY_SIZE, 8) IS(DES3_2KEY_SIZE, 16) IS(DES3_3KEY_SIZE, 24) IS(MAX_HMAC_KEY_SIZE, 128)
IS(INVALID_POS, 4294967295) IS(Z_NO_FLUSH, 0) IS(Z_PARTIAL_FLUSH, 1) IS(Z_SYNC_FLUSH, 2)
IS(Z_FULL_FLUSH, 3) IS(Z_FINISH, 4) IS(Z_OK, 0) IS(Z_STREAM_END, 1) IS(Z_NEED_DICT, 2)
IS(Z_ERRNO, -1) IS(Z_STREAM_ERROR, -2) IS(Z_DATA_ERROR, -3) IS(Z_MEM_ERROR, -4) IS(Z_BUF_ERROR, -5)
IS(Z_VERSION_ERROR, -6) IS(Z_DEFAULT_COMPRESSION, -1) IS(MAX_WBITS, 15) IS(DEF_MEM_LEVEL, 0)
IS(Z_DEFAULT_STRATEGY, 0) IS(DEVICE_REGION_MAX, 16) IS(DECIMAL_NUMBER, 10) IS(MAX_FD_NUM, 65535)

int main(void) { return 0; }
