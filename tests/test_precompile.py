"""`separatrix compile` and its workload. `.ci/wheel` checks that the workload is complete."""

import pytest

import separatrix
from separatrix import precompile
from separatrix.cli import main
from separatrix.compute.jit import folders
from separatrix.compute.jit.levels import PORTABLE
from separatrix.kernel import plan as kernel_plan
from separatrix.linear import plan as linear_plan
from separatrix.precompile.workload import WORKLOAD, Fit


class OneLoop:
    """Stands for a fit, and compiles far sooner."""

    def run(self):
        from separatrix.compute.threads.spinning import can_split

        assert can_split()


def test_the_workload_names_only_what_exists():
    methods = {method.name for method in linear_plan.METHODS + kernel_plan.METHODS}
    for fit in (each for each in WORKLOAD if isinstance(each, Fit)):
        assert fit.method is None or fit.method in methods
        if isinstance(public := getattr(separatrix, fit.name), type):
            public(**fit.settings)


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(precompile, "WORKLOAD", [OneLoop()])
    monkeypatch.setattr(precompile, "_MOST_WORKERS", 1)
    if folders.is_compiled(PORTABLE):
        pytest.skip("everything is compiled already")


def test_compile_fills_the_cache_and_marks_it(brief, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert main(["compile"]) == 0
    (folder,), printed = (tmp_path / "separatrix").iterdir(), capsys.readouterr()
    assert folder.name.endswith(PORTABLE) and str(folder) in printed.out
    assert (folder / folders.COMPLETE).exists() and any(folder.glob("trial_job-*"))
    assert printed.err.startswith("compiling [")


def test_compile_fails_if_it_can_keep_nothing(brief, tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    assert main(["compile"]) == 1
    assert "NUMBA_CACHE_DIR" in capsys.readouterr().err
