"""Classic BPF, the language of the kernel's socket and system call filters."""

import ctypes
import struct

LOAD, KEEP, IF_EQUAL, IF_EQUAL_TO_KEPT, IF_AT_LEAST, IF_ANY_BIT, RETURN = 0x20, 0x07, 0x15, 0x1D, 0x35, 0x45, 0x06
Instruction = tuple[int, int, int, int]  # the operation, how many to skip if true and if false, its operand


class Program:
    def __init__(self, *instructions: Instruction) -> None:
        self._code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in instructions))
        self.header = struct.pack("HP", len(instructions), ctypes.addressof(self._code))  # valid while this lives
