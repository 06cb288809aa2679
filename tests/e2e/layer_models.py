"""Models that hold each kind of layer which the kernels take over, on the CPU and on a GPU."""

import torch
from torch import nn
from torch.nn import functional as F

from checks import assert_close, save
from support.daemon import npy
from support.networks import Residual, layer

SMALL = {"input": {"color": "rgb", "max_side": 48}}


def conv(inputs, outputs, size=3, **options):
    return nn.Conv2d(inputs, outputs, size, **({"padding": size // 2} | options))


class Branches(nn.Module):
    """Gives each branch the same map, and returns what each makes of it."""

    def __init__(self, *branches):
        super().__init__()
        self.stem, self.branches = conv(3, 10), nn.ModuleList(branches)

    def forward(self, x):
        x = self.stem(x) * 8
        return torch.cat([branch(x).flatten(1) for branch in self.branches], 1)


class Sums(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(conv(3, 3) for _ in range(8))

    def forward(self, x):
        shared = self.convs[0](x)
        view = shared[:, 1:]
        shared += self.convs[1](x)  # The view must see this.
        changing = x * 2
        early = self.convs[2](x)
        changing.neg_()
        mean, wide = x.mean([2, 3], keepdim=True), x.double()
        sums = [
            view,
            early + changing,
            (mean + self.convs[3](x)).relu(),
            (self.convs[4](mean) + x).clamp(max=0.5),  # The convolution's side is broadcast.
            (self.convs[5](x) + wide).relu().float(),
            torch.add(self.convs[6](x), x, alpha=3),
            (self.convs[7](x) + x).sigmoid(),
        ]
        return torch.cat(sums, 1)


class Peaks(nn.Module):
    def forward(self, x):
        planes = x.contiguous()
        pooled = F.max_pool2d(planes, 9, 1, 4) + F.max_pool2d(planes, 3, 1, 1)
        return pooled + F.max_pool2d(planes[:, 0], (5, 3), 1, (2, 1))[:, None]


def activations():
    kinds = [nn.ReLU6(), nn.Hardtanh(-0.5, 2.0), nn.LeakyReLU(0.2), nn.ELU(0.7), nn.SELU()]
    kinds += [nn.Hardsigmoid(), nn.Hardswish(inplace=True), nn.Sigmoid(), nn.SiLU(inplace=True)]
    kinds += [nn.Tanh(), nn.GELU(), nn.GELU("tanh")]
    return Branches(*(nn.Sequential(conv(10, 9), kind, nn.MaxPool2d(2)) for kind in kinds))


def windows():
    return Branches(
        conv(10, 17, 7, stride=2),
        conv(10, 5, dilation=3, padding="same"),
        nn.Conv2d(10, 6, (1, 5), (3, 1), (0, 2)),
        nn.Conv2d(10, 6, 4, 4),
        nn.Sequential(layer(10, 10, 5, 2, groups=10), nn.ReLU6(), layer(10, 4, 1)),
        nn.Sequential(Residual(10, 10), Residual(10, 20)),
        nn.ConvTranspose2d(10, 7, 2, 2),
        nn.ConvTranspose2d(10, 3, (3, 2), (3, 2), bias=False),
    )


def resizes():
    pools = [nn.MaxPool2d(3, 2, 1), nn.MaxPool2d(3, 2, ceil_mode=True), nn.MaxPool2d(13, 1, 6)]
    pools += [nn.MaxPool2d(2, 3, 1, ceil_mode=True), nn.MaxPool2d(3, dilation=2), Peaks()]
    sizes = [{"scale_factor": 2.0}, {"scale_factor": (1.7, 0.6)}, {"scale_factor": 1.01}]
    sizes += [{"size": (50, 1)}]
    blends = [
        nn.Upsample(mode="bilinear", align_corners=aligned, **size)
        for size in sizes
        for aligned in (False, True)
    ]
    return Branches(*pools, *blends)


# Each with the number of its convolutions.
MODELS = {"activations": (activations, 13), "windows": (windows, 14), "resizes": (resizes, 1)}
MODELS["sums"] = (Sums, 8)


def save_both_forms(models, folder):
    torch.manual_seed(0)
    modules = {name: make().eval() for name, (make, _) in models.items()}
    for name, module in modules.items():
        save(module, folder / f"{name}-scripted.pt", SMALL)
        save(module, folder / f"{name}-traced.pt", SMALL, trace_with=torch.rand(1, 3, 24, 24))
    return modules


def assert_gives_pytorchs_answer(daemon, module, name):
    for size in ((37, 22), (16, 45)):
        item = torch.rand(3, *size)
        with torch.inference_mode():
            expected = module(item[None])[0]
        assert_close(daemon.infer(npy(item.numpy()), model=name)["output0"], expected)
