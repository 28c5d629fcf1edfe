"""What the operating system and the server's log know of a connection's backend."""

import bisect
import functools
import re
import subprocess
import time
from pathlib import Path
from typing import Any

from servers import Server


def memory_kb(conn: Any, field: str) -> int:
    """A field of /proc/PID/status, such as RssAnon or VmHWM."""
    status = Path(f"/proc/{conn.info.backend_pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0])


def cap_memory(server: Server, conn: Any, megabytes: int) -> None:
    """Lets the backend's address space grow by no more than this from now on."""
    pid = conn.info.backend_pid
    limit = memory_kb(conn, "VmSize") * 1024 + megabytes * 2**20
    # Only a process of the same user and group may set another's limits.
    owner = {**server.as_owner(), "group": Path(f"/proc/{pid}").stat().st_gid}
    subprocess.run(["prlimit", f"--pid={pid}", f"--as={limit}:"], check=True, **owner)


def cpu_seconds(pid: int) -> float:
    """The processor time of all its threads, which other programs' load hardly changes."""
    return time.clock_gettime(~pid << 3 | 2)  # Linux's clock_getcpuclockid


@functools.cache
def functions_by_offset(library: str) -> list[tuple[int, str]]:
    listing = subprocess.check_output(["nm", "--defined-only", library], text=True)
    return sorted((int(at, 16), name) for at, _, name in map(str.split, listing.splitlines()))


def functions_in_backtrace(log: str) -> list[str]:
    """The extension's functions in a backtrace that the server logged, innermost first."""
    names = []
    for library, name, offset in re.findall(r"(/\S*/kmeans\.so)\((\w*)\+(\w+)\)", log):
        if not name:
            functions = functions_by_offset(library)
            name = functions[bisect.bisect(functions, (int(offset, 16), "")) - 1][1]
        names.append(name.split(".")[0])
    return names
