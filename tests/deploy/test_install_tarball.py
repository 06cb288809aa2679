"""The tarball, as a user with no root has it, on a machine with none of its libraries."""

import math
import os
import re
from pathlib import Path

import numpy as np
import pytest

from support import image_files, process
from support.installed import Installed, assert_right_answer, assert_serves
from support.namespaces import run
from support.packages import loaded_libtorch
from support.tree import NOBODY

PLACE = Path("/home/user/my tools/moved here")
GLIBC = re.compile(r"ld-linux.*|lib(c|m|dl|rt|pthread)\.so\.\d")
UNPACK = """
    cd /home/user && tar xf - && mkdir "my tools" bin && mv saccade-* "my tools/moved here" &&
    ln -s "../my tools/moved here/bin/saccade" bin/saccade
"""


@pytest.fixture(scope="module")
def unpacked(tree, tarball):
    (tree / "home/user").mkdir()
    os.chown(tree / "home/user", *map(int, NOBODY.split(":")))
    with tarball.open("rb") as file:
        tree.run("sh", "-c", UNPACK, user=NOBODY, stdin=file)
    return tree / PLACE


@pytest.fixture(scope="module")
def command(tree, unpacked):
    """On a cluster, LD_LIBRARY_PATH often leads to other versions of the same libraries."""
    (tree / "opt/others").mkdir()
    for name in "libtorch_cpu.so", "libuv.so.1", "libstdc++.so.6", "libde265.so.0":
        (tree / "opt/others" / name).write_text("not the one")
    return (*tree.prefix(NOBODY, LD_LIBRARY_PATH="/opt/others"), "/home/user/bin/saccade")


@pytest.fixture(scope="module")
def daemon(tree, command, network):
    with network.entered():
        started = Installed(*command, root=tree.root)
    with started:
        yield started


def test_it_serves_and_takes_only_glibc_from_the_machine(daemon, command, inside):
    assert loaded_libtorch(*command).is_relative_to(PLACE)
    assert_serves(daemon)
    loaded = process.libraries(daemon.process.pid)
    foreign = {path.name for path in loaded if str(PLACE) not in str(path)}
    assert len(loaded) > 100 and all(map(GLIBC.fullmatch, foreign)), foreign


def test_a_tiff_that_needs_the_decoder_left_out_is_refused(daemon, inside):
    compression, jbig = 259, 34661
    one_strip = {273: 4096, 278: 14, 279: 112}
    body = image_files.tiff(
        np.zeros((14, 64), np.uint8), 0, 1, tags={compression: jbig, **one_strip}
    )
    reply = daemon.post(body)
    assert reply.status == 415 and "JBIG" in reply.json()["error"], reply.body
    assert_right_answer(daemon)


def test_no_run_path_leads_out_of_it(unpacked):
    files = [path for path in (unpacked / "lib/saccade").rglob("*") if path.is_file()]
    paths = re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", run("readelf", "-d", *files).stdout)
    assert paths and all(part.startswith("$ORIGIN") for path in paths for part in path.split(":"))


def test_it_loads_no_plugin_from_where_it_was_built(unpacked):
    library = (unpacked / "lib/saccade/system/libheif.so.1").read_bytes()
    folders = re.findall(rb"/[ -~]*/lib/libheif(?=\0)", library)
    assert folders and all(folder.startswith(b"/dev/null/") for folder in folders)


def test_every_library_has_its_licence_and_none_is_under_the_gpl(unpacked):
    doc, home = unpacked / "share/doc/saccade", unpacked / "lib/saccade"
    rows = re.findall(r"^((?:torch|system)/\S+) +(\S+)", (doc / "carried.txt").read_text(), re.M)
    for _, package in rows:
        assert any(path.is_file() for path in (doc / "carried" / package).rglob("*")), package
    files = {str(path.relative_to(home)) for path in home.glob("*/*") if not path.is_symlink()}
    for name in files - dict(rows).keys():  # Only the empty replacements may be unlisted.
        assert re.match(r"system/lib(x265|jbig)\.", name) and (home / name).stat().st_size < 20_000
    assert not [name for name, _ in rows if re.search("x265|jbig", name)]


def test_it_says_which_glibc_it_needs(unpacked):
    text = (unpacked / "share/doc/saccade/carried.txt").read_text()
    files = [path for path in (unpacked / "lib/saccade").rglob("*") if path.is_file()]
    wanted = re.findall(r" GLIBC_2\.(\d+)", run("objdump", "--private-headers", *files).stdout)
    assert f"needs glibc 2.{max(map(int, wanted))} or later" in text


def test_its_user_unit_names_the_link_in_the_home_folder(unpacked):
    unit = (unpacked / "share/systemd/user/saccade.service").read_text()
    assert "\nExecStart=%h/.local/bin/saccade serve" in unit


@pytest.fixture(scope="module")
def mkl_probe(unpacked, tmp_path_factory):
    torch = unpacked / "lib/saccade/torch"
    if not any(torch.glob("libmkl_core.so.*")):
        pytest.skip("this libtorch has MKL built in, or does not use it")
    program = tmp_path_factory.mktemp("mkl") / "probe"
    parts = ("mkl_intel_lp64", "mkl_gnu_thread", "mkl_core", "omp")
    libraries = [next(torch.glob(f"lib{part}.so*")) for part in parts]
    options = ("-D_GNU_SOURCE", "-Wl,--no-as-needed", f"-Wl,-rpath,{torch}", "-lm")
    run("cc", "-o", program, Path(__file__).with_name("mkl_probe.c"), *options, *libraries)
    return program


@pytest.mark.parametrize(
    ("processor", "code"), [("Nehalem", "def"), ("Haswell", "avx2"), ("Opteron_G5", "def")]
)
def test_mkl_finds_code_for_other_processors(mkl_probe, processor, code):
    printed = run("qemu-x86_64", "-cpu", processor, mkl_probe).stdout
    assert printed.startswith(f"256 {math.exp(2):.4f}\n")
    assert f"/libmkl_{code}.so" in printed


def test_mkl_finds_code_for_this_processor_and_has_that_for_avx512(mkl_probe, unpacked):
    assert run(mkl_probe).stdout.startswith(f"256 {math.exp(2):.4f}\n")
    assert len(list(unpacked.glob("lib/saccade/torch/libmkl*_avx512.so.*"))) == 2
