"""What real clients and archivers send as a stream or as gzip, and what comes back."""

import gzip
import io
import json
import os
import subprocess
import tarfile

import numpy as np
import pytest

from checks import assert_error, assert_same_arrays
from support.daemon import Daemon, npy, send
from support.pictures import decode
from support.streams import TAR_END, all_members, lines, member, tar
from support.wire import Wire, head

LONG_NAME = "d" * 90 + "/" + "e" * 60 + '/ü "x".npy'


def number(value):
    return npy(np.int32(value))


def outcomes(found, resend_from=None):
    """Each item's number or error code, once the indices and the last line have been checked."""
    *items, last = found
    assert [item["index"] for item in items] == list(range(len(items)))
    assert (last["items"], last["failed"]) == (len(items), sum("code" in item for item in items))
    assert last["done"] == ("code" not in last)
    assert last.get("index", len(items)) == (len(items) if resend_from is None else resend_from)
    values = [item.get("code") or item["outputs"]["output0"] for item in items]
    return [*values, last.get("code", "done")]


def streamed(daemon, body, headers=None):
    reply = daemon.request("POST", "/infer?model=bare", body, headers)
    assert (reply.status, reply.headers["Content-Type"]) == (200, "application/x-ndjson"), (
        reply.body
    )
    return lines(reply.body)


def shell(command, daemon, folder):
    variables = os.environ | {"URL": f"{daemon.url}/infer?model=bare"}
    options = {"cwd": folder, "env": variables, "capture_output": True, "check": True}
    return lines(subprocess.run(command, shell=True, **options).stdout)


def part(disposition, data):
    return b"--b\r\nContent-Disposition: form-data; %b\r\n\r\n%b\r\n" % (disposition, data)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    (folder / "in" / LONG_NAME).parent.mkdir(parents=True)
    for name, data in {"a.npy": number(1), "b.txt": b"hello", LONG_NAME: number(2)}.items():
        (folder / "in" / name).write_bytes(data)
    return folder


@pytest.mark.parametrize(
    "command",
    [
        'tar c --sort=name in | curl -sS -T - "$URL"',
        'tar c --sort=name --format=pax in | curl -sS -T - "$URL"',
        'tar c --sort=name --format=ustar in | curl -sS --http1.0 --data-binary @- "$URL"',
        'tar czf in.tgz --sort=name in && curl -sS -T in.tgz "$URL"',
    ],
)
def test_tar_and_curl(echo, folder, command):
    found = shell(command, echo, folder)
    assert outcomes(found) == [1, "unsupported_format", 2, "done"]
    assert [line["name"] for line in found[:3]] == ["in/a.npy", "in/b.txt", f"in/{LONG_NAME}"]
    assert found[3] == {"done": True, "items": 3, "failed": 1}


def test_a_v7_tar(echo, folder):
    command = 'tar c --format=v7 --no-recursion in in/a.npy | curl -sS -T - "$URL"'
    assert outcomes(shell(command, echo, folder)) == [1, "done"]


@pytest.mark.parametrize("kind", ["gnu", "pax"])
def test_members_without_their_bytes_cost_a_line_each(echo, tmp_path, kind):
    (tmp_path / "a").write_bytes(number(1))
    os.link(tmp_path / "a", tmp_path / "b")
    (tmp_path / "c").symlink_to("x" * 200)
    os.mkfifo(tmp_path / "d")
    with open(tmp_path / "e", "wb") as sparse:
        for island in range(40):  # more than a GNU header's own map holds
            sparse.seek(island << 20)
            sparse.write(b"x")
    if (tmp_path / "e").stat().st_blocks > 40 * 1024:
        pytest.skip("this file system has no holes")
    (tmp_path / "._f").write_bytes(b"\0\5\x16\7\0\2\0\0Mac OS X")
    (tmp_path / "._g").write_bytes(number(2))
    command = f'tar c --sparse --format={kind} a b c d e ._f ._g | curl -sS -T - "$URL"'
    found = shell(command, echo, tmp_path)
    assert outcomes(found) == [1, *["unsupported_format"] * 4, 2, "done"]
    assert [line["name"] for line in found[:-1]] == [*"abcde", "._g"]
    for line, cause in zip(found[1:5], ["hard link", "symbolic", "pipe", "sparse"], strict=True):
        assert cause in line["error"]


