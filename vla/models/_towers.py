"""OpenVLA's vision: frozen pretrained towers, fused along channels on one grid."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from vla.models.config import FUSED_STRIDE, TowerConfig
from vla.models.hub import WEIGHTS_ONLY, loading, revision
from vla_safety.errors import InputError


class FusedTowers(nn.Module):
    """Pretrained towers as one: RGB uint8 (B, H, W, 3) -> features (B, H / 16, W / 16, channels)."""

    def __init__(self, configs: Sequence[TowerConfig]) -> None:
        super().__init__()
        towers = [_Tower(config) for config in configs]
        self.towers, self.channels = nn.ModuleList(towers), sum(tower.channels for tower in towers)
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        pixels = images.permute(0, 3, 1, 2).float() / 255
        grid = [side // FUSED_STRIDE for side in pixels.shape[2:]]
        parts = [_resampled(tower(pixels), grid).permute(0, 2, 3, 1) for tower in self.towers]
        # Towers' scales differ by orders of magnitude, and from layer to layer.
        return torch.cat([functional.layer_norm(part, part.shape[-1:]) for part in parts], dim=-1)


class _Tower(nn.Module):
    """One vision transformer, cut short. Pixels (B, 3, H, W) in 0..1 -> patches (B, C, h, w)."""

    mean: Tensor
    spread: Tensor

    def __init__(self, config: TowerConfig) -> None:
        from transformers import AutoModel
        from transformers.utils import cached_file

        super().__init__()
        name, pinned = config.pretrained, revision(config.pretrained)
        with loading(name):
            model = AutoModel.from_pretrained(name, revision=pinned, dtype=torch.float32, **WEIGHTS_ONLY)
            scaling = json.loads(
                Path(cached_file(name, "preprocessor_config.json", revision=pinned)).read_text()
            )
        model = getattr(model, "vision_model", model)
        self._siglip = model.config.model_type == "siglip_vision_model"
        if not (self._siglip or model.config.model_type.startswith("dinov2")):
            raise InputError(f"{name} is a {model.config.model_type}; name a DINOv2 or SigLIP as a tower")
        layers = model.encoder.layers if self._siglip else model.encoder.layer
        if (config.layers or 0) > len(layers):
            raise InputError(f"{name} has {len(layers)} layers; keep at most that many")
        self.embeddings, self.layers = model.embeddings, layers[: config.layers or -1]
        self.channels: int = model.config.hidden_size
        self._patch: int = model.config.patch_size
        for buffer, key in (("mean", "image_mean"), ("spread", "image_std")):
            self.register_buffer(buffer, torch.tensor(scaling[key])[:, None, None], persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        rows, columns = (round(side / self._patch) for side in pixels.shape[2:])
        pixels = (_resampled(pixels, [rows * self._patch, columns * self._patch]) - self.mean) / self.spread
        options = {"interpolate_pos_encoding": True} if self._siglip else {}
        hidden = self.embeddings(pixels, **options)
        for layer in self.layers:
            hidden = layer(hidden, attention_mask=None)
        patches: Tensor = hidden[:, -rows * columns :]  # a class token and registers come first
        return patches.mT.unflatten(2, (rows, columns))


def _resampled(maps: Tensor, size: list[int]) -> Tensor:
    return maps if list(maps.shape[2:]) == size else functional.interpolate(maps, size, mode="bilinear")
