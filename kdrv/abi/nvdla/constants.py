"""The numbers in NVDLA task descriptors (dla_interface.h). Each enumeration names the prefix of its C macros."""

from enum import IntEnum

DLA_OP_NUM = 6
DLA_NUM_GROUPS = 2
NUM_MAX_BDMA_OPS = 20
PDP_PAD_VAL_NUM = 7
LUT_LINEAR_EXP_TABLE_ENTRY_LOG2 = 6
LUT_LINEAR_ONLY_TABLE_ENTRY_LOG2 = 8


class OpType(IntEnum):
    """DLA_OP_*: the six processors."""

    BDMA = 0
    CONV = 1
    SDP = 2
    PDP = 3
    CDP = 4
    RUBIK = 5


class MemType(IntEnum):
    """DLA_MEM_*: DRAM, SRAM, or fed on the fly by the neighbouring processor."""

    MC = 0
    CV = 1
    HW = 2


class Event(IntEnum):
    """DLA_EVENT_*: what an operation can wait for."""

    OP_COMPLETED = 1
    OP_PROGRAMMED = 2
    OP_ENABLED = 3
    CDMA_WT_DONE = 4
    CDMA_DT_DONE = 5


class Precision(IntEnum):
    """PRECISION_*"""

    INT8 = 0
    INT16 = 1
    FP16 = 2

    @property
    def size(self) -> int:
        """Bytes per element."""
        return 1 if self is Precision.INT8 else 2


class ConvMode(IntEnum):
    """CONV_MODE_*"""

    DIRECT = 0
    WINOGRAD = 1


class DataFormat(IntEnum):
    """FORMAT_*: 36 pixel formats, their components named from the top bit down, and feature data."""

    T_R8 = 0
    T_R10 = 1
    T_R12 = 2
    T_R16 = 3
    T_R16_I = 4
    T_R16_F = 5
    T_A16B16G16R16 = 6
    T_X16B16G16R16 = 7
    T_A16B16G16R16_F = 8
    T_A16Y16U16V16 = 9
    T_V16U16Y16A16 = 10
    T_A16Y16U16V16_F = 11
    T_A8B8G8R8 = 12
    T_A8R8G8B8 = 13
    T_B8G8R8A8 = 14
    T_R8G8B8A8 = 15
    T_X8B8G8R8 = 16
    T_X8R8G8B8 = 17
    T_B8G8R8X8 = 18
    T_R8G8B8X8 = 19
    T_A2B10G10R10 = 20
    T_A2R10G10B10 = 21
    T_B10G10R10A2 = 22
    T_R10G10B10A2 = 23
    T_A2Y10U10V10 = 24
    T_V10U10Y10A2 = 25
    T_A8Y8U8V8 = 26
    T_V8U8Y8A8 = 27
    T_Y8___U8V8_N444 = 28
    T_Y8___V8U8_N444 = 29
    T_Y10___U10V10_N444 = 30
    T_Y10___V10U10_N444 = 31
    T_Y12___U12V12_N444 = 32
    T_Y12___V12U12_N444 = 33
    T_Y16___U16V16_N444 = 34
    T_Y16___V16U16_N444 = 35
    FEATURE = 36


class PixelMapping(IntEnum):
    """MAP_*"""

    PITCH_LINEAR = 0


class WeightFormat(IntEnum):
    """WEIGHT_FORMAT_*"""

    UNCOMPRESSED = 0
    COMPRESSED = 1


class MeanFormat(IntEnum):
    """MEAN_FORMAT_*"""

    DISABLE = 0
    ENABLE = 1


class PixelOverride(IntEnum):
    """PIXEL_OVERRIDE_*"""

    UINT = 0
    INT = 1


class Activation(IntEnum):
    """ACTIVATION_*"""

    NONE = 0
    RELU = 1
    LUT = 2
    PRELU = 3


class LutTable(IntEnum):
    """LUT_*"""

    LINEAR_EXP_TABLE = 0
    LINEAR_ONLY_TABLE = 1


class LutMethod(IntEnum):
    """LUT_METHOD_*"""

    EXPONENTIAL = 0
    LINEAR = 1


class LutPriority(IntEnum):
    """LUT_PRI_*"""

    LINEAR_EXP = 0
    LINEAR_ONLY = 1


class SdpOp(IntEnum):
    """SDP_OP_*: which of its two operands an SDP stage uses."""

    NONE = 0
    MUL = 1
    ADD = 2
    BOTH = 3


class SdpAluOp(IntEnum):
    """SDP_ALU_OP_*"""

    MAX = 0
    MIN = 1
    SUM = 2
    EQL = 3


class SdpMode(IntEnum):
    """SDP_OP_*: where the operands come from."""

    PER_LAYER = 0
    PER_KERNEL = 1
    PER_POINT = 2


class PoolMode(IntEnum):
    """POOL_MODE_*"""

    AVG = 0
    MAX = 1
    MIN = 2


class RubikMode(IntEnum):
    """RUBIK_MODE_*"""

    CONTRACT = 0
    SPLIT = 1
    MERGE = 2


class Destination(IntEnum):
    """DESTINATION_*: who will use an address."""

    PROCESSOR = 0
    DMA = 1