def test_curl_forms(echo, folder):
    command = """curl -sS -F f=@in/a.npy -F f=@in/b.txt -F 'g=<in/a.npy' \
        -F 'h=@in/a.npy;filename=ü "x".npy' "$URL" """
    found = shell(command, echo, folder)
    assert outcomes(found) == [1, "unsupported_format", 1, 1, "done"]
    assert [line["name"] for line in found[:-1]] == ["a.npy", "b.txt", "g", 'ü "x".npy']


def test_curls_list_of_files_in_one_field(echo, folder):
    command = 'curl -sS -F f=@in/a.npy,in/b.txt,in/a.npy -F g=@in/a.npy "$URL"'
    found = shell(command, echo, folder)
    assert outcomes(found) == [1, "unsupported_format", 1, 1, "done"]
    assert [line["name"] for line in found[:-1]] == ["a.npy", "b.txt", "a.npy", "a.npy"]


def test_backslashes_in_a_forms_names_are_kept(echo):
    names = ["tail\\", "two\\\\s", 'a\\"b']
    quoted = (name.replace('"', "%22").encode() for name in names)
    body = b"".join(part(b'filename="%b"' % name, number(1)) for name in quoted) + b"--b--"
    assert [line["name"] for line in streamed(echo, body)[:-1]] == names


def test_a_browsers_form_with_an_empty_file_input(echo):
    body = part(b'name="a"; filename=""', b"") + part(b'name="b"; filename="b"', number(4))
    assert outcomes(streamed(echo, body + b"--b--\r\n")) == [4, "done"]
    declared = {"Content-Type": "multipart/form-data; boundary=b"}
    assert outcomes(streamed(echo, b"--b--\r\n", declared)) == ["done"]


def test_bytes_count_for_more_than_content_type(echo):
    wrong = {"Content-Type": "multipart/form-data; boundary=other"}
    assert outcomes(streamed(echo, part(b"filename=a", number(3)) + b"--b--", wrong)) == [3, "done"]
    reply = echo.request("POST", "/infer?model=bare", number(3), wrong)
    assert reply.json()["outputs"] == {"output0": 3}


def test_a_text_field_is_never_ignored(echo):
    field, file = part(b'name="max_side"', b"800"), part(b"filename=a", number(1))
    reply = echo.post(field + file + b"--b--", model="bare")
    assert_error(reply, 400, "bad_parameter", "'max_side'", "URL")
    assert outcomes(streamed(echo, file + field + file + b"--b--")) == [1, "bad_parameter"]


def test_a_mistyped_output_ends_the_stream_at_once(echo):
    before = echo.model("bare")["served"]["items"]
    reply = echo.post(tar([number(1)] * 1000), model="bare", outputs="output")
    assert_error(reply, 400, "bad_parameter", "'output'")
    assert echo.model("bare")["served"]["items"] - before < 500
    found = lines(echo.post(tar([b"", number(1), number(2)]), model="bare", outputs="x").body)
    assert outcomes(found) == ["empty_body", "bad_parameter"]


def test_png_results_and_one_that_cannot_be_drawn(echo, jpeg):
    body = tar([jpeg, npy(np.zeros(5, np.float32)), jpeg])
    found = all_members(echo.post(body, model="bare", format="png").body)
    single = echo.post(jpeg, model="bare", format="png").body
    assert found["000000-0.png"] == found["000002-2.png"] == single
    assert decode(single).size == decode(jpeg).size
    assert json.loads(found["000001-1.json"])["code"] == "bad_parameter"
    assert json.loads(found["done.json"]) == {"done": True, "items": 3, "failed": 1}


def test_safetensors_results(echo):
    load = pytest.importorskip("safetensors.numpy").load
    arrays = [np.arange(n, dtype=np.int32) for n in (3, 700)]
    found = all_members(echo.post(tar(map(npy, arrays)), model="bare", format="safetensors").body)
    for n, array in enumerate(arrays):
        assert_same_arrays(load(found[f"00000{n}-{n}.safetensors"]), {"output0": array})
    assert json.loads(found["done.json"]) == {"done": True, "items": 2, "failed": 0}


