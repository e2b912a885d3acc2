"""Asking one loaded model for many items at once, and keeping only the answers that it really made."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from lemon_widgets.models.loading import Loader, Target
from lemon_widgets.runner.batch import Item, Outcome
from lemon_widgets.runner.worker import Worker

# Replies that arrive within this time share one look at the server, one lock and one fsync.
_SECONDS_BETWEEN_WRITES = 0.1
_LAST_LOOK_SECONDS = 2


class Pool:
    """Runs several workers side by side.

    Another client can make a server load other options, or other weights, between any two requests.
    So an answer counts only once the server has been seen to run the same model and options after giving it.
    """

    def __init__(
        self,
        loader: Loader,
        keep: Callable[[list[tuple[Item, Target]]], None],
        *,
        probes: bool,
        is_scored: bool,
    ) -> None:
        """`keep` is given the items that count. With `probes`, a server that keeps failing is tested for being down.

        With `is_scored`, a failure would count as a wrong answer, so the server is also tested if the last request failed.
        """
        self._loader, self._keep, self._probes, self._is_scored = loader, keep, probes, is_scored
        self._arrived: list[tuple[Item, Worker, Outcome]] = []

    async def ask(self, work: list[tuple[Item, Worker]], at_once: int) -> bool:
        """Returns False if the model changed meanwhile. The items that were not confirmed then have no outcome."""
        waiting = iter(work)
        tasks = running = {asyncio.create_task(self._work(waiting)) for _ in range(min(at_once, len(work)))}
        try:
            while running:
                ended, running = await asyncio.wait(
                    running, timeout=_SECONDS_BETWEEN_WRITES, return_when=asyncio.FIRST_EXCEPTION
                )
                if not await self._confirm():
                    return False
                for task in ended:
                    task.result()
            for worker in {worker for _, worker in work} if self._is_scored else ():
                await worker.probe(1)
                if worker.down:
                    raise worker.down
        except BaseException:
            await _ended(tasks)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._confirm(), _LAST_LOOK_SECONDS)
            raise
        finally:
            await _ended(tasks)
            self._arrived = []
        return True

    async def _work(self, waiting: Iterator[tuple[Item, Worker]]) -> None:
        for item, worker in waiting:
            outcome = None if worker.down else await worker.ask(item.request)
            if outcome and self._probes:
                await worker.note(outcome.error)
            if outcome and not (outcome.error and worker.down):
                self._arrived.append((item, worker, outcome))
            if worker.down:
                raise worker.down

    async def _confirm(self) -> bool:
        if not (arrived := list(self._arrived)):
            return True
        if not await self._loader.still_runs(arrived[0][1].target):
            return False
        del self._arrived[: len(arrived)]
        for item, _, outcome in arrived:
            item.outcome = outcome
        self._keep([(item, worker.target) for item, worker, _ in arrived])
        return True


async def _ended(tasks: set[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
