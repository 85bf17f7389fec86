"""Weights in the order in which the convolution core consumes them."""

import numpy as np

from userspace.nvdla.arrays import Array


def kernel_groups(weights: Array, atomic_k: int, atomic_c: int) -> list[Array]:
    """Each group of (K, C, R, S) weights, flat. Slowest index first: channel group, row, column, kernel, channel."""
    kernels, channels = weights.shape[:2]
    return [
        np.concatenate(
            [
                weights[k : k + atomic_k, c : c + atomic_c].transpose(2, 3, 0, 1).ravel()
                for c in range(0, channels, atomic_c)
            ]
        )
        for k in range(0, kernels, atomic_k)
    ]


def compress(groups: list[Array]) -> tuple[bytes, bytes, bytes]:
    """The weights that are not zero, the mask that says which they are (WMB), and each group's bytes (WGS)."""
    masks = [group != 0 for group in groups]
    for mask in masks:
        mask[0] |= not mask.any()  # the hardware has no way to fetch a group of no bytes
    kept = [group[mask] for group, mask in zip(groups, masks, strict=True)]
    return (
        np.concatenate(kept).tobytes(),
        np.packbits(np.concatenate(masks), bitorder="little").tobytes(),
        np.array([group.nbytes for group in kept], "<u4").tobytes(),
    )
