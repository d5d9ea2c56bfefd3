"""Launches compiled kernels in a process that may be lost. It is run as a script.

It imports neither torch nor vecadd, so that it starts in a moment. It reads a job
from the file that it is given, and writes an answer for each launch to another.
"""

import ctypes
import os
import pickle
import sys
import time
from pathlib import Path
from typing import Any


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise RuntimeError(result[0].name)
    return result[1] if len(result) > 1 else None


def _launch(
    driver: Any, job: dict[str, Any], launch: dict[str, Any], loaded: dict[bytes, Any]
) -> list[bytes]:
    """Each arena holds an array between two guard zones; a number is just its size."""
    if launch["cubin"] not in loaded:
        loaded[launch["cubin"]] = _checked(driver.cuModuleLoadData(launch["cubin"]))
    function = _checked(
        driver.cuModuleGetFunction(loaded[launch["cubin"]], launch["entry"].encode())
    )
    limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    _checked(driver.cuFuncSetAttribute(function, limit, launch["shared_bytes"]))

    places = []
    for arena in launch["arenas"]:
        size = arena if isinstance(arena, int) else len(arena)
        places.append(int(_checked(driver.cuMemAlloc(size))))
        if not isinstance(arena, int):
            _checked(driver.cuMemcpyHtoD(places[-1], arena, size))
    addresses = [p + start for p, start in zip(places, launch["starts"], strict=True)]
    # After the last argument, Triton takes two pointers that our kernels never use.
    values = [a.to_bytes(8, "little") for a in addresses] + [launch["last"]]
    values += [bytes(8)] * 2
    table = (ctypes.c_char_p * len(values))(*values)
    arguments = ctypes.addressof(table)
    shape = launch["grid"], 1, 1, launch["block"], 1, 1
    _checked(
        driver.cuLaunchKernel(function, *shape, launch["shared_bytes"], 0, arguments, 0)
    )

    deadline = time.monotonic() + job["seconds"]
    while (status := driver.cuStreamQuery(0))[
        0
    ] == driver.CUresult.CUDA_ERROR_NOT_READY:
        if time.monotonic() > deadline:
            raise TimeoutError
    _checked(status)

    after = []
    for place, arena in zip(places, launch["arenas"], strict=True):
        if not isinstance(arena, int):
            _checked(
                driver.cuMemcpyDtoH(data := bytearray(len(arena)), place, len(arena))
            )
            after.append(bytes(data))
        _checked(driver.cuMemFree(place))
    return after


def main(job_file: str, answers_file: str) -> None:
    from cuda.bindings import driver

    job, launches = pickle.loads(Path(job_file).read_bytes())
    _checked(driver.cuInit(0))
    _checked(
        driver.cuCtxSetCurrent(_checked(driver.cuDevicePrimaryCtxRetain(job["device"])))
    )
    loaded: dict[bytes, Any] = {}
    answers: list[list[bytes] | str] = []
    try:
        for launch in launches:
            answers.append(_launch(driver, job, launch, loaded))
    except TimeoutError:
        answers.append("timeout")
    except RuntimeError as error:
        answers.append(str(error))
    Path(answers_file).write_bytes(pickle.dumps(answers))
    os._exit(0)  # an ordinary exit would wait for a kernel that is still running


if __name__ == "__main__":
    main(*sys.argv[1:])