def test_a_line_is_the_single_reply_with_index_and_name(echo, jpeg):
    found = lines(echo.post(tar([jpeg]), model="gray", max_side=8).body)
    assert found[0] == {"index": 0, "name": "0"} | echo.post(jpeg, model="gray", max_side=8).json()


def test_a_binary_format_gives_a_tar_with_harmless_names(echo, jpeg):
    names = ["../../etc/a b.jpg", "/x\n\udcff", "..", "n" * 5000]
    body = b"".join(member(name, b"" if name == ".." else jpeg) for name in names) + TAR_END
    reply, single = (echo.post(data, model="rgb", format="npz") for data in (body, jpeg))
    assert reply.headers["Content-Type"] == "application/x-tar" and reply.body.endswith(TAR_END)
    found = all_members(reply.body)
    stems = ["000000-a_b", "000001-x__", "000002-_", "000003-" + "n" * 60]
    expected = [f"{stem}.{kind}" for stem in stems for kind in ("json", "npz")]
    assert list(found) == [*expected[:5], *expected[6:], "done.json"]
    first, second, third, fourth = (json.loads(found[f"{stem}.json"]) for stem in stems)
    assert first == {"index": 0, "name": names[0]} | json.loads(single.headers["Saccade-Result"])
    assert (second["name"], third["code"]) == ("/x\n\ufffd", "empty_body")
    assert fourth["name"] == "n" * 4095
    assert_same_arrays(dict(np.load(io.BytesIO(found[expected[1]]))), single.arrays())
    assert json.loads(found["done.json"]) == {"done": True, "items": 4, "failed": 1}
    listed = subprocess.run(["tar", "t"], input=reply.body, capture_output=True, check=True)
    assert listed.stdout.decode().split() == list(found) and not listed.stderr


