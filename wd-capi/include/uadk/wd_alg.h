/* UADK's register of drivers. wd has its own drivers, and refuses these. */
#ifndef __WD_ALG_H
#define __WD_ALG_H

#include <errno.h>
#include <fcntl.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

#define handle_t uintptr_t
#define ALG_NAME_SIZE 128
#define DEV_NAME_LEN 128

/* Keys and bits for getauxval(). */
#ifndef AT_HWCAP
#define AT_HWCAP 16
#endif
#ifndef AT_HWCAP2
#define AT_HWCAP2 26
#endif
#ifdef __aarch64__
#define HWCAP AT_HWCAP
#define HWCAP_CE HWCAP
#define HWCAP2 26
#define HWCAP_NEON (1 << 1)
#define HWCAP_CE_AES (1 << 3)
#define HWCAP_CE_PMULL (1 << 4)
#define HWCAP_CE_SHA1 (1 << 5)
#define HWCAP_CE_SHA256 (1 << 6)
#define HWCAP_CPUID (1 << 11)
#define HWCAP_SHA3 (1 << 17)
#define HWCAP_CE_SM3 (1 << 18)
#define HWCAP_CE_SM4 (1 << 19)
#define HWCAP_CE_SHA512 (1 << 21)
#define HWCAP_SVE (1 << 22)
#define HWCAP2_SVE2 (1 << 1)
#define HWCAP2_RNG (1 << 16)
#endif

enum alg_dev_type { UADK_ALG_SOFT, UADK_ALG_CE_INSTR, UADK_ALG_SVE_INSTR, UADK_ALG_HW };

struct wd_alg_driver {
	const char *drv_name, *alg_name;
	int priority, calc_type, queue_num, op_type_num;
	void *priv;
	handle_t fallback;
	int (*init)(struct wd_alg_driver *driver, void *config);
	void (*exit)(struct wd_alg_driver *driver);
	int (*send)(struct wd_alg_driver *driver, handle_t ctx, void *message);
	int (*recv)(struct wd_alg_driver *driver, handle_t ctx, void *message);
	int (*get_usage)(void *query);
	int (*get_extend_ops)(void *ops);
};

struct wd_alg_list {
	char alg_name[ALG_NAME_SIZE];
	char drv_name[DEV_NAME_LEN];
	bool available;
	int priority, calc_type, refcnt;
	struct wd_alg_driver *drv;
	struct wd_alg_list *next;
	char alg_type[ALG_NAME_SIZE];
};

struct hisi_dev_usage {
	struct wd_alg_driver *drv;
	const char *dev_name;
	__u8 alg_op_type;
};

struct wd_alg_list *wd_get_alg_head(void);
/* Writes the algorithm's family into `family`, which holds ALG_NAME_SIZE bytes. */
int wd_get_alg_type(const char *algorithm, char *family);
int wd_alg_get_dev_usage(const char *device, const char *family, __u8 op_type);

int wd_alg_driver_register(struct wd_alg_driver *driver);
void wd_alg_driver_unregister(struct wd_alg_driver *driver);
struct wd_alg_driver *wd_request_drv(const char *algorithm, bool without_hardware);
void wd_release_drv(struct wd_alg_driver *driver);
void wd_enable_drv(struct wd_alg_driver *driver);
void wd_disable_drv(struct wd_alg_driver *driver);
bool wd_drv_alg_support(const char *algorithm, struct wd_alg_driver *driver);
int wd_alg_driver_init(struct wd_alg_driver *driver, void *config);
void wd_alg_driver_exit(struct wd_alg_driver *driver);
int wd_alg_driver_send(struct wd_alg_driver *driver, handle_t ctx, void *message);
int wd_alg_driver_recv(struct wd_alg_driver *driver, handle_t ctx, void *message);

#ifdef __cplusplus
}
#endif
#endif
