"""What the user asked for: the description of a machine, from which a Board is built."""

from dataclasses import dataclass

DEFAULT_DEVICE = "nvdla:nv_full"


@dataclass(frozen=True)
class Machine:
    devices: tuple[str, ...] = ()
    """Each is NAME[:VARIANT][,key=value...]. None at all means the default device."""
    faithful: bool = False

    def as_arguments(self) -> list[str]:
        """The command-line options that describe this machine."""
        return [f"--device={spec}" for spec in self.devices] + ["--faithful"] * self.faithful
