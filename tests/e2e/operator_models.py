"""Models that hold each operator, other than a layer, which the CPU's kernels take over."""

import torch
from torch import nn
from torch.nn import functional as F

from layer_models import Branches, conv


def varied(module):
    """With weights and statistics that are not the ones and zeros that norms begin with."""
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point() and tensor.dim() == 1:
            tensor.uniform_(0.5 if name.endswith("running_var") else -1, 1.5)
    return module


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Conv2d(10, 36, 4, 4)

    def forward(self, x):
        packed = self.qkv(x).flatten(2).unflatten(1, (3, 2, 6))
        q, k, v = packed.permute(1, 0, 2, 4, 3).unbind(0)
        bias, hidden = q[:, :1, :, :1] - k[:, :1, :, 0].unsqueeze(2), q[..., :1] > k[..., :1].mT
        columns = packed[:, 2] @ (q @ packed[:, 1] / 3).softmax(-1).transpose(-2, -1)
        safe = (v @ packed[:, 1] + torch.where(hidden, 0.0, -torch.inf)).softmax(-1)
        flat = q.flatten(0, 1), k.flatten(0, 1).transpose(1, 2), v.flatten(0, 1)
        results = [
            F.scaled_dot_product_attention(q, k, v),
            F.scaled_dot_product_attention(q, k[:, :1, :5], v[:, :1, :5, :3], scale=0.7),
            F.scaled_dot_product_attention(q, k, v, bias),
            F.scaled_dot_product_attention(q, k, v, hidden),  # Some queries see nothing.
            (bias + (q * 0.5) @ k.transpose(-2, -1)).softmax(-1) @ v,
            F.scaled_dot_product_attention(q, k, v, torch.ones(q.shape[2], k.shape[2]) > 0),
            columns,
            torch.where(safe.isnan(), 0.0, safe) @ v,
            (k @ k.transpose(-2, -1)).relu() @ v,
            torch.bmm(torch.bmm(flat[0], flat[1]).softmax(2), flat[2]),
        ]
        return torch.cat([result.reshape(x.shape[0], -1) for result in results], 1)


class Windows(nn.Module):
    """As Swin shifts, divides and masks them."""

    def __init__(self):
        super().__init__()
        self.bias, self.mask = (nn.Parameter(torch.randn(n, 4, 4)) for n in (2, 6))

    def forward(self, x):
        x = x[:, :, :4, :6].permute(0, 2, 3, 1).roll((-1, 1), (1, 2))
        x = (
            x.view(-1, 2, 2, 3, 2, 10)
            .transpose(2, 3)
            .contiguous()
            .view(-1, 4, 2, 5)
            .transpose(1, 2)
        )
        scores = (x * 0.3) @ x.transpose(-2, -1) + self.bias
        scores = (scores.view(-1, 6, 2, 4, 4) + self.mask[None, :, None]).view(-1, 2, 4, 4)
        return (scores.softmax(-1) @ x).reshape(-1, 240)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(10, 2, batch_first=True)
        self.before = nn.TransformerEncoderLayer(
            10, 2, 12, 0.0, "gelu", batch_first=True, norm_first=True
        )
        self.after = nn.TransformerEncoderLayer(10, 2, 12, 0.0, batch_first=True)

    def forward(self, x):
        x = x[:, :, ::4, ::4].flatten(2).transpose(1, 2)
        return self.after(self.before(self.attention(x, x, x, need_weights=False)[0]))


class Block(nn.Module):
    """ConvNeXt's, whose linear layer takes in the steps after a permute."""

    def __init__(self):
        super().__init__()
        self.linear, self.gain = nn.Linear(10, 10), nn.Parameter(torch.randn(10, 1, 1))

    def forward(self, x):
        return self.gain * self.linear(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) + x


class Norms(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.gain = nn.LayerNorm(10), nn.Parameter(torch.randn(10, 1, 1))

    def forward(self, x):
        mean = x.mean(1, keepdim=True)
        spread = (x - mean).pow(2).mean(1, keepdim=True)
        results = [
            self.norm(x.permute(0, 2, 3, 1)),
            self.gain * ((x - mean) / torch.sqrt(spread + 1e-6)) + self.gain,
            x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 0.1),
            F.normalize(x, dim=1),
            x / x.norm(p=2, dim=2, keepdim=True),
            F.instance_norm(x.reshape(x.shape[0], 5, -1)).reshape(x.shape) * self.gain,
            x.softmax(1),
            x.softmax(-1),
            x.transpose(1, 2).softmax(2),
        ]
        return torch.cat([result.flatten(1) for result in results], 1)


