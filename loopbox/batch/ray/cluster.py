"""Runs as Ray tasks. Ray schedules them, and runs a lost worker's task again.

The source is recorded here, so a node needs no shared disk and no login to a repository. No key travels: each node
uses its own environment.
"""

import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

from loopbox.agent.model import Remark
from loopbox.agent.stops import Stop
from loopbox.base.deadline import Cancelled, Deadline, in_background
from loopbox.base.errors import InputError, SandboxError
from loopbox.base.text import one_line, readable
from loopbox.base.tree import remove_tree
from loopbox.batch.executors import Begun, circumstances
from loopbox.record.events import Copied, Entry, Event, Inputs, Stopped
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder, append
from loopbox.runner.inputs import source_of
from loopbox.runner.mounts import kept_mounts
from loopbox.runner.provenance import confined, is_own, require_plain_files
from loopbox.runner.run import Caller, new_run
from loopbox.runner.verify import diff_of_branch, job_to_verify, read_patch
from loopbox.settings.config import Options
from loopbox.settings.job import Job, Proposal
from loopbox.workspaces.baseline import Baseline

from .parcels import parcels, pieces, unpack

try:
    import ray
    from ray.exceptions import RayError, RayTaskError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ImportError:
    raise InputError("--ray needs Ray, here and on every node. Install loopbox with its extra: loopbox[ray]") from None

from .node import EXCHANGE_SECONDS, Mailbox, RunRequest, RunResponse, hidden_name, run_on_node, travels

_CONNECTING = 60
_WINDING_DOWN = 60
"""Seconds that a stopped task has to send its work back."""


@contextmanager
def open_cluster(address: str, deadline: Deadline) -> Iterator["RayExecutor"]:
    """Joins a cluster that is running, and never starts one. A connection of the caller's own is used as it is."""
    if ray.is_initialized():
        yield RayExecutor()
        return
    _check_address(address)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # In another thread, so that the wait can be given up.
    joining = in_background(lambda: ray.init(address, log_to_driver=False, logging_level=logging.ERROR))
    try:
        Deadline(_CONNECTING, deadline).result(joining)
    except (Exception, Cancelled) as error:
        deadline.check()
        said = "no answer" if isinstance(error, Cancelled) else one_line(str(error), 300)
        raise SandboxError(f"Cannot join the Ray cluster at {address} ({said}). Check it with `ray status`.") from None
    if threading.current_thread() is threading.main_thread() and (ours := signal.getsignal(signal.SIGTERM)):
        signal.signal(signal.SIGTERM, ours)  # Ray's C++ core has put its own in front, which aborts.
    try:
        yield RayExecutor()
    finally:
        ray.shutdown()


def _check_address(address: str) -> None:
    """Ray itself tries a wrong address for minutes."""
    if address == "auto":
        return
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        host, port = url.hostname, url.port
    except ValueError:
        host = port = None
    if not (host and port):
        raise InputError(f"--ray takes HOST:PORT of a running cluster's head, or auto, but is {one_line(address)!r}.")
    try:
        socket.create_connection((host, port), timeout=10).close()
    except OSError as error:
        remedy = "Start one with `ray start --head`, or check the address."
        raise SandboxError(f"No Ray cluster answers at {address}: {error.strerror or error}. {remedy}") from None


