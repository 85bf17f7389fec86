/* As much of the way to a C7x as crop_pool.c needs. It takes the place of TI's headers. */
#ifndef FAKEDEV_EXAMPLE_C7X_H
#define FAKEDEV_EXAMPLE_C7X_H

#include <linux/dma-heap.h>
#include <linux/rpmsg.h>
#include <stdint.h>
#include <sys/ioctl.h>

struct rproc_dma_buf_attach_data { uint32_t fd, pad; uint64_t da; };

#define RPROC_IOC_DMA_BUF_ATTACH _IOWR(0xb7, 0, struct rproc_dma_buf_attach_data)

/* The engine's and the generator's templates agree this far. With no flag set, a step is one element of one byte. */
struct stream_template {
	uint32_t icnt[6], decdim1_width, decdim2_width;
	int32_t dim[5]; /* DIM1 first */
	uint32_t reserved;
	uint64_t flags;
};

#define DIMFMT(loops) ((uint64_t)((loops) - 1) << 24)

enum { RPC_ENDPOINT = 14, RPC_MAGIC = 0x4f464c44, RPC_OP_EXECUTE_WITH_PARAMS = 2, KERNEL_COPY = 0x100 };

struct rpc_header {
	uint32_t magic;
	uint16_t version, service, opcode, flags;
	uint32_t sequence;
	int32_t status;
	uint32_t payload_size;
};

struct rpc_buffer { uint64_t address; uint32_t size, flags; };

struct copy_params {
	struct stream_template se, sa;
	uint32_t source_base, target_base;
};

struct copy_call {
	struct rpc_header header;
	uint32_t kernel_id;
	uint16_t num_inputs, num_outputs;
	uint32_t params_size, reserved;
	struct rpc_buffer inputs[8], outputs[8];
	struct copy_params params;
};

#endif
