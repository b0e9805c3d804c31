"""Which instructions the loops may use. Code for a level runs on every processor that has it."""

from llvmlite import binding
from numba import config
from numba.core.codegen import get_host_cpu_features

from separatrix.compute.jit import folders

# LLVM's names, with the features that each level adds to the one before it.
_X86_LEVELS = {
    "x86-64": "",
    "x86-64-v3": "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3 avx avx2 bmi bmi2 f16c fma lzcnt movbe",
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}
_LEVELS = _X86_LEVELS if binding.get_process_triple().startswith("x86_64") else {"generic": ""}


def _levels_with(features: str) -> list[str]:
    """From the lowest to the highest."""
    present, levels = set(features.split(",")), []
    for level, needed in _LEVELS.items():
        if not all(f"+{feature}" in present for feature in needed.split()):
            break
        levels.append(level)
    return levels


def _allowed() -> list[str]:
    """The levels that this processor runs, as far as Numba's own settings let it."""
    levels, settings = _levels_with(get_host_cpu_features()), vars(config)
    if settings["CPU_NAME"] in levels:
        return [settings["CPU_NAME"]]
    if settings["CPU_FEATURES"] is not None:
        return levels[: len(_levels_with(settings["CPU_FEATURES"]))]
    return levels


_ALLOWED = _allowed()

# Too many machines lack AVX-512 for an image to count on it.
PORTABLE = _ALLOWED[:2][-1]
PRECOMPILED = _ALLOWED[_ALLOWED.index(PORTABLE) :]

# One for the whole process, since loops that share an array must agree on the width of a vector.
LEVEL = next(filter(folders.is_compiled, reversed(_ALLOWED)), _ALLOWED[-1])

# AVX-512 nearly halves a kernel fit's time, but only in loops that spell out their vectors. All the
# others have the same digest at both levels, so they need not be compiled again.
READABLE = [LEVEL, "x86-64-v3"] if LEVEL == "x86-64-v4" else [LEVEL]
