"""What tracing would fix from the example's values, and the line that each error names."""

import inspect
import threading

import pytest
import torch
from torch import nn
from torch.jit._trace import _script_if_tracing as script_if_tracing
from torch.nn import functional as F

import saccade
from command_helpers import load_model


class Detector(nn.Module):
    """It gives `pick` a score for each pixel. Holding a lambda, it cannot be scripted."""

    def __init__(self, pick, bias=0.0):
        super().__init__()
        self.conv = nn.Conv2d(3, 1, 1)
        self.conv.weight.data.fill_(1 / 3)
        self.conv.bias.data.fill_(bias)
        self.pick = lambda scores: pick(scores)

    def forward(self, x):
        return self.pick(self.conv(x)[0, 0])


def example():
    return torch.rand(1, 3, 16, 24, generator=torch.Generator().manual_seed(0))


def refusal(module, path, **options):
    with pytest.raises(saccade.SaccadeError) as raised:
        saccade.export(module, path, example(), **options)
    assert not path.exists() and "\n" not in str(raised.value)
    return str(raised.value)


def assert_names_line(message, function, offset=0):
    lines, number = inspect.getsourcelines(function)
    assert f"test_export_frozen.py:{number + offset}, `{lines[offset].strip()}`" in message


def written_through_a_view(s):
    found = torch.zeros(2, 16, 24)
    found[0] = s
    return s[:1] * len(found[found > 0.5])


def boxes(s):
    return torch.stack([s.flatten() + side for side in range(4)], 1)


RISING, FALLING = torch.arange(24.0), -torch.arange(24.0)
FROZEN = [
    lambda s: s[s > 0.5].topk(min(5, s[s > 0.5].shape[0])).values,
    lambda s: s[s > 0.5].topk(min(5000, s[s > 0.5].numel())).values,
    lambda s: s.flatten().topk(min(5, (s > 0.5).sum())).values,
    lambda s: s.flatten()[: max(1, int((s > 0.5).sum()))],
    lambda s: s.flatten()[: min(5, len((s > 0.5).nonzero()))],
    lambda s: s.flatten()[: (s > 0.5).sum().clamp(max=5).item()],
    lambda s: s * sum((s > 0.5).sum(0).tolist()),
    lambda s: s * int((s > 0.5).numpy().any()),
    lambda s: s if (s > 0.5).any() else -s,
    lambda s: s if s.max() > 0.5 else -s,
    lambda s: s if torch.where(s > 0.5)[0].size(0) else -s,
    lambda s: s if 1 in (s > 0.5).long() else -s,
    lambda s: s if torch.equal(s > 0.5, s > 9) else -s,
    lambda s: s + sum(row.sum() for row in (s > 0.5).nonzero()[:3]),
    lambda s: s + sum(1 for _ in range(s[s > 0.5][:3].shape[0])),
    lambda s: s * len(torch.unique((s > 0.5).long())),
    lambda s: s * len(torch.cat([s[s > 0.5][:, None]] * 2, 1).flatten()),
    lambda s: s * len(torch.zeros((s > 0.5).sum(), 4)),
    lambda s: s * len(s.flatten().repeat_interleave((s > 0.5).flatten().long())),
    lambda s: -s if all([bool(s.max() > 9), bool(s.min() < -9)]) else s,
    lambda s: -s if bool(s.max() > 9) != bool(s.min() < -9) else s,
    lambda s: s * (RISING if s.max() > 9 else FALLING),
    lambda s: s * (2 if s.max() > 9 else 3),
    lambda s: s.flatten()[: min(5, s[(s > 0.5).byte()].shape[0])],
    lambda s: s * len(boxes(s)[s.flatten() >= s.flatten().topk(4).values[-1]]),
    written_through_a_view,
]


# With either bias, no input in the example's range changes any count: only the graph shows it.
@pytest.mark.parametrize("bias", [-2.0, 2.0])
@pytest.mark.parametrize("pick", FROZEN)
def test_count_or_branch_that_the_values_decide_is_refused_by_its_line(pick, bias, tmp_path):
    message = refusal(Detector(pick, bias), tmp_path / "model.pt")
    assert_names_line(message, pick, 3 if pick is written_through_a_view else 0)


@script_if_tracing
def best(scores, most: int):
    return scores.topk(min(most, scores.shape[0])).values


def checked(s):
    points, scores = (s > 0.5).nonzero(), s[s > 0.5]
    assert points.shape[0] == scores.shape[0]
    if s.abs().max() > 100:
        raise ValueError(f"scores of {s.shape} are too large")
    return points


def doubled(s):
    scores = s.flatten().clone()
    scores[scores >= 0] *= 2
    return scores.topk(min(5, scores.shape[0])).values


