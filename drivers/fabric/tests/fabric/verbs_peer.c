/* A peer of a wd listener on verbs that does what wd never would: it writes.
 * Usage: verbs_peer HOST PORT. The listener sends the key and address of 64 bytes. It prints what a
 * read and then a write of them come to. */
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(call) \
    do { \
        if (call) { \
            fprintf(stderr, "%s failed\n", #call); \
            exit(1); \
        } \
    } while (0)

static const char *outcome(struct fid_cq *queue)
{
    struct fi_cq_entry entry;
    for (int tries = 0; tries < 20000; tries++, usleep(1000)) {
        ssize_t count = fi_cq_read(queue, &entry, 1);
        if (count != -FI_EAGAIN)
            return count == 1 ? "done" : "refused";
    }
    return "timed out";
}

int main(int argc, char **argv)
{
    static char buffer[32 << 10];
    struct fi_info *hints = fi_allocinfo(), *info;
    struct fi_eq_attr event_attributes = {.wait_obj = FI_WAIT_UNSPEC};
    struct fi_cq_attr queue_attributes = {.format = FI_CQ_FORMAT_CONTEXT};
    struct fi_eq_cm_entry connected;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_eq *events;
    struct fid_cq *queue;
    struct fid_ep *endpoint;
    struct fid_mr *region;
    uint64_t place[2];
    uint32_t event;

    CHECK(argc != 3);
    hints->caps = FI_MSG | FI_RMA;
    hints->mode = FI_RX_CQ_DATA;
    hints->ep_attr->type = FI_EP_MSG;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->fabric_attr->prov_name = strdup("verbs");
    CHECK(fi_getinfo(FI_VERSION(1, 11), argv[1], argv[2], 0, hints, &info));
    CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
    CHECK(fi_eq_open(fabric, &event_attributes, &events, NULL));
    CHECK(fi_domain(fabric, info, &domain, NULL));
    CHECK(fi_cq_open(domain, &queue_attributes, &queue, NULL));
    CHECK(fi_endpoint(domain, info, &endpoint, NULL));
    CHECK(fi_ep_bind(endpoint, &events->fid, 0));
    CHECK(fi_ep_bind(endpoint, &queue->fid, FI_SEND | FI_RECV));
    CHECK(fi_enable(endpoint));
    CHECK(fi_mr_reg(domain, buffer, sizeof buffer, FI_RECV | FI_READ | FI_WRITE, 0, 0, 0, &region, NULL));
    CHECK(fi_recv(endpoint, buffer, sizeof buffer, fi_mr_desc(region), 0, NULL));
    CHECK(fi_connect(endpoint, info->dest_addr, "wd-link\x01", 8));
    CHECK(fi_eq_sread(events, &event, &connected, sizeof connected, 20000, 0) < 0);
    CHECK(strcmp(outcome(queue), "done"));
    memcpy(place, buffer + 2, sizeof place);

    CHECK(fi_read(endpoint, buffer, 64, fi_mr_desc(region), 0, place[1], place[0], NULL));
    printf("read %s, ", outcome(queue));
    memset(buffer, 0, 64);
    CHECK(fi_write(endpoint, buffer, 64, fi_mr_desc(region), 0, place[1], place[0], NULL));
    printf("write %s\n", outcome(queue));
    return 0;
}
