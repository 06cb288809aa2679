"""Installs conda-forge packages into a folder, with no conda: conda_install.py FOLDER SPEC..."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def create(folder: str, specs: list[str]) -> None:
    packages = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    megabytes = sum(package.size or 0 for package in packages) / 1e6
    print(f"  {len(packages)} packages, at most {megabytes:.0f} MB to download", file=sys.stderr)
    await install(packages, folder, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    try:
        asyncio.run(create(sys.argv[1], sys.argv[2:]))
    except Exception as failure:  # rattler's exceptions share no base class of their own
        sys.exit(f"Cannot install from conda-forge: {failure}")
