"""A checkpoint is one safetensors file, replaced whole: weights, optimiser state, step and time."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.optim import Optimizer

from vla.models.vla import VLA
from vla_configs.storage import write_atomically
from vla_configs.versions import Record, current, upgraded
from vla_safety.errors import InputError


def _with_unknown_times(metadata: Record) -> Record:
    return metadata | {"milliseconds": 0, "saved_at": None}


_UPGRADES = (_with_unknown_times,)  # of its metadata


@dataclass(frozen=True)
class Checkpoint:
    """A stage's weights and optimisers at one step."""

    step: int
    tensors: dict[str, Tensor]
    seconds: float  # that its steps took, over all resumptions
    saved_at: int | None  # Unix time

    def restore(self, model: nn.Module, optimisers: Sequence[Optimizer] = ()) -> None:
        load_weights(model, self._under("model/"))
        for number, optimiser in enumerate(optimisers):
            saved = optimiser.state_dict()
            for key, tensor in self._under(f"optimiser{number}/").items():
                parameter, name = key.split("/")
                saved["state"].setdefault(int(parameter), {})[name] = tensor
            optimiser.load_state_dict(saved)

    def _under(self, prefix: str) -> dict[str, Tensor]:
        return {key.removeprefix(prefix): t for key, t in self.tensors.items() if key.startswith(prefix)}


def load_weights(model: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Refuse weights of another shape, as when a pretrained part or the number of joints has changed."""
    if {n: w.shape for n, w in weights.items()} != {n: w.shape for n, w in _weights(model).items()}:
        raise InputError(
            "the saved weights do not fit the model; use the same pretrained parts and joints, or train anew"
        )
    model.load_state_dict(weights, strict=False)


def _weights(model: nn.Module) -> dict[str, Tensor]:
    return model.learned() if isinstance(model, VLA) else model.state_dict()


def save_checkpoint(
    path: Path, step: int, model: nn.Module, optimisers: Sequence[Optimizer], seconds: float = 0.0
) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in _weights(model).items()}
    for number, optimiser in enumerate(optimisers):
        for parameter, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser{number}/{parameter}/{name}": t for name, t in state.items()}
    numbers = {
        "version": current(_UPGRADES),
        "step": step,
        "milliseconds": 1e3 * seconds,
        "saved_at": time.time(),
    }
    write_atomically(path, save(tensors, {key: f"{number:.0f}" for key, number in numbers.items()}))


def load_checkpoint(path: Path) -> Checkpoint:
    try:
        with safe_open(path, "pt") as file:
            metadata, names = file.metadata() or {}, file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot read the checkpoint {path} ({error}); copy it again, or train") from None
    numbers = {key: int(text) for key, text in metadata.items() if text.isdecimal()}
    known = upgraded(numbers, _UPGRADES, path)
    return Checkpoint(known["step"], tensors, known["milliseconds"] / 1e3, known["saved_at"])
