"""Files of arrays, in and out, against NumPy, PyTorch and the safetensors package."""

import io
import json
import pickle
import struct
import zipfile
from unittest import mock

import numpy as np
import pytest
import torch

from checks import assert_error, assert_same_arrays, save
from support.daemon import Daemon, npy

pytestmark = pytest.mark.answers

MAX_BODY = 1 << 20
LABELS = ["", 'a "tabby"\\cat\n', "crème brûlée", "猫", "🐈" * 40]
TYPES = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f4"]


class Echo(torch.nn.Module):
    def forward(self, arrays: dict[str, torch.Tensor]):
        return {name: array.clone() for name, array in arrays.items()}


class Difference(torch.nn.Module):
    def forward(self, left, right):
        return {"signs": left > right, "wide": left.double() / 3 - right.double()}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arrays")
    save(Echo(), folder / "echo.pt")
    save(Difference(), folder / "difference.pt")
    head = {"type": "classes", "labels": LABELS}
    save(torch.nn.Identity(), folder / "classes.pt", {"head": head})
    with Daemon(folder, "--max-body", MAX_BODY, "--strict") as daemon:
        yield daemon


@pytest.fixture(scope="module")
def safetensors():
    pytest.importorskip("safetensors.torch")
    pytest.importorskip("safetensors.numpy")
    return pytest.importorskip("safetensors")


@pytest.fixture(scope="module")
def assorted():
    rng = np.random.default_rng(0)
    arrays = {f"as {code}": rng.uniform(0, 100, (3, 1, 5)).astype(code) for code in TYPES}
    return arrays | {
        "scalar": np.array(2.5, np.float32),
        "empty": np.zeros((2, 0, 3), np.int16),
        "extremes": np.int64([-(2**63), 2**63 - 1]),
        'odd/"name"\\ é 猫 🐈.npy': np.uint8([1, 2, 3]),
        "n" * 127: np.float32([np.nan, -np.inf]),
    }


def by_name(arrays):
    return dict(sorted(arrays.items()))


def assert_echoed(daemon, body, expected):
    assert_same_arrays(by_name(daemon.infer(body, model="echo")), by_name(expected))


def written(write, *arguments, **keywords):
    file = io.BytesIO()
    write(file, *arguments, **keywords)
    return file.getvalue()


class Pipe(io.BytesIO):
    """zipfile cannot go back to fill in a member's sizes, so it puts them after the member."""

    def seek(self, *position):
        raise OSError("not seekable")


def zipped(members, method=zipfile.ZIP_DEFLATED, file_type=io.BytesIO):
    file = file_type()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.comment = b"a comment"
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def as_members(arrays):
    return {f"{name}.npy": npy(array) for name, array in arrays.items()}


def savez_as_zip64(arrays):
    with mock.patch.object(zipfile, "ZIP64_LIMIT", 1):
        return written(np.savez_compressed, **arrays)


NPZ_WRITERS = {
    "savez": lambda arrays: written(np.savez, **arrays),
    "savez_compressed": lambda arrays: written(np.savez_compressed, **arrays),
    "zip64": savez_as_zip64,
    "streamed": lambda arrays: zipped(as_members(arrays), file_type=Pipe),
    "finder": lambda arrays: zipped({"odd/": b"", "__MACOSX/._a.npy": b"?"} | as_members(arrays)),
}


@pytest.mark.parametrize("writer", NPZ_WRITERS)
def test_npz_from_each_writer(daemon, assorted, writer):
    assert_echoed(daemon, NPZ_WRITERS[writer](assorted), assorted)


def test_npz_members_in_fortran_order_or_with_no_extension(daemon):
    matrix = np.arange(6, dtype=">f8").reshape(2, 3).T
    assert_echoed(daemon, zipped({"matrix": npy(matrix)}), {"matrix": matrix.astype(np.float32)})


def test_safetensors_in(daemon, safetensors, assorted):
    assert_echoed(daemon, safetensors.numpy.save(assorted, {"note": "{" * 5000}), assorted)


def test_every_value_of_each_narrow_float(daemon, safetensors):
    sent = {
        str(dtype): torch.arange(256**dtype.itemsize).to(bits).view(dtype)
        for dtype, bits in [
            (torch.float16, torch.int16),
            (torch.bfloat16, torch.int16),
            (torch.float8_e4m3fn, torch.uint8),
            (torch.float8_e5m2, torch.uint8),
        ]
    }
    expected = {name: values.float().numpy() for name, values in sent.items()}
    assert_echoed(daemon, safetensors.torch.save(sent), expected)


def test_a_header_length_that_reads_as_another_signature(daemon):
    header = json.dumps({"x": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}).encode()
    for signature in (b"\x80\x02", b"BM", b"P5"):
        length = int.from_bytes(signature, "little")
        body = struct.pack("<Q", length) + header.ljust(length) + b"\7"
        assert_echoed(daemon, body, {"x": np.uint8([7])})


