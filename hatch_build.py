"""The build: Hatchling's, with the machine code of every loop compiled into the wheel.

An editable install has none, and nor has a wheel built with SEPARATRIX_NO_MACHINE_CODE=1. This file
is the backend as well as the hook, so that only a build that compiles must install the compiler.
"""

import os
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from hatchling import build
from hatchling.build import build_editable as build_editable
from hatchling.build import build_sdist as build_sdist
from hatchling.build import build_wheel as build_wheel
from hatchling.build import get_requires_for_build_editable as get_requires_for_build_editable
from hatchling.build import get_requires_for_build_sdist as get_requires_for_build_sdist
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_ROOT = Path(__file__).parent
_SKIP = "SEPARATRIX_NO_MACHINE_CODE"
_ONLY_FOR_FILES = ("backports.zstd", "polars", "python-calamine")


def _compiles() -> bool:
    return os.environ.get(_SKIP, "") in ("", "0")


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    project = tomllib.loads((_ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for_fitting = [each for each in project["dependencies"] if not each.startswith(_ONLY_FOR_FILES)]
    return build.get_requires_for_build_wheel(config_settings) + for_fitting * _compiles()


class MachineCode(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        if version == "editable" or not _compiles():
            return
        try:
            self._add_machine_code(build_data)
        except Exception as error:
            error.add_note(f"To install without machine code, set {_SKIP}=1.")
            raise

    def _add_machine_code(self, build_data: dict[str, Any]) -> None:
        os.environ.setdefault("NUMBA_CACHE_DIR", self.scratch.name)
        sys.path.insert(0, str(_ROOT / "src"))
        import numba

        from separatrix.compute.jit import folders
        from separatrix.precompile import compile_everything

        for file in sorted(compile_everything()):
            inside = f"separatrix/{folders.SHIPPED.name}/{file.parent.name}"
            (marker := Path(self.scratch.name, f"{file.parent.name}.complete")).touch()
            build_data["force_include"][str(marker)] = f"{inside}/{folders.COMPLETE}"
            build_data["force_include"][str(file)] = f"{inside}/{file.name}"
        build_data["dependencies"].append(f"numba=={numba.__version__}")
        build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
