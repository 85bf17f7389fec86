"""How feature data fills the convolution buffer."""

from kdrv.abi.layout import ceil_div
from kdrv.abi.nvdla.config import Config


def entries_per_slice(config: Config, width: int, channel_bytes: int) -> int:
    """Buffer entries for one row of feature data. Left-over atoms share entries, if two or four of them fit in one."""
    atoms_per_entry = config.cbuf_entry_size // config.atom_size
    whole, spare = divmod(ceil_div(channel_bytes, config.atom_size), atoms_per_entry)
    return whole * width + (ceil_div(width, atoms_per_entry // spare) if spare else 0)
