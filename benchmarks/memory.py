"""This process's peak memory."""

import re
from pathlib import Path


def peak_bytes() -> int:
    """Not from getrusage, whose figure a process inherits from its parent."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
