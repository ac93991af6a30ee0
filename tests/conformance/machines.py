"""What differs between the guests' architectures, which go by Debian's names."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ARM64_LIBRARIES = ("ld-linux-aarch64.so.1", "libc.so.6", "libm.so.6", "libgcc_s.so.1")


@dataclass(frozen=True)
class Machine:
    name: str
    qemu: str
    console: str
    compiler: str
    # Where a 64-bit program cannot make 32-bit calls itself.
    compiler_32_bit: str | None = None

    def libraries(self, program):
        """The file for each path in the guest."""
        if self.name == "arm64":
            folder = Path("/usr/aarch64-linux-gnu/lib")
            return {f"lib/{name}": folder / name for name in ARM64_LIBRARIES}
        paths = re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True))
        return {path[1:]: path for path in paths}


AMD64 = Machine("amd64", "qemu-system-x86_64 -cpu max", "ttyS0", "cc")
# This processor runs 32-bit programs, and has no pointer authentication, which is slow to emulate.
ARM64 = Machine(
    "arm64",
    "qemu-system-aarch64 -machine virt -cpu cortex-a72",
    "ttyAMA0",
    "aarch64-linux-gnu-gcc",
    "arm-linux-gnueabihf-gcc",
)
MACHINES = {machine.name: machine for machine in (AMD64, ARM64)}