WHOLE = tar([number(1), number(2)])
FORM = part(b"filename=a", number(1)) + part(b"filename=b", number(2))
BROKEN = {
    "tar, in a file": (WHOLE[:1600], [1], "inside '1'"),
    "tar, in a header": (WHOLE[:1100], [1], "cut short"),
    "tar, between files": (WHOLE[:2048], [1, 2], "cut short"),
    "tar, damaged": (WHOLE[:1024] + b"?" + WHOLE[1025:], [1], "checksum"),
    "tar, then something else": (WHOLE + b"x", [1, 2], "cut short"),
    "form, in a file": (FORM, [1], "inside 'b'"),
    "form, not closed": (FORM + b"--b\r\n", [1, 2], "closing boundary"),
    "form, damaged": (FORM + b"--bad\r\n", [1, 2], "malformed"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_stream_serves_what_was_whole_and_says_so(echo, case):
    body, served, cause = BROKEN[case]
    found = streamed(echo, body)
    assert outcomes(found) == [*served, "bad_stream"] and cause in found[-1]["error"]


STORED = gzip.compress(WHOLE, 0)
ALTERED = STORED.replace(number(1), number(9))
BROKEN_GZIP = {
    "cut": (STORED[:-3], [1, 2], 0, "gzip data is cut short"),
    "in a file": (ALTERED, [9, 2], 0, "gzip data is damaged"),
    "in a header": (STORED[:1040] + b"?" + STORED[1041:], [1], 0, "checksum"),
    "the second of two": (STORED + ALTERED, [1, 2, 9, 2], 2, "gzip data is damaged"),
    "only what follows": (STORED + b"junk", [1, 2], 2, "gzip data is damaged"),
    "only the tar": (gzip.compress(WHOLE[:1600]), [1], 1, "inside '1'"),
}


@pytest.mark.parametrize("case", BROKEN_GZIP)
def test_results_that_gzip_has_not_verified_are_to_be_sent_again(echo, case):
    body, served, index, cause = BROKEN_GZIP[case]
    found = streamed(echo, body)
    assert outcomes(found, index) == [*served, "bad_stream"] and cause in found[-1]["error"]
    assert (f"from index {index} on may be wrong" in found[-1]["error"]) == (index < len(served))


def test_a_stream_that_breaks_before_its_first_file_gets_a_plain_error(echo):
    assert_error(echo.post(WHOLE[:600], model="bare"), 400, "bad_stream", "cut short")


def test_a_client_that_sends_on_after_the_damage_still_gets_the_reply(echo):
    assert outcomes(streamed(echo, WHOLE[:1024] + b"?" * (32 << 20))) == [1, "bad_stream"]


def test_joined_archives_lose_nothing(echo):
    assert outcomes(streamed(echo, WHOLE + WHOLE)) == [1, 2, 1, 2, "done"]
    assert outcomes(streamed(echo, gzip.compress(WHOLE) * 2 + bytes(99))) == [1, 2, 1, 2, "done"]


def test_pipelining_goes_on_after_a_stream(echo):
    with Wire(echo) as wire:
        wire.send((head(len(WHOLE)) + WHOLE) * 2 + head(len(number(7))) + number(7))
        for _ in range(2):
            assert outcomes(lines(wire.reply().body)) == [1, 2, "done"]
        assert wire.reply().json()["outputs"] == {"output0": 7}


def test_http_1_0_gets_no_chunks_and_is_closed(echo):
    request = head(len(WHOLE), extra="Connection: keep-alive\r\n").replace(b"/1.1", b"/1.0")
    with Wire(echo) as wire:
        wire.send(request + WHOLE)
        headers = wire.reply().headers
        assert headers["Connection"] == "close" and "Transfer-Encoding" not in headers
        assert outcomes(lines(wire.file.read())) == [1, 2, "done"]


@pytest.mark.parametrize("headers", [{}, {"Content-Encoding": "gzip"}], ids=["bytes", "header"])
def test_one_gzipped_file(echo, headers):
    noise = np.random.default_rng(0).integers(0, 2**31, 200_000, np.int32)
    connection = echo.connect()
    for array in (np.int32(5), noise, np.zeros(500_000, np.int32)):
        body = gzip.compress(npy(array), 1)
        reply = send(connection, "POST", "/infer?model=bare&format=npz", body, headers)
        assert_same_arrays(reply.arrays(), {"output0": array})
        assert reply.headers["Connection"] == "keep-alive"
    connection.close()


@pytest.mark.parametrize("chunked", [False, True], ids=["length", "chunks"])
def test_one_large_file_arrives_whole(echo, chunked):
    array = np.arange(6 << 20, dtype=np.int32)
    body = npy(array)
    found = echo.infer(iter([body[:2], body[2:]]) if chunked else body, model="bare")
    assert np.array_equal(found["output0"], array)


def test_bad_encodings(echo):
    def post(body, encoding):
        return echo.request("POST", "/infer?model=bare", body, {"Content-Encoding": encoding})

    packed = gzip.compress(number(1))
    assert post(number(1), "identity").status == 200
    assert_error(post(packed, "br"), 415, "unsupported_format", "'br'", "gzip")
    assert_error(post(number(1), "gzip"), 400, "bad_stream", "not gzip")
    assert_error(post(b"", "gzip"), 400, "empty_body")
    assert_error(post(packed[:-1], "gzip"), 400, "bad_stream", "cut short")
    assert_error(post(packed + b"junk", "gzip"), 400, "bad_stream", "damaged")


def test_max_body_bounds_each_file_once_decompressed(identities):
    fits = npy(np.zeros(250, np.int32))
    bomb = gzip.compress(bytes(500_000))
    files = [fits, fits + b"x", gzip.compress(fits), gzip.compress(fits + b"x"), bomb, number(1)]
    large, zeros = "body_too_large", [0] * 250
    form = b"".join(part(b"filename=a", file) for file in files) + b"--b--"
    with Daemon(identities["bare"], "--max-body", len(fits)) as daemon:
        for body in (tar(files), gzip.compress(tar(files)), form):
            assert outcomes(streamed(daemon, body)) == [
                zeros,
                large,
                zeros,
                large,
                large,
                1,
                "done",
            ]
        assert daemon.post(files[2]).status == 200
        for body in files[3:5]:
            assert_error(daemon.post(body), 413, large, "decompressed", "--max-body")
        assert_error(daemon.post(iter([form]), typo=1), 400, "bad_parameter", "'typo'")


def test_pythons_own_tar_stream(echo):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w|gz", pax_headers={"comment": "global"}) as archive:
        info = tarfile.TarInfo(LONG_NAME)
        info.size = len(number(8))
        archive.addfile(info, io.BytesIO(number(8)))
    found = streamed(echo, file.getvalue())
    assert outcomes(found) == [8, "done"] and found[0]["name"] == LONG_NAME
