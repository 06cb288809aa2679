"""The .deb, in a bare Debian that has only what the package asks for. The tests run in order."""

import shutil

import pytest

from support.installed import Installed, assert_serves
from support.packages import loaded_libtorch
from support.tree import NOBODY

SETTINGS = "etc/saccade/saccade.env"
SERVICE = "etc/systemd/system/multi-user.target.wants/saccade.service"
SOCKET = "etc/systemd/system/sockets.target.wants/saccade.socket"


@pytest.fixture(scope="module")
def machine(tree, deb):
    tree.install(deb)
    shutil.copy(deb, tree / "tmp/again.deb")
    return tree


def install_again(machine):
    """To dpkg this is an upgrade. Writing libtorch again would show nothing."""
    machine.run("dpkg", "--path-exclude=/usr/lib/saccade/torch/*", "--install", "/tmp/again.deb")


def test_it_serves_for_any_user(machine, inside):
    command = (*machine.prefix(NOBODY), "saccade")
    assert str(loaded_libtorch(*command)) == "/usr/lib/saccade/torch/libtorch_cpu.so"
    with Installed(*command, root=machine.root) as daemon:
        assert_serves(daemon)


def test_its_files_are_where_debian_looks(machine):
    files = set(machine.run("dpkg", "--listfiles", "saccade").stdout.splitlines())
    assert files >= {
        "/usr/lib/systemd/system/saccade.service",
        "/usr/lib/systemd/system/saccade.socket",
        "/usr/lib/systemd/system/saccade@.service",
        "/usr/lib/systemd/user/saccade.service",
        "/usr/share/bash-completion/completions/saccade",
        "/usr/share/doc/saccade/copyright",
        "/usr/share/doc/saccade/carried/libtorch/LICENSE",
        "/usr/lib/saccade/system/libheif.so.1",
        "/usr/share/man/man1/saccade.1.gz",
        "/var/lib/saccade/models",
    }
    for name in files:
        status = (machine / name).lstat()
        assert status.st_uid == 0 and status.st_mode & 0o004, name
        assert (machine / name).is_symlink() or not status.st_mode & 0o022, name
    assert any(name.startswith("/usr/share/doc/saccade/carried/libheif/") for name in files)
    assert all((machine / name).stat().st_size < 20_000 for name in files if "libx265" in name)
    assert machine.run("dpkg", "--verify", "saccade").stdout == ""
    assert (machine / SERVICE).is_symlink() and (machine / SOCKET).is_symlink()


def test_an_upgrade_keeps_the_administrators_choices(machine):
    (machine / SETTINGS).write_text("SACCADE_WATCH=true\n")
    machine.run("systemctl", "disable", "saccade.service")
    install_again(machine)
    assert (machine / SETTINGS).read_text() == "SACCADE_WATCH=true\n"
    assert not (machine / SERVICE).is_symlink() and not (machine / SOCKET).is_symlink()


def test_removing_keeps_the_settings_and_purging_only_the_models(machine):
    machine.run("systemctl", "enable", "saccade.service", "saccade@1.service")
    (machine / "var/lib/saccade/models/mine.pt").touch()
    machine.run("dpkg", "--remove", "saccade")
    assert (machine / SETTINGS).exists()
    assert not (machine / "usr/lib/saccade").exists()

    machine.run("dpkg", "--purge", "saccade")
    left = machine.run("find", "/", "-xdev", "-ipath", "*saccade*", "!", "-type", "d").stdout
    assert left == "/var/lib/saccade/models/mine.pt\n"
    assert not (machine / "etc/saccade").exists()
