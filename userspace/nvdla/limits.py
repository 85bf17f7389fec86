"""How large a loadable may be. Past these the reader refuses, so that a damaged file cannot exhaust time or memory."""

from kdrv.abi.nvdla.uapi import NVDLA_MAX_BUFFERS_PER_TASK

MAX_FILE_BYTES = 1 << 30
MAX_BUFFER_BYTES = (1 << 32) - 1
MAX_TENSOR_BYTES = 1 << 28
MAX_CPU_ELEMENTS = 1 << 25
MAX_TASKS = 1024
MAX_OPERATIONS = 32767
MAX_ADDRESSES = NVDLA_MAX_BUFFERS_PER_TASK
