"""For scripts that must not allocate much. It needs Linux."""

import resource


def limit_memory(mebibytes):
    """Lets the process's address space grow by only this much more."""
    with open("/proc/self/statm") as file:
        used = int(file.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (mebibytes << 20), resource.RLIM_INFINITY))
