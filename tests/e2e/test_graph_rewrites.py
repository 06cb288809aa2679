"""Rewrites that would be right for the example, which is all that loading compares, and wrong for
other inputs. Each model changes tensors in place only for values far above the example's."""

from collections.abc import Iterator

import pytest
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from checks import assert_close, processor_tiers, save
from layer_models import conv
from support.daemon import Daemon, npy

pytestmark = [pytest.mark.cpu_only, pytest.mark.answers]
ANY_RANGE = {"input": {"color": "rgb", "max_side": 48, "check_range": False}}


class Layers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.one, self.other = conv(3, 8), conv(3, 8)


class ChangedGate(Layers):
    def forward(self, x: Tensor) -> Tensor:
        y = self.one(x)
        gate = y.sigmoid()
        gate.masked_fill_(y > 20, 0)
        return y * gate


class ChangedRamp(Layers):
    def forward(self, x: Tensor) -> Tensor:
        y = self.one(x)
        shifted = y + 3
        shifted.masked_fill_(y > 20, 0)
        return y * F.relu6(shifted) / 6


class ChangedErf(Layers):
    def forward(self, x: Tensor) -> Tensor:
        y = self.one(x)
        scaled = y * 0.7071067811865476
        scaled.masked_fill_(y > 20, 0)
        return y * 0.5 * (scaled.erf() + 1)


class WriteThroughFlatten(Layers):
    """With channels last, flatten would copy."""

    def forward(self, x: Tensor) -> Tensor:
        y = self.one(x).sin() * self.other(x)
        flat = y.flatten(1)
        flat.masked_fill_(flat > 20, 0)
        return y


class WriteToCopy(Layers):
    """With channels last, contiguous would not copy."""

    def forward(self, x: Tensor) -> Tensor:
        y = self.one(x)
        pixels = y.permute(0, 2, 3, 1).contiguous()
        pixels.masked_fill_(pixels > 20, 0)
        return y + pixels.permute(0, 3, 1, 2)


class ViewInRareBranch(Layers):
    def forward(self, x: Tensor) -> Tensor:
        y = self.one(x)
        if bool(x.max() > 20):
            y = self.other(x)
            y.view(-1)[::2] = 0
        return y


class ViewOfEitherBranch(Layers):
    def forward(self, x: Tensor) -> Tensor:
        y = self.other(x).relu() if bool(x.max() > 20) else self.one(x)
        flat = y.reshape(y.size(0), -1)
        flat.masked_fill_(flat > 20, 0)
        return y


class RankChangedInPlace(Layers):
    def forward(self, x: Tensor) -> Tensor:
        y = self.one(x)
        if bool(x.max() > 20):
            y.unsqueeze_(1)
        return y.flatten(1) * y.dim()


class GridsFromSizes(Layers):
    """One grid may be kept for the next request, and the other may not."""

    def forward(self, x: Tensor) -> Tensor:
        y = self.one(x)
        columns = torch.arange(y.size(3)).float()
        rows = torch.arange(y.size(2)).float()
        rows[1:].add_((x.max() > 20).float() * 50)
        return y + columns + rows[:, None]


MODELS = {model.__name__: model for model in Layers.__subclasses__()}
Served = tuple[Daemon, dict[str, nn.Module]]


@pytest.fixture(scope="module")
def served(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Served]:
    folder = tmp_path_factory.mktemp("rewrites")
    torch.manual_seed(0)
    modules: dict[str, nn.Module] = {name: make().eval() for name, make in MODELS.items()}
    for name, module in modules.items():
        save(module, folder / f"{name}.pt", ANY_RANGE)
    flags = ("--kernels", processor_tiers()[-1], "--max-batch", 1, "--workers", 1)
    with Daemon(folder, *flags) as daemon:
        yield daemon, modules


@pytest.mark.parametrize("name", MODELS)
def test_inputs_unlike_the_example_get_pytorchs_answer(served: Served, name: str) -> None:
    daemon, modules = served
    assert daemon.model(name)["swapped_convolutions"] > 0, daemon.log()
    for height, width, scale in ((9, 14, 1), (9, 14, 100), (9, 14, 100), (9, 5, 100), (9, 14, 1)):
        item = torch.rand(3, height, width) * scale
        with torch.inference_mode():
            expected = modules[name](item[None])[0]
        assert_close(daemon.infer(npy(item.numpy()), model=name)["output0"], expected)
