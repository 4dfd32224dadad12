/* libwd: devices, their queues (contexts), and pools of memory. */
#ifndef __WD_H
#define __WD_H

#include <errno.h>
#include <fcntl.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <syslog.h>
#include <unistd.h>

/* Programs count on getting libnuma's declarations from here, but wd needs none of them. */
#if defined(__has_include) && !defined(WD_NO_NUMA_H)
#if __has_include(<numa.h>)
#include <numa.h>
#endif
#endif

#include "uacce.h"

#ifdef __cplusplus
extern "C" {
#endif

#define handle_t uintptr_t

#define WD_NAME_SIZE 64
#define CRYPTO_MAX_ALG_NAME 128
#define MAX_DEV_NAME_LEN 256
#define PATH_STR_SIZE 256
#define MAX_ATTR_STR_SIZE 384
#define LINUX_CRTDIR_SIZE 1
#define LINUX_PRTDIR_SIZE 2
#define WD_CTX_CNT_NUM 1024
#define WD_IPC_KEY 0x500011
#ifndef NUMA_NO_NODE
#define NUMA_NO_NODE (-1)
#endif

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define ARRAY_SIZE(x) (sizeof(x) / sizeof((x)[0]))

/* Outcomes. A call returns an error negated; a request's status holds it as it is. */
#define WD_SUCCESS 0
#define WD_STREAM_END 1
#define WD_STREAM_START 2
#define WD_SOFT_COMPUTING 3
#define WD_EACCES EACCES
#define WD_EAGAIN EAGAIN
#define WD_EBUSY EBUSY
#define WD_EEXIST EEXIST
#define WD_EINVAL EINVAL
#define WD_EIO EIO
#define WD_ENODEV ENODEV
#define WD_ENOMEM ENOMEM
#define WD_ETIMEDOUT ETIMEDOUT
#define WD_ADDR_ERR 61
#define WD_HW_EACCESS 62
#define WD_SGL_ERR 63
#define WD_VERIFY_ERR 64
#define WD_OUT_EPARA 66
#define WD_IN_EPARA 67
#define WD_ENOPROC 68

/* Some calls return a negated error in place of a pointer or a handle. */
#define WD_IS_ERR(h) ((uintptr_t)(h) > (uintptr_t)-1000)
#define WD_HANDLE_ERR(h) ((long long)(h))
static inline void *WD_ERR_PTR(uintptr_t code) { return (void *)code; }
static inline long WD_PTR_ERR(const void *pointer) { return (long)(intptr_t)pointer; }

/* For the program's own messages: to syslog, or with WD_NO_LOG to standard error. */
typedef void (*wd_log)(const char *format, ...);
#ifdef WD_NO_LOG
#define OPEN_LOG(s)
#define WD_LOG_AS(tag, level, ...) fprintf(stderr, __VA_ARGS__)
#else
#define WD_LOG_AS(tag, level, ...) \
	(openlog(tag, LOG_PID | LOG_CONS, LOG_LOCAL5), syslog(level, __VA_ARGS__))
#endif
#define WD_DEBUG(...) WD_LOG_AS("uadk-debug", LOG_DEBUG, __VA_ARGS__)
#define WD_INFO(...) WD_LOG_AS("uadk-info", LOG_INFO, __VA_ARGS__)
#define WD_ERR(...) WD_LOG_AS("uadk-err", LOG_ERR, __VA_ARGS__)
#define WD_DEV_ERR(ctx, text, ...) WD_ERR("%s: " text "\n", wd_ctx_get_dev_name(ctx), ##__VA_ARGS__)
#define WD_CONSOLE printf
bool wd_need_debug(void);
bool wd_need_info(void);
void wd_get_version(void);

/* Barriers and single accesses, for mapped regions. */
#ifdef __aarch64__
#define dsb(kind) __asm__ __volatile__("dsb " #kind ::: "memory")
#define mb() dsb(sy)
#define rmb() dsb(ld)
#define wmb() dsb(st)
#else
#define mb() __sync_synchronize()
#define rmb() mb()
#define wmb() mb()
#endif
static inline uint32_t wd_ioread32(void *at) { return *(volatile uint32_t *)at; }
static inline uint64_t wd_ioread64(void *at) { return *(volatile uint64_t *)at; }
static inline void wd_iowrite32(void *at, uint32_t word) { *(volatile uint32_t *)at = word; }
static inline void wd_iowrite64(void *at, uint64_t word) { *(volatile uint64_t *)at = word; }

enum wd_alg_type { WD_CIPHER, WD_DIGEST, WD_AEAD };

/* One run of bytes, or a chain of struct wd_datalist. */
enum wd_buff_type { WD_FLAT_BUF, WD_SGL_BUF };

struct wd_dtb {
	char *data;
	__u32 dsize; /* bytes in use */
	__u32 bsize; /* capacity */
};

/* A program's own allocator. Each function gets `usr` first. */
typedef void *(*wd_alloc)(void *usr, size_t size);
typedef void (*wd_free)(void *usr, void *address);
typedef void *(*wd_map)(void *usr, void *address, size_t size);
typedef void (*wd_unmap)(void *usr, void *address, void *device_address, size_t size);
typedef __u32 (*wd_bufsize)(void *usr);
struct wd_mm_ops {
	wd_alloc alloc;
	wd_free free;
	wd_map iova_map;
	wd_unmap iova_unmap;
	wd_bufsize get_bufsize;
	void *usr;
	bool sva_mode;
};

/* Devices */

struct uacce_dev {
	int flags;
	int numa_id;
	char api[WD_NAME_SIZE];
	char algs[MAX_ATTR_STR_SIZE];            /* one name to a line */
	char dev_root[PATH_STR_SIZE];            /* in sysfs */
	char char_dev_path[MAX_DEV_NAME_LEN];    /* in /dev */
	unsigned long qfrs_offs[UACCE_QFRT_MAX]; /* each region's size */
};

struct uacce_dev_list {
	struct uacce_dev *dev;
	struct uacce_dev_list *next;
};

typedef struct wd_dev_mask {
	unsigned char *mask;
	int len;
	unsigned int magic;
} wd_dev_mask_t;

struct wd_capability {
	char alg_name[CRYPTO_MAX_ALG_NAME];
	char drv_name[CRYPTO_MAX_ALG_NAME];
	bool available;
	int priority;
	int calc_type;
	struct wd_capability *next;
};

struct bitmask; /* libnuma's */

/* The devices that offer an algorithm, or NULL. */
struct uacce_dev_list *wd_get_accel_list(const char *algorithm);
void wd_free_list_accels(struct uacce_dev_list *list);
void wd_add_dev_to_list(struct uacce_dev_list *list, struct uacce_dev_list *entry);
/* The result belongs to the list. Test it with WD_IS_ERR. */
struct uacce_dev *wd_find_dev_by_numa(struct uacce_dev_list *list, int node);
/* The results of these two are yours to free(). */
struct uacce_dev *wd_get_accel_dev(const char *algorithm);
struct uacce_dev *wd_clone_dev(struct uacce_dev *device);
/* The nodes that the devices are on. Test it with WD_IS_ERR. */
struct bitmask *wd_create_device_nodemask(struct uacce_dev_list *list);
void wd_free_device_nodemask(struct bitmask *nodes);
char *wd_get_accel_name(char *path, int without_number);
int wd_get_avail_ctx(struct uacce_dev *device);
int wd_is_isolate(struct uacce_dev *device);
int wd_get_dev_usage(struct uacce_dev *device, const char *algorithm, __u8 op_type);
/* Declared, but exported neither by UADK nor by wd. */
struct wd_capability *wd_get_alg_cap(void);
void wd_release_alg_cap(struct wd_capability *list);

/* Contexts */

/* 0 on failure. */
handle_t wd_request_ctx(struct uacce_dev *device);
void wd_release_ctx(handle_t ctx);
int wd_ctx_start(handle_t ctx);
/* Stops the queue. The handle still needs wd_release_ctx. */
int wd_release_ctx_force(handle_t ctx);
int wd_ctx_wait(handle_t ctx, __u16 milliseconds);
int wd_ctx_set_io_cmd(handle_t ctx, unsigned long command, void *argument);
int wd_ctx_set_priv(handle_t ctx, void *priv);
void *wd_ctx_get_priv(handle_t ctx);
char *wd_ctx_get_api(handle_t ctx);
char *wd_ctx_get_dev_name(handle_t ctx);
int wd_get_numa_id(handle_t ctx);
int wd_is_sva(handle_t ctx);
void *wd_ctx_mmap_qfr(handle_t ctx, enum uacce_qfrt region);
void wd_ctx_unmap_qfr(handle_t ctx, enum uacce_qfrt region);
unsigned long wd_ctx_get_region_size(handle_t ctx, enum uacce_qfrt region);

/* Pools. A block pool cuts blocks of one size from a memory pool. Rates are percentages. */

enum wd_page_type { WD_HUGE_PAGE, WD_NORMAL_PAGE };

struct wd_mempool_stats {
	enum wd_page_type page_type;
	unsigned long page_size, page_num;
	unsigned long blk_size, blk_num, free_blk_num, blk_usage_rate;
};

struct wd_blockpool_stats {
	unsigned long block_size, block_num, free_block_num, block_usage_rate, mem_waste_rate;
};

/* Test the results of these two with WD_IS_ERR. */
handle_t wd_mempool_create(size_t size, int node);
handle_t wd_blockpool_create(handle_t memory_pool, size_t block_size, size_t blocks);
void wd_mempool_destroy(handle_t memory_pool);
void wd_blockpool_destroy(handle_t block_pool);
void wd_mempool_stats(handle_t memory_pool, struct wd_mempool_stats *stats);
void wd_blockpool_stats(handle_t block_pool, struct wd_blockpool_stats *stats);
/* NULL when none is left. */
void *wd_block_alloc(handle_t block_pool);
void wd_block_free(handle_t block_pool, void *block);

#ifdef __cplusplus
}
#endif
#endif
