"""The optimisation loop that all stages share."""

import ctypes
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.tensorboard import SummaryWriter

from vla.train._checkpoint import load_checkpoint, save_checkpoint
from vla.train._muon import Muon
from vla.train.config import Optimisation
from vla_safety.errors import InputError

# Given a step's number, that step's named losses. They are summed.
Losses = Callable[[int], dict[str, Tensor]]
# Told the stage's name, the steps done, the steps in all, and the recent mean loss if it has one.
Progress = Callable[[str, int, int, float | None], None]
# Told the steps done, the recent mean loss and the seconds left. It gives more figures for TensorBoard.
Check = Callable[[int, float, float], dict[str, float]]

_LOG_EVERY = 50
_WARM_UP, _COOL_DOWN = 0.02, 0.6  # shares of the run


def counting(progress: Progress, stage: str) -> Callable[[int, int], None]:
    """For a stage that has no loss."""
    return lambda done, total: progress(stage, done, total, None)


@dataclass(frozen=True)
class Trainer:
    """The loop that fits each stage of a run, from its last checkpoint on.

    A step's batch depends on its number alone, so a resumed run ends with the same weights.
    """

    folder: Path
    config: Optimisation
    accelerator: Accelerator
    progress: Progress

    def fit(
        self,
        stage: str,
        model: nn.Module,
        losses: Losses,
        steps: int,
        since: int = 0,
        check: Check | None = None,
    ) -> None:
        """The learning rate warms up and cools down between the steps `since` and `steps`."""
        accelerator, path = self.accelerator, self.folder / f"{stage}.safetensors"
        optimisers, first, spent = _optimisers(model.to(accelerator.device)), 0, 0.0
        if path.exists():
            checkpoint = load_checkpoint(path)
            checkpoint.restore(model, optimisers)
            first, spent = checkpoint.step, checkpoint.seconds
        accelerator.wait_for_everyone()  # none may read a checkpoint that this run wrote

        with _tuned_process(), ExitStack() as stack:
            if accelerator.is_main_process:
                board = stack.enter_context(
                    SummaryWriter(self.folder / "tensorboard" / stage, purge_step=first + 1)
                )
            recent: list[dict[str, float]] = []
            began = saved_at = time.monotonic()
            for done in range(first + 1, steps + 1):
                position = (done - 0.5 - since) / (steps - since)
                recent.append(self._step(model, optimisers, losses, done - 1, position))
                if not accelerator.is_main_process:
                    recent.clear()
                    continue
                if done % _LOG_EVERY == 0 or done == steps:
                    means = {name: sum(row[name] for row in recent) / len(recent) for name in recent[0]}
                    loss = sum(means.values())
                    left = (time.monotonic() - began) * (steps - done) / (done - first)
                    figures = {f"loss/{name}": value for name, value in means.items()}
                    for name, value in (figures | (check(done, loss, left) if check else {})).items():
                        board.add_scalar(name, value, done)
                    self.progress(stage, done, steps, loss)
                    recent.clear()
                if done == steps or time.monotonic() - saved_at > self.config.checkpoint_seconds:
                    save_checkpoint(path, done, model, optimisers, spent + time.monotonic() - began)
                    board.flush()
                    saved_at = time.monotonic()

    def _step(
        self, model: nn.Module, optimisers: list[Optimizer], losses: Losses, step: int, position: float
    ) -> dict[str, float]:
        accelerator = self.accelerator
        with mixed_precision(accelerator.device, self.config.precision):
            named = losses(step)
        accelerator.backward(torch.stack(list(named.values())).sum())
        gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
        if accelerator.num_processes > 1:  # one exchange of everything; little is trained
            mean = accelerator.reduce(torch.cat([gradient.flatten() for gradient in gradients]), "mean")
            for gradient, part in zip(gradients, mean.split([g.numel() for g in gradients]), strict=True):
                gradient.copy_(part.view_as(gradient))
        if not nn.utils.clip_grad_norm_(model.parameters(), 2.0).isfinite():
            raise InputError(f"training diverged at step {step}; check the data, or lower learning_rate")
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = self.config.learning_rate * _schedule(position)
            optimiser.step()
            optimiser.zero_grad()
        return {name: loss.item() for name, loss in named.items()}


def _optimisers(model: nn.Module) -> list[Optimizer]:
    """Muon for the hidden matrices, and AdamW for the rest."""
    matrices: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            hidden = parameter.ndim == 2 and not name.endswith(("head.weight", "positions.weight"))
            (matrices if hidden else others).append(parameter)
    return [
        Muon(matrices, torch.bfloat16 if _has_bfloat16(matrices[0].device) else torch.float32),
        torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0.0, fused=True),
    ]


def _schedule(position: float) -> float:
    return min(position / _WARM_UP, 1.0, (1 - position) / _COOL_DOWN)


def mixed_precision(device: torch.device, precision: str) -> torch.autocast:
    """bfloat16 where the processor has instructions for it; elsewhere it would be slower."""
    return torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device) and precision == "auto")


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def _tuned_process() -> Iterator[None]:
    """Denormal floats and page faults on freshly mapped memory are a large share of a CPU step."""
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, libc = -1, -3, ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 1 << 29)
        libc.mallopt(mmap_threshold, 1 << 25)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