class RayExecutor:
    def __init__(self) -> None:
        beside_us = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        mailbox: Any = ray.remote(Mailbox)
        options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": -1, "scheduling_strategy": beside_us}
        self._mailbox = mailbox.options(**options).remote()
        self._task: Any = ray.remote(run_on_node).options(num_cpus=1, scheduling_strategy="SPREAD")
        self.workers = max(1, int(ray.cluster_resources().get("CPU", 0)))

    def start(self, job: Job, inputs: Inputs, caller: Caller, begun: Begun) -> Receipt:
        if job.proposal:
            return self._verify(job, job.proposal, inputs, caller, begun)
        with new_run(job.model_copy(update={"secret": ()}), caller, inputs=inputs) as run:
            begun(run.folder)
            _copy_from_host(run.folder, job, inputs, caller, run.emit)
        return self._send(run.folder, inputs, circumstances(job), caller)

    def _verify(self, job: Job, proposal: Proposal, inputs: Inputs, caller: Caller, begun: Begun) -> Receipt:
        patch, ref = proposal.patch, proposal.ref
        diff = read_patch(patch, job.max_patch_size) if patch else None
        job, judged = job_to_verify(job, diff, ref), f"patch {patch.name}" if patch else f"branch {ref}"
        with new_run(job.model_copy(update={"secret": ()}), caller, "verify", inputs, judged=judged) as run:
            begun(run.folder)
            _copy_from_host(run.folder, job, inputs, caller, run.emit)
            if ref:
                diff = diff_of_branch(run, ref, Deadline(job.max_seconds, caller.deadline))
        return self._send(run.folder, inputs, circumstances(job), caller, diff=diff, exact=bool(ref))

    def resume(self, folder: RunFolder, job: Job, caller: Caller) -> Receipt:
        """A node trusts what it is sent, so a run from elsewhere is judged here."""
        require_plain_files(folder)
        changes = circumstances(job)
        with folder.held():
            ledger = folder.ledger()
            if not is_own(folder, ledger):
                stored = ledger.started.job
                allowed = confined(folder, ledger, stored, changes, job.model_dump())
                changes |= {name: value for name, value in allowed.items() if value != stored.get(name)}
            if not ledger.origin:
                with folder.appending() as trace:
                    _copy_from_host(
                        folder,
                        job,
                        ledger.started.inputs,
                        caller,
                        lambda event: append(trace, Entry(time.time(), event)),
                    )
        return self._send(folder, ledger.started.inputs, changes, caller)

    def _send(self, folder: RunFolder, inputs: Inputs, changes: Options, caller: Caller, **subject: Any) -> Receipt:
        """`subject` has the fields of a request that say what to verify."""
        changes = {name: value for name, value in changes.items() if name != "repo"}  # It may hold a login.
        hidden = (
            pieces(file.source, hidden_name(number, place))
            for number, check in enumerate(inputs.checks)
            for place, file in enumerate(check.files)
        )
        with folder.held():
            loose = chain(pieces(folder.path, folder.path.name, lambda path: travels(folder, path)), *hidden)
            stored = [ray.put(parcel) for parcel in parcels(loose)]
            # By reference, since a task's own arguments are part of its record in Ray.
            request = ray.put(RunRequest(folder.path.name, changes, stored, **subject))
            response = self._await(self._task.remote(request, self._mailbox), folder.path.name, caller)
            for entry in response.events:
                caller.listen(entry)
            if response.node_unfit:
                stop = Stop("sandbox_error", f"A node of the cluster cannot run jobs. {response.refusal}", lasting=True)
                caller.listen(Entry(time.time(), Stopped(stop)))
            elif response.refusal:
                raise InputError(response.refusal)
            _store_response(folder, response)
        return folder.receipt()

    def _await(self, task: Any, run: str, caller: Caller) -> RunResponse:
        heard, patience = False, None
        while True:
            done, _ = ray.wait([task], timeout=EXCHANGE_SECONDS)
            with suppress(RayError):
                for entry in ray.get(self._mailbox.collect.remote(run, caller.deadline.over), timeout=10):
                    heard = True
                    caller.listen(entry)
            if done:
                break
            if caller.deadline.over:  # A task that was never heard from may be waiting for a free node.
                patience = patience or Deadline(_WINDING_DOWN if heard else 8 * EXCHANGE_SECONDS)
                if patience.over:
                    ray.cancel(task, force=True)
                    return RunResponse()
        try:
            response: RunResponse = ray.get(task)
        except RayTaskError as error:
            said = one_line(readable(str(error)).strip().rpartition("\n")[2], 300)
            return RunResponse(
                refusal=f"{said}. Each node needs this version of loopbox, and free space.", node_unfit=True
            )
        except RayError as error:
            said = one_line(readable(str(error)), 300)
            raise SandboxError(f"Ray gave the job up ({said}). Check the nodes, then run the batch again.") from None
        return response


def _copy_from_host(folder: RunFolder, job: Job, inputs: Inputs, caller: Caller, emit: Callable[[Event], None]) -> None:
    """The mounts and the source, which a node would look for on its own disk."""
    folder.scratch.mkdir(exist_ok=True)
    kept_mounts(job, folder, inputs, caller.exclude, caller.deadline, lambda text: emit(Remark(text)))
    if not job.repo_in_image:
        remove_tree(folder.baseline)
        source = source_of(job, inputs, caller.exclude)
        emit(Copied(Baseline.record(source, folder.baseline, Deadline(job.max_seconds, caller.deadline))[1]))


def _store_response(folder: RunFolder, response: RunResponse) -> None:
    """Each file by rename, and the receipt last, so that a kill leaves a run that can go on."""
    remove_tree(folder.scratch)
    unpack(response.files, folder.scratch)
    arrived = folder.scratch / folder.path.name
    order = {folder.trace.name: 1, "receipt.json": 2}
    for path in sorted(arrived.rglob("*"), key=lambda path: (order.get(path.name, 0), path)):
        target = folder.path / path.relative_to(arrived)
        if path.is_dir():
            target.mkdir(exist_ok=True)
        else:
            path.replace(target)
    remove_tree(folder.scratch)
