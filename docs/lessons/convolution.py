"""Lesson 6: one convolution with its descriptors written by hand, with compressed weights and a dynamic ROI."""

from contextlib import closing

import numpy as np

from kdrv.abi.dma_buf import DMA_BUF_SYNC_READ, DMA_BUF_SYNC_WRITE
from kdrv.abi.nvdla import descriptors as dla
from kdrv.abi.nvdla.constants import DataFormat, Event, MemType, OpType, WeightFormat
from userspace.nvdla.device import Buffer, Device
from userspace.syscalls import Linux

# The address list. Descriptors name memory only by these positions.
NETWORK, GRAPH, OPERATIONS, SURFACES, ROIS, IMAGE, WEIGHTS, MASK, GROUP_SIZES, OUTPUT = range(10)
NONE = -1
ATOM = 32  # bytes for each pixel, of which our one channel uses the first
LINE = 4 * ATOM

image = np.zeros((8, 4, ATOM), np.int8)
image[:, :, 0] = np.arange(1, 33).reshape(8, 4)
kernel = np.array([[1, 0, 0], [0, 0, 0], [0, 0, 2]], np.int8)
stored = kernel[kernel != 0]
mask = np.packbits(kernel.ravel() != 0, bitorder="little")


def cube(address, size, width=0, height=0, memory=MemType.MC):
    strides = {"line_stride": width * ATOM, "surf_stride": height * width * ATOM}
    return dla.dla_data_cube(type=memory, address=address, size=size, width=width, height=height, channel=1, **strides)


def node(index, op_type):
    common = dla.dla_common_op_desc(index=index, op_type=op_type, dependency_count=1)
    for link in (*common.consumers, common.fused_parent):
        link.index = NONE
    return common


# The convolution cannot write memory. It hands its sums to SDP, which must be enabled first.
conv_node, sdp_node = node(0, OpType.CONV), node(1, OpType.SDP)
conv_node.consumers[OpType.SDP] = dla.dla_consumer(index=1, event=Event.OP_PROGRAMMED)
sdp_node.fused_parent = dla.dla_consumer(index=0, event=Event.OP_ENABLED)

conv = dla.dla_conv_op_desc(data_format=DataFormat.FEATURE, weight_format=WeightFormat.COMPRESSED, batch=1)
conv.input_width_csc = conv.input_height_csc = conv.release = 4
conv.kernel_width_csc = conv.kernel_height_csc = 3
conv.input_width_cmac = conv.input_height_cmac = 2
conv.input_channel_csc = conv.kernel_channel_csc = 1
conv.conv_stride_x = conv.conv_stride_y = conv.dilation_x = conv.dilation_y = 1
conv.data_bank = conv.weight_bank = conv.entry_per_slice = conv.fetch_grain = 1
conv.bytes_per_kernel = kernel.size
conv.out_cvt.scale = conv.out_cvt.enable = 1
sums = cube(NONE, 4 * ATOM, 2, 2, MemType.HW)
conv_surface = dla.dla_conv_surface_desc(
    src_data=cube(NONE, 4 * LINE, 4, 4),  # no address: the ROI says where the window is
    weight_data=cube(WEIGHTS, 128, 3, 3),
    wmb_data=cube(MASK, 128),
    wgs_data=cube(GROUP_SIZES, 128),
    dst_data=sums,
)
sdp = dla.dla_sdp_op_desc(lut_index=NONE, batch_num=1, out_cvt=dla.dla_cvt_param(scale=1, enable=1))
sdp_surface = dla.dla_sdp_surface_desc(src_data=sums, dst_data=cube(OUTPUT, 4 * ATOM, 2, 2))

network = dla.dla_network_desc(num_operations=2, num_addresses=10, op_head=(NONE, 0, 1, NONE, NONE, NONE))
network.dependency_graph_index, network.operation_desc_index, network.surface_desc_index = GRAPH, OPERATIONS, SURFACES
network.lut_data_index = network.stat_list_index = NONE
network.dynamic_roi, network.num_rois, network.input_layer = 1, 1, 0
network.roi_array_index, network.surface_index = ROIS, IMAGE

contents = {
    NETWORK: [network],
    GRAPH: [conv_node, sdp_node],
    OPERATIONS: [dla.dla_operation_container(conv_op=conv), dla.dla_operation_container(sdp_op=sdp)],
    SURFACES: [
        dla.dla_surface_container(conv_surface=conv_surface),
        dla.dla_surface_container(sdp_surface=sdp_surface),
    ],
    IMAGE: [image],
    WEIGHTS: [stored],
    MASK: [mask],
    GROUP_SIZES: [np.array([stored.size], "<u4")],
}

with closing(Device(Linux())) as device:
    buffers = [Buffer(device, 4096) for _ in range(10)]
    for top in (0, 4):
        contents[ROIS] = [dla.dla_roi_array_desc(array_length=1), dla.dla_roi_desc(top=top, right=4, bottom=top + 4)]
        for index, pieces in contents.items():
            data = b"".join(map(bytes, pieces))
            with buffers[index].cpu_access(DMA_BUF_SYNC_WRITE) as view:
                view[: len(data)] = data
        device.submit([(buffer, 0) for buffer in buffers])
        with buffers[OUTPUT].cpu_access(DMA_BUF_SYNC_READ) as view:
            print(f"the window at row {top} gives", view[: 4 * ATOM : ATOM].tolist())
