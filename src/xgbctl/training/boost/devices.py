"""Which GPU, if any, each rank trains on."""

import ctypes
from collections.abc import Sequence
from pathlib import Path

import xgboost

from xgbctl.errors import XgbctlError
from xgbctl.log import say
from xgbctl.runtime.group.world import World


def choose_device(world: World, asked: str | None) -> str:
    """Unless asked otherwise, a GPU for each rank if there are enough, and else CPUs for all."""
    if asked == "cpu":
        return "cpu"
    family, _, ordinal = (asked or "cuda").partition(":")
    if family not in ("cuda", "gpu") or (ordinal and not ordinal.isdecimal()):
        raise XgbctlError(f"device {asked!r} is none of cpu, cuda and cuda:N")
    gpus = dict(enumerate(visible_gpus()))
    if ordinal:
        gpus = {number: uuid for number, uuid in gpus.items() if number == int(ordinal)}
    visible = world.allgather(gpus, dict[int, str])
    ordinals = assign_gpus(visible)
    if len(ordinals) == world.size:
        return f"cuda:{ordinals[world.rank]}"
    shortage = f"rank {len(ordinals)} has no usable GPU of its own"
    if asked:
        # XGBoost would only warn, and train on the CPU.
        raise XgbctlError(f"device {asked} was asked for, but {shortage}")
    if any(visible) and world.rank == 0:
        say(f"training on CPUs, since {shortage}")
    return "cpu"


def has_gpu_driver() -> bool:
    """This does not load the driver. Once it is loaded, no forked child can use a GPU."""
    return any(Path(device).exists() for device in ("/dev/nvidiactl", "/dev/dxg"))


def assign_gpus(visible: Sequence[dict[int, str]]) -> list[int]:
    """An ordinal for each rank, up to the first that finds none free. NCCL refuses to share."""
    taken: set[str] = set()
    ordinals = []
    for gpus in visible:
        free = [ordinal for ordinal, uuid in gpus.items() if uuid not in taken]
        if not free:
            break
        taken.add(gpus[free[0]])
        ordinals.append(free[0])
    return ordinals


def visible_gpus() -> list[str]:
    """Their UUIDs, by ordinal, from the driver. This honours CUDA_VISIBLE_DEVICES and MIG."""
    if not xgboost.build_info()["USE_CUDA"]:
        return []
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    uuids = []
    for ordinal in range(count.value):
        device, uuid = ctypes.c_int(), ctypes.create_string_buffer(16)
        if driver.cuDeviceGet(ctypes.byref(device), ordinal) or driver.cuDeviceGetUuid_v2(
            uuid, device
        ):
            return []
        uuids.append(uuid.raw.hex())
    return uuids
