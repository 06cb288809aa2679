"""cmake --install and make install, used with the checkout gone."""

import os
import re
import shutil

import pytest

from support import process
from support.daemon import BINARY, BUILD, REPOSITORY
from support.installed import Installed, assert_serves
from support.namespaces import run
from support.packages import install, loaded_libtorch, own_manifest

pytestmark = pytest.mark.usefixtures("inside")
HIDE = 'while [ "$1" != -- ]; do mount -t tmpfs none "$1" || exit; shift; done; shift; exec "$@"'


def without(*folders):
    """The prefix of a command to which those folders are empty."""
    return ("unshare", "--mount", "sh", "-c", HIDE, "sh", *folders, "--")


def files_in(folder):
    return {str(path) for path in folder.rglob("*") if path.is_symlink() or path.is_file()}


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # pytest would keep the gigabytes of its last three runs.


def test_make_install_serves_with_the_checkout_gone(folder):
    prefix = "/opt/my tools"
    with own_manifest("install_manifest.txt") as manifest:
        run("make", "-C", REPOSITORY, "install", f"DESTDIR={folder}/stage", f"PREFIX={prefix}")
        listed = manifest.read_text().splitlines()
    assert not os.path.exists(prefix)
    staged = folder / "stage" / prefix[1:]
    assert {f"{folder}/stage{path}" for path in listed} == files_in(folder)

    unit = (staged / "lib/systemd/system/saccade.service").read_text()
    assert f'\nExecStart="{prefix}/bin/saccade" serve' in unit
    (folder / "relative").symlink_to((staged / "bin/saccade").relative_to(folder))
    (folder / "link").symlink_to(folder / "relative")
    gone = without((REPOSITORY / ".deps").resolve(), REPOSITORY)
    with Installed(*gone, folder / "link") as daemon:
        assert_serves(daemon)


def test_the_form_that_finds_its_libtorch(folder):
    home = folder / "lib/saccade"
    (home / "torch").mkdir(parents=True)
    leftovers = [home / "torch/libtorch_cpu.so", home / "libsaccade_earlier.so"]
    for path in leftovers:
        path.write_text("from an earlier installation")
    program = install(folder, "none") / "bin/saccade"
    assert not any(path.exists() for path in leftovers)

    libtorch = loaded_libtorch(BINARY)
    fetched = (REPOSITORY / ".deps").resolve().glob("codecs")
    with Installed(*without(BUILD, REPOSITORY / "model", *fetched), program) as daemon:
        assert_serves(daemon)
        assert libtorch in {path.resolve() for path in process.libraries(daemon.process.pid)}

    for command in "check", "--version":
        result = run(*without(libtorch.parent), program, command, check=False)
        assert result.returncode == 1
        assert "libtorch_cpu.so" in result.stderr and "install again" in result.stderr


def test_version_names_the_libtorch_that_loads_and_not_that_of_the_build(folder):
    program = install(folder, "none") / "bin/saccade"
    real = loaded_libtorch(program)
    headers = "".join(
        path.read_text() for path in real.parents[1].glob("include/torch/**/version.h")
    )
    built = ".".join(re.findall(r"#define TORCH_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", headers)[:3])
    assert f"\nlibtorch {built} from {real}\n" in run(program, "--version").stdout

    # An upgrade in place: a library that claims to be 2.99.3, and leaves the rest to the real one.
    other = folder / "lib/saccade/torch" / real.name
    other.parent.mkdir()
    source = "unsigned long aoti_torch_abi_version(void) { return 0x026303UL << 40; }"
    compile_ = ("cc", "-shared", "-fPIC", "-xc", "-", "-xnone", "-Wl,--no-as-needed", "-o")
    run(*compile_, folder / "name.so", f"-Wl,-soname,{real}", input="")
    run(*compile_, other, folder / "name.so", input=source)
    line = f"\nlibtorch 2.99.3 from {other}, but saccade was built for {built}: build it again\n"
    assert line in run(program, "--version").stdout


def test_version_names_the_tiers_that_this_processor_has():
    with open("/proc/cpuinfo") as file:
        flags = set(file.read().split())
    needs = {"portable": set(), "avx2": {"avx2", "fma"}, "avx512": {"avx2", "fma", "avx512f"}}
    built = " ".join(needs) if os.uname().machine == "x86_64" else "portable"
    usable = " ".join(tier for tier in needs if needs[tier] <= flags)
    assert run(BINARY, "--version").stdout.endswith(f"\nkernels {built}; usable here: {usable}\n")


def test_make_refuses_an_unknown_form(folder):
    result = run("make", "-C", REPOSITORY, "install", f"PREFIX={folder}", "CARRY=some", check=False)
    assert result.returncode and "none, libtorch or all" in result.stderr and not files_in(folder)