SOUND = [
    lambda s: best(s[s > 0.5], 5),
    lambda s: s[s > 0.5].sort(descending=True).values[:5],
    lambda s: s[s > 0.5].topk((s > 0.5).sum().clamp(max=5)).values,
    lambda s: torch.stack((s > 0.5).nonzero().unbind(1)[::-1], 1),
    lambda s: (s > 0.5).nonzero() * int((s > 0.5).nonzero().shape[1]),
    lambda s: s * len(s.flatten().topk(min(5, s.numel())).values),
    lambda s: s.nan_to_num() if s.isnan().any() or not s.isfinite().all() else s,
    lambda s: s if torch.ones_like(s).bool().all() else -s,
    lambda s: s * len(s[:, :4][s[:, 0] > 0.5].sum(0)),
    # As in torchvision's batched_nms.
    lambda s: -s if s[s > 0.5].numel() > 9 and s.device.type == "meta" else s,
    lambda s: s * 2 if s[s > 0.5].numel() > 9 and s.device.type == "meta" else s * 3,
    # In the example, each finds as many as another axis is long.
    lambda s: sum(boxes(s)[s.flatten() >= s.flatten().topk(4).values[-1]].unbind(1)),
    lambda s: sum((s >= s.flatten().topk(2).values[-1]).nonzero().unbind(1)),
    doubled,
    checked,
]


@pytest.mark.parametrize("pick", SOUND)
def test_model_that_only_seems_to_count_is_exported_for_every_picture(pick, tmp_path):
    module = Detector(pick)
    exported = saccade.export(module, tmp_path / "model.pt", example())
    assert exported.manifest["inputs"][0]["shape"] == [3, -1, -1]
    file = load_model(exported.path)
    sparse = F.pad(torch.ones(1, 3, 1, 2), (3, 9, 4, 6))
    for picture in torch.zeros(1, 3, 16, 24), sparse, torch.ones(1, 3, 30, 20):
        torch.testing.assert_close(file(picture)["output0"], module(picture))


class Scriptable(nn.Module):
    def forward(self, x):
        scores = x[x > 0.1]
        return scores.topk(min(5, scores.shape[0])).values


def test_module_that_can_be_scripted_keeps_its_count(tmp_path):
    file = load_model(saccade.export(Scriptable(), tmp_path / "model.pt", example()).path)
    sparse = F.pad(torch.ones(1, 3, 1, 1), (3, 9, 4, 6))
    assert [len(file(x)) for x in (sparse * 0, sparse, example())] == [0, 3, 5]


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x / x.std() if x.std() > 1e-4 else x,  # Only a blank picture goes the other way.
        lambda x: x.view(7),
        lambda x: x[:, :, :, : int(x.shape[3])].view(7, -1) if torch.jit.is_tracing() else x,
    ],
)
def test_failure_names_its_line(function, tmp_path):
    assert_names_line(refusal(Function(function), tmp_path / "model.pt"), function)


def test_count_of_a_mask_that_no_comparison_made_is_refused(tmp_path):
    module = Function(lambda x: x.flatten(1).topk(min(5, (x + 1).bool().sum())).values)
    assert_names_line(refusal(module, tmp_path / "model.pt"), module.function)


def test_limit_and_check_in_the_file_name_their_line(tmp_path):
    module = Function(lambda x: F.pad(x, (0, 1)) if x.shape[3] % 2 else x)
    exported = saccade.export(module, tmp_path / "model.pt", example())
    assert_names_line(exported.notes[0], module.function)
    number = module.function.__code__.co_firstlineno
    with pytest.raises(Exception, match=rf"traced, at test_export_frozen\.py:{number}\n"):
        load_model(exported.path)(torch.ones(1, 3, 4, 5))


class Unscriptable(nn.Module):
    def forward(self, x):
        sides = {side for side in "ab"}
        return x * len(sides) * float(x.max())


def test_compilers_errors_name_their_lines(tmp_path):
    message = refusal(Unscriptable(), tmp_path / "model.pt")
    assert_names_line(message, Unscriptable.forward, 1)
    assert_names_line(message, Unscriptable.forward, 2)
    branching = Function(lambda x: x if x.mean() > 0.3 else -x)
    assert_names_line(refusal(branching, tmp_path / "model.pt2"), branching.function)


@pytest.mark.parametrize(
    ("module", "culprit"),
    [
        (Function(lambda x: {"same": x, "noisy": F.dropout(x)}), "another noisy"),
        (Function(lambda x: {"kept": x.data + 0}), "another kept"),
        (Function(lambda x: None), "Function.forward at test_export_frozen.py:"),
        (nn.Sequential(nn.ReLU(), nn.Conv2d(5, 1, 1)), "in the layer Conv2d(5, 1"),
        (nn.Sequential(nn.ReLU(), Function(threading.Lock())), "attribute 1.function"),
    ],
)
def test_other_errors_name_the_output_or_the_part(module, culprit, tmp_path):
    assert culprit in refusal(module, tmp_path / "model.pt")
