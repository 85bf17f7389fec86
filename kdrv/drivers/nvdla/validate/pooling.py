"""Checks on the two operations that combine neighbours: PDP within a plane, and CDP across channels."""

from kdrv.abi.nvdla.constants import MemType, PoolMode, Precision
from kdrv.abi.nvdla.descriptors import dla_pdp_op_desc
from kdrv.drivers.nvdla.validate.checker import Checker

_MAX_SPLITS = 64
_MAX_PART_WIDTH = 1024


def check_pdp(check: Checker) -> None:
    op: dla_pdp_op_desc = check.operation.desc
    precision = check.choice("precision", Precision)
    check.choice("pool_mode", PoolMode)
    check.sized("src_data", "dst_data")
    check.same_size("dst_data", "src_data", ["channel"])
    check.within(0, 7, "pool_width", "pool_height", "pad_left", "pad_right", "pad_top", "pad_bottom")
    check.within(1, 8, "stride_x", "stride_y")
    check.within(1, _MAX_SPLITS, "split_num")
    if precision is Precision.FP16 and any(op.padding_value):
        check.refuse("padding_value", "zeros for fp16", list(op.padding_value))

    _check_outputs(check, "dst_data.height", check["src_data.height"] + op.pad_top, op.stride_y)
    if op.split_num == 1:
        _check_outputs(check, "dst_data.width", check["src_data.width"] + op.pad_left, op.stride_x)
    else:
        _check_parts(check, "partial_in_width", "src_data.width")
        _check_parts(check, "partial_width", "dst_data.width")

    if check.choice("src_data.type", MemType) is MemType.HW:
        check.equal("split_num", 1, "since input from SDP cannot be split")
    else:
        check.in_memory("src_data", check.features("src_data", precision))
    check.in_memory("dst_data", check.features("dst_data", precision))


def _check_outputs(check: Checker, field: str, padded_input: int, stride: int) -> None:
    most = (padded_input - 1) // stride + 1
    if check[field] > most:
        check.refuse(field, f"at most {most}, or the last window would start beyond the input")


def _check_parts(check: Checker, parts: str, whole: str) -> None:
    middles = check["split_num"] - 2
    check.within(1, _MAX_PART_WIDTH, f"{parts}_first", f"{parts}_last", *[f"{parts}_mid"][:middles])
    total = check[f"{parts}_first"] + middles * check[f"{parts}_mid"] + check[f"{parts}_last"]
    if total > check[whole]:
        check.refuse(f"the sum of the {parts} parts", f"{check[whole]}, which is {whole}", total)
    if total < check[whole]:
        check.warn(f"the {parts} parts add up to {total}, which leaves out some of {whole}, {check[whole]}")


def check_cdp(check: Checker) -> None:
    precision = check.choice("in_precision", Precision)
    check.equal("out_precision", precision.value, "as in_precision, since CDP does not convert")
    check.sized("src_data")
    check.lut_index()
    if not check["bypass_sqsum"]:
        check.within(3, 10, "local_size")
        if check["local_size"] % 2 == 0:
            check.warn(f"local_size is {check['local_size']}, and is taken as {check['local_size'] - 1}")
    check.in_memory("src_data", check.features("src_data", precision))
    check.in_memory("dst_data", check.features("dst_data", precision, shape="src_data"))
