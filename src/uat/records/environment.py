"""The software and hardware that produced a result."""

import functools
import importlib.metadata
import platform


@functools.cache
def environment() -> dict[str, str]:
    from llvmlite import binding

    versions = {name: importlib.metadata.version(name) for name in ("uat-lab", "torch", "numba", "numpy", "scipy")}
    system = f"{platform.system()} {platform.machine()}"
    return versions | {
        "python": platform.python_version(),
        "system": system,
        "cpu": binding.get_host_cpu_name(),
    }
