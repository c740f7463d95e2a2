"""Machine code for the kernels, made before the probe holds anything on the GPU.

CuPy's RawModule would need a context, the toolkit's headers, a writable home, and NVRTC even when it has a copy.
"""

import contextlib
import gzip
import hashlib
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import cupy
import platformdirs
from cupy.cuda import compiler, runtime

from gpumon.probes.child import kernels
from gpumon.probes.child.errors import Unsuited
from gpumon.probes.readiness import OLDEST_FOR_CUDA_13
from gpumon.userfiles import write_atomically

_MAJOR, _MINOR = 75, 76  # cudaDevAttrComputeCapabilityMajor and Minor, which CuPy does not export


class CompileError(Exception):
    """The message is the compiler's first line."""


def capability_of(ordinal: int) -> int:
    """90 for 9.0. CuPy's own Device.compute_capability would create a context."""
    return int(10 * runtime.deviceGetAttribute(_MAJOR, ordinal) + runtime.deviceGetAttribute(_MINOR, ordinal))


def compile_all(capability: int) -> str | None:
    """Returns the first error, which costs only the checks of that file."""
    if capability < OLDEST_FOR_CUDA_13 and runtime.runtimeGetVersion() >= 13000:
        raise Unsuited(f"CUDA 13 no longer supports this GPU (compute capability {capability / 10})")
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda file: machine_code(file, capability), kernels.FILES))
    except CompileError as error:
        return str(error)
    return None


@cache
def machine_code(file: str, capability: int) -> bytes:
    source = kernels.source(file)
    key = repr((source, kernels.OPTIONS, cupy.__version__, runtime.runtimeGetVersion())).encode()
    path = platformdirs.user_cache_path("gpumon") / f"{file}-sm{capability}-{hashlib.sha256(key).hexdigest()[:16]}.gz"
    with contextlib.suppress(OSError, EOFError, zlib.error):  # gzip has a checksum: a damaged kernel must never run
        if kept := gzip.decompress(path.read_bytes()):
            return kept
    try:
        code: bytes = compiler.compile_using_nvrtc(source, kernels.OPTIONS, str(capability), cache_in_memory=True)[0]
    except compiler.CompileException as error:
        raise CompileError(str(error).strip().partition("\n")[0]) from error
    with contextlib.suppress(OSError):  # a home that is read-only or full only costs time
        write_atomically(path, gzip.compress(code))
    return code