def test_safetensors_out(daemon, safetensors, assorted):
    reply = daemon.post(written(np.savez, **assorted), model="echo", format="safetensors")
    assert reply.headers["Content-Type"] == "application/x-safetensors"
    assert json.loads(reply.headers["Saccade-Result"])["model"] == "echo"
    assert_same_arrays(by_name(safetensors.numpy.load(reply.body)), by_name(assorted))
    start = 8 + int.from_bytes(reply.body[:8], "little")
    for name, entry in json.loads(reply.body[8:start]).items():
        assert (start + entry["data_offsets"][0]) % assorted[name].itemsize == 0


def test_named_inputs_give_the_same_bits_in_each_format(daemon, safetensors):
    sent = {"right": torch.randn(3, 3), "left": torch.randn(3, 3)}
    expected = {name: value.numpy() for name, value in Difference()(**sent).items()}
    body = safetensors.torch.save(sent)
    found = daemon.infer(body, model="difference")
    np.testing.assert_array_equal(found["signs"], expected["signs"], strict=True)
    np.testing.assert_allclose(found["wide"], expected["wide"], atol=1e-14, strict=True)
    binary = daemon.post(body, model="difference", format="safetensors").body
    assert_same_arrays(by_name(safetensors.numpy.load(binary)), found)
    text = daemon.post(body, model="difference").json()["outputs"]
    assert text == {name: array.tolist() for name, array in found.items()}


def test_labels_are_text_in_each_format(daemon, safetensors, tmp_path):
    body = npy(np.float32([5, 4, 3, 2, 1]))
    assert daemon.post(body, model="classes").json()["outputs"]["labels"] == LABELS
    assert daemon.infer(body, model="classes")["labels"].tolist() == LABELS
    (tmp_path / "reply").write_bytes(daemon.post(body, model="classes", format="safetensors").body)
    with safetensors.safe_open(tmp_path / "reply", "numpy") as file:
        assert file.metadata() == {"labels": "text"}
        assert [row.tobytes().rstrip(b"\0").decode() for row in file.get_tensor("labels")] == LABELS


def torch_saved(**options):
    return written(lambda file: torch.save({"x": torch.zeros(2)}, file, **options))


ONE = {"x.npy": npy(np.arange(9))}
WRONG_KIND = (415, "unsupported_format")
BAD = (400, "bad_array")
REFUSALS = {
    "objects": (npy(np.array([[1], None], object)), *BAD, "Python objects"),
    "strings": (written(np.savez, x=[1], names=["a"]), *BAD, "in 'names'", "strings"),
    "complex": (npy(np.zeros(2, complex)), *BAD, "real and imaginary"),
    "dates": (npy(np.zeros(2, "M8[ns]")), *BAD, "dates"),
    "structured": (npy(np.zeros(2, [("x", "f4")])), *BAD, "structured"),
    "no arrays": (written(np.savez), *BAD, "no arrays"),
    "long name": (written(np.savez, **{"n" * 128: [1]}), *BAD, "1 to 127 bytes"),
    "one name twice": (zipped(ONE | {"x": ONE["x.npy"]}), *BAD, "two arrays named 'x'"),
    "cut short": (zipped(ONE)[:-30], *BAD, "cut short"),
    "changed": (zipped(ONE, zipfile.ZIP_STORED).replace(b"\7\0\0", b"\6\0\0"), *BAD, "damaged"),
    "bzip2": (zipped(ONE, zipfile.ZIP_BZIP2), *BAD, "other than deflate"),
    "huge header": (struct.pack("<Q", 1 << 31) + b'{"x":', *BAD, "16 MiB"),
    "pickle": (pickle.dumps(np.zeros(2)), *WRONG_KIND, "pickle", "numpy.savez"),
    "torch.save": (torch_saved(), *WRONG_KIND, "torch.save", "numpy.savez"),
    "old torch.save": (
        torch_saved(_use_new_zipfile_serialization=False),
        *WRONG_KIND,
        "torch.save",
    ),
    "photographs": (zipped({f"a/{n}.JPG": b"" for n in range(99)}), *WRONG_KIND, "images", "tar"),
    "spreadsheet": (zipped({"xl/workbook.xml": b"<a/>"}), *WRONG_KIND, "'xl/workbook.xml' is not"),
    "bomb": (
        written(np.savez_compressed, *[np.zeros(MAX_BODY // 2, np.uint8)] * 2),
        413,
        "body_too_large",
        "--max-body",
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_refusal_says_what_the_body_is(daemon, case):
    body, *expected = REFUSALS[case]
    assert_error(daemon.post(body, model="echo"), *expected)
