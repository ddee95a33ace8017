"""What the image holds: the built wheel in an environment of its own, here with the tests' libraries."""

import sys
import sysconfig
import venv
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from tests.cluster.helm import ROOT
from tests.cluster.programs import output_of


async def install_wheel(folder):
    """The folder of its programs."""
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    venv.create(home := folder / "venv", symlinks=True)
    python = home / "bin/python"
    await output_of(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel)
    # A folder that is named this way has its own .pth files ignored, and so the link to the working tree.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    origin = await output_of(python, "-P", "-c", "import freshdex; print(freshdex.__file__)")
    assert Path(origin).is_relative_to(packages)
    return home / "bin"
