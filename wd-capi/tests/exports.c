/* UADK 2.10's symbols, but for the v1 API's, are in the same library here at the same version. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "check.h"

static const char *const core[] = {
    "memcmp_consttime", "wd_add_dev_to_list", "wd_alg_driver_exit", "wd_alg_driver_init",
    "wd_alg_driver_recv", "wd_alg_driver_register", "wd_alg_driver_send",
    "wd_alg_driver_unregister", "wd_alg_get_dev_usage", "wd_block_alloc", "wd_block_free",
    "wd_blockpool_create", "wd_blockpool_destroy", "wd_blockpool_stats", "wd_clone_dev",
    "wd_create_device_nodemask", "wd_ctx_get_api", "wd_ctx_get_dev_name", "wd_ctx_get_priv",
    "wd_ctx_get_region_size", "wd_ctx_mmap_qfr", "wd_ctx_set_io_cmd", "wd_ctx_set_priv",
    "wd_ctx_start", "wd_ctx_unmap_qfr", "wd_ctx_wait", "wd_disable_drv", "wd_drv_alg_support",
    "wd_enable_drv", "wd_find_ctx", "wd_find_dev_by_numa", "wd_free_device_nodemask",
    "wd_free_list_accels", "wd_get_accel_dev", "wd_get_accel_list", "wd_get_accel_name",
    "wd_get_alg_head", "wd_get_alg_type", "wd_get_avail_ctx", "wd_get_bufsize", "wd_get_dev_id",
    "wd_get_dev_usage", "wd_get_fail_num", "wd_get_free_num", "wd_get_numa_id", "wd_get_version",
    "wd_insert_ctx_list", "wd_is_isolate", "wd_is_sva", "wd_mem_alloc", "wd_mem_free", "wd_mem_map",
    "wd_mem_unmap", "wd_mempool_alloc", "wd_mempool_create", "wd_mempool_destroy",
    "wd_mempool_free", "wd_mempool_stats", "wd_need_debug", "wd_need_info", "wd_release_ctx",
    "wd_release_ctx_force", "wd_release_drv", "wd_remove_ctx_list", "wd_request_ctx",
    "wd_request_drv", NULL,
};

static const char *const compression[] = {
    "wd_comp_alloc_sess", "wd_comp_ctx_num_init", "wd_comp_ctx_num_uninit", "wd_comp_env_init",
    "wd_comp_env_uninit", "wd_comp_free_sess", "wd_comp_get_env_param", "wd_comp_get_msg",
    "wd_comp_init2_", "wd_comp_init", "wd_comp_poll", "wd_comp_poll_ctx", "wd_comp_reset_sess",
    "wd_comp_uninit2", "wd_comp_uninit", "wd_deflate", "wd_deflate_end", "wd_deflate_init",
    "wd_deflate_reset", "wd_do_comp_async", "wd_do_comp_strm", "wd_do_comp_sync2",
    "wd_do_comp_sync", "wd_inflate", "wd_inflate_end", "wd_inflate_init", "wd_inflate_reset",
    "wd_sched_rr_alloc", "wd_sched_rr_instance", "wd_sched_rr_release", NULL,
};

static int count_missing(const char *file, const char *version, const char *const *names) {
    void *library = dlopen(file, RTLD_NOW);
    int missing = 0;
    CHECK(library || !fprintf(stderr, "%s\n", dlerror()));
    for (; *names; names++)
        if (!dlvsym(library, *names, version)) {
            fprintf(stderr, "%s lacks %s@%s\n", file, *names, version);
            missing++;
        }
    return missing;
}

int main(void) {
    CHECK(count_missing("libwd.so.2", "UADK_2.0", core) == 0);
    CHECK(count_missing("libwd_comp.so.2", "UADK_COMP_2.0", compression) == 0);
    return 0;
}
