/* A libfabric whose provider "card" has the demands of efa, cxi and opx at once, and carries its
 * traffic over the real library's udp on loopback. It takes no IP address, has no descriptor, writes
 * to each operation's context, hides a region's key until it is bound and enabled, and will not close
 * an endpoint that has regions. REAL names the real library. */
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>

#define CALL(name) ((__typeof__(&name))dlsym(dlopen(REAL, RTLD_NOW), #name))

/* Each object gets copies of its tables, which this follows with the originals. */
struct endpoint {
    struct fi_ops ops, *real_ops;
    struct fi_ops_msg msg, *real_msg;
    struct fi_ops_rma rma, *real_rma;
    int regions;
};
struct domain {
    struct fi_ops_domain ops, *real_ops;
    struct fi_ops_mr mr, *real_mr;
};
struct fabric {
    struct fi_ops_fabric ops, *real_ops;
};
struct region {
    struct fid_mr mr, *real;
    struct endpoint *endpoint;
};

static struct endpoint *endpoint_of(void *fid) { return (void *)((struct fid *)fid)->ops; }
static struct domain *domain_of(void *fid) { return (void *)((struct fid_domain *)fid)->ops; }
static void *used(void *context) { return memset(context, 0xa5, sizeof(struct fi_context2)); }

static void disguise(struct fi_info *info, int is_card)
{
    info->addr_format = is_card ? FI_ADDR_EFA : FI_SOCKADDR_IN;
    info->mode = is_card ? FI_CONTEXT2 : 0;
    info->domain_attr->mr_mode = is_card ? FI_MR_ENDPOINT : 0;
}

static int close_region(struct fid *fid)
{
    struct region *region = (void *)fid;
    int code = fi_close(&region->real->fid);
    if (region->endpoint)
        region->endpoint->regions--;
    free(region);
    return code;
}

static int bind_region(struct fid *fid, struct fid *to, uint64_t flags)
{
    if (to->fclass != FI_CLASS_EP || flags)
        return -FI_EINVAL;
    (((struct region *)fid)->endpoint = endpoint_of(to))->regions++;
    return 0;
}

static int control_region(struct fid *fid, int command, void *argument)
{
    struct region *region = (void *)fid;
    if (command != FI_ENABLE || !region->endpoint)
        return -FI_EINVAL;
    region->mr.key = region->real->key;
    return 0;
}

static int open_region(struct fid *fid, const void *bytes, size_t len, uint64_t access,
                       uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **out, void *context)
{
    static struct fi_ops ops = {sizeof ops, close_region, bind_region, control_region};
    struct fid_mr *real;
    int code = key >> 32 ? -FI_EKEYREJECTED
                         : domain_of(fid)->real_mr->reg(fid, bytes, len, access, offset, key, flags, &real, context);
    if (code)
        return code;
    struct region *region = malloc(sizeof *region);
    *region = (struct region){{{FI_CLASS_MR, context, &ops}, real->mem_desc, FI_KEY_NOTAVAIL}, real};
    *out = &region->mr;
    return 0;
}

static ssize_t post_receive(struct fid_ep *ep, void *to, size_t len, void *desc, fi_addr_t peer, void *context)
{
    return endpoint_of(ep)->real_msg->recv(ep, to, len, desc, peer, used(context));
}

static ssize_t post_send(struct fid_ep *ep, const void *from, size_t len, void *desc, fi_addr_t peer, void *context)
{
    return endpoint_of(ep)->real_msg->send(ep, from, len, desc, peer, used(context));
}

static ssize_t post_read(struct fid_ep *ep, void *to, size_t len, void *desc, fi_addr_t peer,
                         uint64_t address, uint64_t key, void *context)
{
    return endpoint_of(ep)->real_rma->read(ep, to, len, desc, peer, address, key, used(context));
}

static int close_endpoint(struct fid *fid)
{
    return endpoint_of(fid)->regions ? -FI_EBUSY : endpoint_of(fid)->real_ops->close(fid);
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out, void *context)
{
    disguise(info, 0);
    int code = domain_of(domain)->real_ops->endpoint(domain, info, out, context);
    disguise(info, 1);
    if (code)
        return code;
    struct fid_ep *ep = *out;
    struct endpoint *own = malloc(sizeof *own);
    *own = (struct endpoint){*ep->fid.ops, ep->fid.ops, *ep->msg, ep->msg, *ep->rma, ep->rma};
    own->ops.close = close_endpoint, own->rma.read = post_read;
    own->msg.recv = post_receive, own->msg.send = post_send;
    ep->fid.ops = &own->ops, ep->msg = &own->msg, ep->rma = &own->rma;
    return 0;
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **out, void *context)
{
    return attr->wait_obj == FI_WAIT_FD ? -FI_ENOSYS : domain_of(domain)->real_ops->cq_open(domain, attr, out, context);
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out, void *context)
{
    disguise(info, 0);
    int code = ((struct fabric *)fabric->ops)->real_ops->domain(fabric, info, out, context);
    disguise(info, 1);
    if (code)
        return code;
    struct fid_domain *domain = *out;
    struct domain *own = malloc(sizeof *own);
    *own = (struct domain){*domain->ops, domain->ops, *domain->mr, domain->mr};
    own->ops.endpoint = open_endpoint, own->ops.cq_open = open_queue, own->mr.reg = open_region;
    domain->ops = &own->ops, domain->mr = &own->mr;
    return 0;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context)
{
    int code = CALL(fi_fabric)(attr, out, context);
    if (code)
        return code;
    struct fabric *own = malloc(sizeof *own);
    *own = (struct fabric){*(*out)->ops, (*out)->ops};
    own->ops.domain = open_domain;
    (*out)->ops = &own->ops;
    return 0;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **out)
{
    if (!hints || node || strcmp(hints->fabric_attr->prov_name, "card") ||
        hints->addr_format != FI_FORMAT_UNSPEC || hints->ep_attr->type != FI_EP_RDM ||
        !(hints->mode & FI_CONTEXT2) || !(hints->domain_attr->mr_mode & FI_MR_ENDPOINT))
        return -FI_ENODATA;
    struct fi_info *real = CALL(fi_dupinfo)(hints);
    strcpy(real->fabric_attr->prov_name, "udp");
    disguise(real, 0);
    int code = CALL(fi_getinfo)(version, "127.0.0.1", "0", FI_SOURCE, real, out);
    CALL(fi_freeinfo)(real);
    if (code == 0) {
        disguise(*out, 1);
        (*out)->domain_attr->mr_key_size = 4;
    }
    return code;
}

struct fi_info *fi_dupinfo(const struct fi_info *info) { return CALL(fi_dupinfo)(info); }
void fi_freeinfo(struct fi_info *info) { CALL(fi_freeinfo)(info); }
const char *fi_strerror(int code) { return CALL(fi_strerror)(code); }
uint32_t fi_version(void) { return CALL(fi_version)(); }
