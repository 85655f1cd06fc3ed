"""Running a finished job again. That is the same manifest made anew: checkpoints do the rest."""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from xgbctl.client.job import Job
from xgbctl.client.main_container import OUTPUT, OVERWRITE, main_containers, master_container
from xgbctl.client.session import Session, pods_of
from xgbctl.client.submit.submission import checked
from xgbctl.errors import XgbctlError
from xgbctl.job.children import Pod
from xgbctl.job.spec import Json
from xgbctl.kube.errors import AlreadyExistsError, ApiError

_POD_SECONDS = 5
_POLL_SECONDS = 0.25


def made_again(job: Job, name: str, output: str | None, overwrite: bool) -> Json:
    from xgbctl.manifest.convert import convert

    if not job.finished:
        raise XgbctlError(f"job {job.name} is {job.state}; only a finished job can be run again")
    (manifest,), _ = convert([job.document()])
    manifest["metadata"]["name"] = name
    # Whoever put a finalizer on the old job would not come to take it off the new one.
    manifest["metadata"].pop("finalizers", None)
    master = master_container(manifest["spec"])
    if output is not None and master.output is None:
        raise XgbctlError(f"job {job.name} has no {OUTPUT} argument to replace")
    is_elsewhere = output is not None and output.rstrip("/") != (master.output or "").rstrip("/")
    if job.succeeded and not (is_elsewhere or overwrite):
        result = job.progress.model or master.output
        raise XgbctlError(
            f"job {job.name} has succeeded, and would replace {result or 'whatever it wrote'}: "
            f"give {f'a new {OUTPUT}, or ' if master.output else ''}{OVERWRITE}"
        )
    for container in main_containers(manifest["spec"]):
        if output is not None:
            container.set_output(output)
        # Leave to overwrite one place is no leave to overwrite another.
        if container.writer and (overwrite or is_elsewhere):
            container.set_overwrite(overwrite)
    return checked(manifest)


async def rehearse(session: Session, manifest: Json) -> None:
    """The server gets as far as the clash of names only if all else has let the job in."""
    try:
        await session.create(manifest, dry_run=True)
    except AlreadyExistsError:
        return
    except ApiError as error:
        message = f"the job would be refused, so it is left as it was: {error}"
        raise ApiError(error.code, message) from error


async def let_pods_go(session: Session, old: Job) -> None:
    """The operator would wait for them too, but warn meanwhile that their names are taken."""
    with contextlib.suppress(TimeoutError, ApiError):
        async with asyncio.timeout(_POD_SECONDS):
            while await session.all(pods_of(old), Pod):  # noqa: ASYNC110 (too brief for a watch)
                await asyncio.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def kept_safe(manifest: Json, command: Callable[..., str]) -> Iterator[None]:
    """Between a delete and a create, a file is the only copy. It stays unless both succeed."""
    name = manifest["metadata"]["name"]
    try:
        descriptor, path = tempfile.mkstemp(prefix=f"xgbctl-rerun-{name}-", suffix=".json")
        with os.fdopen(descriptor, "wb") as file:
            file.write(msgspec.json.format(msgspec.json.encode(manifest)))
    except OSError as error:
        raise XgbctlError(f"cannot save a copy of job {name}: {error}") from error
    try:
        yield
    except (XgbctlError, KeyboardInterrupt) as error:
        again = command("xgbctl", "submit", "-f", path)
        what = str(error) or "interrupted"
        raise XgbctlError(f"{what}. The job's manifest is saved; run: {again}") from error
    Path(path).unlink()
