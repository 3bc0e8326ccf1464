"""The page's Retrain and Undo, and the retraining that follows an upgrade."""

import asyncio
import json
import logging
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .. import safe_files
from ..daemon.settings import Config
from ..daemon.supervisor import Daemon
from ..errors import AedstreamError
from ..store.models import RetrainedModels
from .corrections import Corrections

log = logging.getLogger(__name__)
# Nothing listens meanwhile. With compiling, this stays within the time that systemd gives a start.
_UPGRADE_WITHIN_S = 240


async def _train(corrections: Path, models: RetrainedModels, output: Path) -> list[Any]:
    current = await asyncio.to_thread(models.latest) or models.base
    own_labels = await asyncio.to_thread(models.own_labels)
    command = [sys.executable, "-P", "-m", f"{__package__}.retrain"]
    paths = [corrections, models.base, current, output]
    process = await asyncio.create_subprocess_exec(
        *command,
        *paths,
        *own_labels,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        results, errors = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        lines = errors.decode(errors="replace").splitlines() or ["training was killed"]
        raise AedstreamError(lines[-1])
    return json.loads(results)


def retrain_after_upgrade(config: Config) -> None:
    """Give a new built-in model the corrections that the one before it had.

    Call it before the daemon is made, because the settings may name labels that were taught.
    """
    if not config.store or all(source.model for source in config.sources):
        return
    models = RetrainedModels(config.store.path, None)
    corrections = Corrections(config.store.path)
    if not models.is_left_behind() or not corrections.counts():
        return
    log.info("the built-in model is new; retraining it on your corrections before listening")
    try:
        with TemporaryDirectory(prefix=".training-", dir=models.make_root()) as work:
            output = Path(work, "upgraded.aed")
            training = _train(corrections.folder, models, output)
            asyncio.run(asyncio.wait_for(training, _UPGRADE_WITHIN_S))
            models.add(output)
    except TimeoutError:
        log.error("retraining was stopped after %d s", _UPGRADE_WITHIN_S)
    except (AedstreamError, OSError) as error:
        log.error("retraining failed: %s", error)
    else:
        log.info("the new built-in model has your corrections")


class Retrainer:
    """Trains in another process, one model for each that the sources were configured with."""

    def __init__(self, daemon: Daemon, store: Path, corrections: Path) -> None:
        self._daemon = daemon
        self._store = store
        self._corrections = corrections
        self.running = False
        self.outcome: dict[str, Any] = {}

    def _by_base(self) -> list[RetrainedModels]:
        bases = dict.fromkeys(source.model for source in self._daemon.config.sources)
        return [RetrainedModels(self._store, base) for base in bases]

    def _by_content(self) -> list[RetrainedModels]:
        """Copies of one base share their retrained models, so they count once."""
        return list({models.folder(): models for models in self._by_base()}.values())

    def describe(self) -> dict[str, Any]:
        # Read first, so that what follows is never older than the end of a training.
        state = {"running": self.running} | self.outcome
        can_undo = False
        notices = []
        for models in self._by_base():
            # A base's file may have gone since the daemon loaded it.
            with suppress(AedstreamError):
                if models.latest():
                    can_undo = True
                notices.append(models.notice())
        notice = ". ".join(filter(None, notices))
        return state | {"can_undo": can_undo, "notice": notice or None}

    async def retrain(self) -> None:
        """The caller sets running. Nothing changes unless every model is trained and accepted."""
        try:
            self.outcome = {"results": await self._retrain_all()}
        except (AedstreamError, OSError) as error:
            self.outcome = {"error": str(error)}
        finally:
            self.running = False

    async def _retrain_all(self) -> list[Any]:
        families = await asyncio.to_thread(self._by_content)
        results = []
        with TemporaryDirectory(prefix=".training-", dir=families[0].make_root()) as work:
            outputs = [Path(work, f"{index}.aed") for index in range(len(families))]
            for models, output in zip(families, outputs, strict=True):
                results += await _train(self._corrections, models, output)
            with ExitStack() as on_failure:
                for models, output in zip(families, outputs, strict=True):
                    on_failure.callback(models.add(output).unlink)
                await self._swap()
                on_failure.pop_all()
        for models in families:
            models.prune()
        return results

    async def _swap(self) -> None:
        await asyncio.to_thread(self._daemon.reload, self._daemon.config)

    async def undo(self) -> None:
        if self.running:
            raise AedstreamError("training is under way")
        undone = {}
        with ExitStack() as on_failure:
            for models in self._by_content():
                latest = models.latest()
                if latest:
                    undone[models] = models.withdraw(latest)
                    on_failure.callback(safe_files.move, undone[models], latest)
            if not undone:
                raise AedstreamError("there is nothing to undo")
            await self._swap()
            on_failure.pop_all()
        for models, path in undone.items():
            models.prune(keep_undone=path)
        self.outcome = {}