class Arithmetic(nn.Module):
    def forward(self, x):
        row, planes = x[:, :, :1], x.contiguous().neg()
        results = [
            (x + planes).relu(),
            (row - x).tanh(),
            x * row + planes,
            x / (row * row + 1),
            x[:, :1] * x.shape[2],
            F.gelu(x[:, 2:9:2]),
            torch.addcmul(row, x, planes),
        ]
        return torch.cat(results, 1)


class Reductions(nn.Module):
    def forward(self, x):
        results = [
            x.sum(1),
            x.unflatten(1, (2, 5)).sum(1),
            (x * x).mean((3, 2), keepdim=True),
            x.amax(-2),
            x.permute(0, 2, 3, 1).norm(p=2, dim=(1, 2)),
            x[:, :, 1:, 1:].sum((2, 3)) / 9,  # These axes make no one line.
        ]
        return torch.cat([result.flatten(1) for result in results], 1)


class Dense(nn.Module):
    """Each kernel reads some channels of the joined map, and writes others."""

    def __init__(self):
        super().__init__()
        self.norm, self.groups, self.first = nn.BatchNorm2d(10), nn.GroupNorm(2, 10), conv(10, 10)

    def forward(self, x):
        x = self.first(x)
        half = F.max_pool2d(x, 2)
        pieces = [x, self.norm(x).relu(), F.silu(self.groups(x)), F.avg_pool2d(x, 3, 1, 1)]
        pieces += [F.max_pool2d(pieces[1], 5, 1, 2), F.interpolate(half, x.shape[2:])]
        pieces += [F.interpolate(half, x.shape[2:], mode="bilinear"), x + pieces[2]]
        return torch.cat(pieces, 1)


def transformers():
    # Without gradients, a trace records one operator for each of its three parts.
    encoder = varied(Encoder()).eval().requires_grad_(False)
    return Branches(
        Attention(), Windows(), Block(), torch.jit.trace(encoder, torch.rand(1, 10, 8, 8))
    )


def norms():
    instance = nn.Sequential(nn.InstanceNorm2d(10), nn.LeakyReLU())
    return varied(
        Branches(
            Norms(),
            instance,
            nn.InstanceNorm2d(10, affine=True),
            Arithmetic(),
            nn.PReLU(10),
            Reductions(),
        )
    )


class Shuffle(nn.Module):
    def forward(self, x):
        return (
            x.unflatten(1, (2, 5)).transpose(1, 2).contiguous().view(-1, 10, x.shape[2], x.shape[3])
        )


class Warp(nn.Module):
    """Many of its positions lie outside the map."""

    def forward(self, x):
        grid = torch.arange(600.0).sin().view(1, 15, 20, 2).expand(x.shape[0], -1, -1, -1) * 1.3
        inner = F.grid_sample(x[:, 1:], grid, padding_mode="border", align_corners=True)
        return torch.cat(
            [
                F.grid_sample(x, grid, align_corners=False),
                inner,
                F.grid_sample(x, grid, align_corners=True),
            ],
            1,
        )


def maps():
    pools = [nn.AvgPool2d(2), nn.AvgPool2d(3, 2, 1, True), nn.AvgPool2d(3, 2, 1, True, False)]
    pools += [nn.AdaptiveAvgPool2d((5, 3)), nn.AdaptiveMaxPool2d(1)]
    pads = [nn.ConstantPad2d((1, 0, 2, 3), 0.5), nn.ReflectionPad2d((2, 1, 3, 2))]
    pads += [nn.ReplicationPad2d((2, 3, 0, 1)), nn.ZeroPad2d(0), nn.ZeroPad2d((-1, 1, 0, 0))]
    sizes = [{"scale_factor": 2.0}, {"scale_factor": (1.7, 0.6)}, {"size": (50, 7)}]
    resizes = [nn.Upsample(mode=m, **size) for size in sizes for m in ("nearest", "nearest-exact")]
    return varied(Branches(*pools, *resizes, *pads, Dense(), Shuffle(), Warp()))


# Each with the number of its layers.
MODELS = {"transformers": (transformers, 13), "norms": (norms, 1), "maps": (maps, 2)}
KERNELS = {"scaled_dot_product_attention", "softmax", "layer_norm", "rms_norm", "normalize"}
KERNELS |= {"group_norm", "instance_norm", "batch_norm", "avg_pool2d", "upsample_nearest2d"}
KERNELS |= {"add", "gelu", "reshape", "cat", "roll", "pad", "matmul", "prelu", "sum", "amax"}
KERNELS |= {"grid_sample"}
