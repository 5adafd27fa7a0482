"""A whole run: hold days out, train, keep the best weights, survive a kill, and report."""

import json
import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from rich.progress import Progress

from raincast.forecasting import Nowcaster
from raincast.networks import weights
from raincast.networks.architectures import Network, count
from raincast.training import checkpoint, days
from raincast.training.checkpoint import Checkpoint
from raincast.training.dataset import Run
from raincast.training.loop import Loop, Losses
from raincast.training.process_group import ProcessGroup
from raincast.training.recipes import HOLDOUT, Recipe
from raincast.training.validation import Validation, pooled_csi, verdict

REPORTS, MIN_STEPS_APART = 10, 100
CASES, FINAL_CASES = 40, 160
CHECKPOINT_SECONDS, CHECKPOINT_SHARE = 5, 0.02  # the least time apart, and the most of the run spent on them


class Session:
    """`start` is the file that the network came from. `source` tells this data set from others, as JSON."""

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        output: Path,
        group: ProcessGroup,
        *,
        holdout: float = HOLDOUT,
        start: Path | None = None,
        source: object = None,
        workers: int = 0,
    ) -> None:
        self._network, self._recipe, self._output, self._group = network, recipe, output, group
        self._holdout, self._start, self._path = holdout, start, checkpoint.path_for(output)
        self._workers = workers
        self._console = group.console()
        self._say, self._best_csi = self._console.print, 0.0
        self._before = self._nowcaster(weights.load(start)[0].to(group.device)) if start else None
        plan = asdict(recipe) | {
            "architecture": network.architecture,
            "config": asdict(network.config),
            "init": start and start.resolve(),
            "holdout": holdout,
            "archive": source,  # the key that checkpoints have for it
        }
        del plan["bfloat16"]  # a run may move to another kind of processor
        self._plan = json.loads(json.dumps(plan, default=str))
        resumed = group.rank == 0 and self._path.exists() and not (start and start.samefile(self._path))
        self._found = group.gather(Checkpoint.read(self._path, self._plan) if resumed else None)[0]

    def run(self, runs: Sequence[Run]) -> None:
        state = self._found or Checkpoint(self._plan, days.choose_days(runs, self._holdout))
        split = days.split(runs, state.days)
        self._describe(runs, split)
        loop = Loop(self._network, split.training, self._recipe, self._group, self._workers)
        cases = Validation(split.held_out, CASES, self._network.grid, self._group) if split.held_out else None
        if self._found:
            self._resume(loop, state, cases)
        self._train(loop, state, cases)
        if state.best_step:
            self._network.load_state_dict(state.tensors["best"])
        self._finish(split, state.best_step or loop.step, loop.step)

    def _resume(self, loop: Loop, state: Checkpoint, cases: Validation | None) -> None:
        self._say(f"Resuming {self._path} after {state.step} updates")
        if cases and state.best_step:  # scored afresh, because the data may have changed
            self._network.load_state_dict(state.tensors["best"])
            self._best_csi = cases.csi(self._nowcaster(self._network))
        else:
            state.best_step = 0
        state.restore(loop)

    def _train(self, loop: Loop, state: Checkpoint, cases: Validation | None) -> None:
        recent: list[Losses] = []
        stage, due = int(loop.progress * REPORTS), time.monotonic() + CHECKPOINT_SECONDS
        title = f"Training {self._network.architecture} ({count(self._network):,} parameters)"
        with Progress(console=self._console) as bar:
            task = bar.add_task(f"{title} on {self._group.device}", total=1)
            for losses in loop:
                recent.append(losses)
                bar.update(task, completed=loop.progress)
                passed, stage, last = stage, int(loop.progress * REPORTS), loop.progress == 1
                if last or (stage > passed and loop.step >= state.reported_step + MIN_STEPS_APART):
                    state.reported_step = loop.step
                    self._review(Losses(*np.mean(recent, 0)), state, cases)
                    recent.clear()
                # The last one guards the closing comparison, which can take minutes.
                if self._group.rank == 0 and ((now := time.monotonic()) > due or (last and cases)):
                    state.write(self._path, loop)
                    due = now + max(CHECKPOINT_SECONDS, (time.monotonic() - now) / CHECKPOINT_SHARE)

    def _review(self, losses: Losses, state: Checkpoint, cases: Validation | None) -> None:
        """Report on the weights as they are, and keep them if they are the best yet."""
        line = f"update {state.reported_step}: loss {losses.error:.4f}"
        if losses.auxiliary:
            line += f" + {losses.auxiliary:.4f} auxiliary"
        if cases:
            csi = cases.csi(self._nowcaster(self._network))
            line += f", validation CSI {csi:.3f}"
            if csi >= self._best_csi:
                line += " (best)"
                self._best_csi, state.best_step = csi, state.reported_step
                state.tensors["best"] = deepcopy(self._network.state_dict())
        self._say(line)

    def _finish(self, split: days.Split, kept: int, steps: int) -> None:
        outcome, worse = "", False
        if split.held_out:
            cases = Validation(split.held_out, FINAL_CASES, self._network.grid, self._group)
            csi = pooled_csi(new := cases.counts(self._nowcaster(self._network)))
            others = (
                f"{name} {cases.csi(Nowcaster.load(name, self._group.device)):.3f}"
                for name in ("extrapolation", "persistence")
            )
            self._say(f"Mean CSI of {len(cases)} held-out forecasts: {csi:.3f}; {', '.join(others)}")
            if self._before and len(new):
                old = cases.counts(self._before)
                outcome, worse = verdict(new, old), csi < pooled_csi(old)
        elif self._before:
            outcome = "With no held-out day, the new weights cannot be compared with the starting ones."
        if self._group.rank == 0:
            if worse and self._start and self._output.exists() and self._output.samefile(self._start):
                self._say(f"Left {self._output} as it was, because it scored higher")
            else:
                weights.save(self._network, self._output, steps=kept)
                self._say(
                    f"Wrote {self._output} after {steps} updates" + f", as of update {kept}" * (kept < steps)
                )
            self._path.unlink(missing_ok=True)
        if outcome:
            self._say(outcome)

    def _describe(self, runs: Sequence[Run], split: days.Split) -> None:
        total, training, held_out = (sum(map(len, part)) for part in (runs, split.training, split.held_out))
        if not held_out:
            reason = ": that takes two rainy days, with different storms" if self._holdout else ""
            self._say(f"Training on all {training} scans, with no validation{reason}")
            return
        dates = [f"{datetime.fromtimestamp(day * days.DAY, UTC):%F}" for day in split.days]
        plural = "s" * (len(dates) > 1)
        self._say(
            f"Training on {training} scans. Held out {held_out} on {len(dates)} day{plural}, "
            f"and left {total - training - held_out} between the two. The day{plural}: {', '.join(dates)}"
        )

    def _nowcaster(self, network: Network) -> Nowcaster:
        return Nowcaster(network.eval(), network.architecture, self._group.device)
