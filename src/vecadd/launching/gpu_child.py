"""A script that launches compiled kernels, in a process that is allowed to crash.

It imports neither torch nor vecadd, so that it starts quickly. It answers each request
from gpu_subprocess.py with the bytes of the arenas (the request's allocations), or with
the name of the driver's error.
"""

import ctypes
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise RuntimeError(result[0].name)
    return result[1] if len(result) > 1 else None


def _config(driver: Any, request: dict[str, Any]) -> Any:
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = request["shape"][:3]
    config.blockDimX, config.blockDimY, config.blockDimZ = request["shape"][3:]
    config.sharedMemBytes = request["shared_bytes"]
    if request["dependent"]:
        early, keys = driver.CUlaunchAttribute(), driver.CUlaunchAttributeID
        early.id = keys.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        early.value.programmaticStreamSerializationAllowed = 1
        config.attrs, config.numAttrs = [early], 1
    return config


def _launch(
    driver: Any, request: dict[str, Any], loaded: dict[bytes, Any]
) -> list[bytes]:
    """Make one launch, and return the bytes of each arena afterwards.

    The request gives each arena as its bytes, or as a size. An arena that is given as a
    size is filled with zeros, and is not sent back.
    """
    cubin, shared = request["cubin"], request["shared_bytes"]
    if cubin not in loaded or request["anew"]:  # reloading resets the variables
        loaded[cubin] = _checked(driver.cuModuleLoadData(cubin))
    function = _checked(driver.cuModuleGetFunction(loaded[cubin], request["entry"]))
    limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    _checked(driver.cuFuncSetAttribute(function, limit, shared))

    places = []
    for arena in request["arenas"]:
        size = arena if isinstance(arena, int) else len(arena)
        places.append(int(_checked(driver.cuMemAlloc(size))))
        if isinstance(arena, int):
            _checked(driver.cuMemsetD8(places[-1], 0, size))
        else:
            _checked(driver.cuMemcpyHtoD(places[-1], arena, size))
    values = [
        x if isinstance(x, bytes) else (places[x[0]] + x[1]).to_bytes(8, "little")
        for x in request["arguments"]
    ]
    table = (ctypes.c_char_p * len(values))(*values)
    config = _config(driver, request)
    _checked(driver.cuCtxSynchronize())  # a dependent launch may not wait for the fills
    _checked(driver.cuLaunchKernelEx(config, function, ctypes.addressof(table), 0))
    _checked(driver.cuCtxSynchronize())

    after = []
    for place, arena in zip(places, request["arenas"], strict=True):
        data = bytearray(0 if isinstance(arena, int) else len(arena))
        if data:
            _checked(driver.cuMemcpyDtoH(data, place, len(data)))
        after.append(bytes(data))
        _checked(driver.cuMemFree(place))
    return after


def main(device: str) -> None:
    from cuda.bindings import driver

    _checked(driver.cuInit(0))
    context = _checked(driver.cuDevicePrimaryCtxRetain(int(device)))
    _checked(driver.cuCtxSetCurrent(context))
    parent: Connection[Any, Any] = Connection(0)
    parent.send("ready")
    loaded: dict[bytes, Any] = {}
    with suppress(EOFError):
        while True:
            try:
                parent.send(_launch(driver, parent.recv(), loaded))
            except RuntimeError as error:
                parent.send(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
