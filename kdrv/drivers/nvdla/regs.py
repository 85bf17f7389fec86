"""Register access by name. This is the driver's only way to the hardware."""

from collections import Counter
from collections.abc import Callable, Mapping

from kdrv.abi.nvdla.constants import MemType
from kdrv.abi.nvdla.descriptors import dla_data_cube
from kdrv.abi.registers import Register
from kdrv.drivers.nvdla.network import RegSequence
from kdrv.ports.hardware import Hardware
from kdrv.ports.hooks import Tracepoint

REG_WRITE = Tracepoint("register", "dla_reg_write")
REG_READ = Tracepoint("register", "dla_reg_read")


class Mmio:
    """The device's register window, which all units share."""

    def __init__(self, hardware: Hardware, stats: Counter[str]) -> None:
        self.readl = hardware.readl
        self._writel = hardware.writel
        self._stats = stats
        self._recording: RegSequence | None = None

    def writel(self, offset: int, word: int) -> None:
        if self._recording is not None:
            self._recording.append((offset, word))
        self._stats["register writes"] += 1
        self._writel(offset, word)

    def record(self, program: Callable[[], None]) -> RegSequence:
        """Call `program`, and give the writes that it made."""
        self._recording = []
        try:
            program()
            return self._recording
        finally:
            self._recording = None

    def replay(self, sequence: RegSequence) -> None:
        self._stats["register writes"] += len(sequence)
        for offset, word in sequence:
            self._writel(offset, word)


class Unit:
    """The registers of one hardware unit, such as CDMA."""

    def __init__(self, mmio: Mmio, name: str, registers: Mapping[str, Register]) -> None:
        self.name = name
        self.registers = registers
        self._mmio = mmio

    def write(self, name: str, word: int = 0, /, **fields: int) -> None:
        """Write a whole word, or fields by name. Fields that are not given are zero."""
        register = self.registers[name]
        word = register.pack(fields) if fields else word & 0xFFFFFFFF
        if REG_WRITE.enabled:
            REG_WRITE.emit(register=register, value=word)
        self._mmio.writel(register.offset, word)

    def write_prefixed(self, name: str, prefix: str, /, **fields: int) -> None:
        """For registers that are alike but for the start of their fields' names."""
        self.write(name, **{f"{prefix.lower()}_{field}": value for field, value in fields.items()})

    def write_cube(self, stream: str, address: int, cube: dla_data_cube) -> None:
        """Where a feature cube is, in the four registers that SDP, PDP and CDP have for each stream."""
        self.write_address(f"D_{stream}_BASE_ADDR_{{}}", address)
        self.write(f"D_{stream}_LINE_STRIDE", cube.line_stride)
        self.write(f"D_{stream}_SURFACE_STRIDE", cube.surf_stride)

    def write_size(self, name: str, cube: dla_data_cube) -> None:
        """A cube's size, in the registers that are called `name` and WIDTH, HEIGHT or CHANNEL."""
        self.write(f"{name}_WIDTH", cube.width - 1)
        self.write(f"{name}_HEIGHT", cube.height - 1)
        self.write(f"{name}_CHANNEL", cube.channel - 1)

    def write_address(self, name: str, address: int) -> None:
        """Write a 64-bit address to a pair of registers. `name` has {} where theirs have LOW and HIGH."""
        self.write(name.format("LOW"), address)
        self.write(name.format("HIGH"), address >> 32)

    def read(self, name: str, field: str | None = None) -> int:
        register = self.registers[name]
        word = self._mmio.readl(register.offset)
        REG_READ.emit(register=register, value=word)
        return register.fields[field].get(word) if field else word


def ram_type(memory: int) -> int:
    """Every *_RAM_TYPE field is 1 for DRAM and 0 for SRAM, the opposite of the descriptors."""
    return int(memory != MemType.CV)
