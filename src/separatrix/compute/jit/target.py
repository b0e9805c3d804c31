"""The processor that the loops are compiled for, which may be a lesser one than the host."""

from typing import Any

from numba.core.codegen import JITCPUCodegen
from numba.core.registry import CPUTarget, cpu_target

from separatrix.caching import cached_property
from separatrix.compute.jit.levels import LEVEL

HAS_AVX512 = LEVEL == "x86-64-v4"
HAS_AVX2 = HAS_AVX512 or LEVEL == "x86-64-v3"


class _Codegen(JITCPUCodegen):
    def _get_host_cpu_name(self) -> str:
        return LEVEL

    def _get_host_cpu_features(self) -> str:
        return ""  # those of the level


class PortableTarget(CPUTarget):
    """Numba's own, but for the code generator. `numba.pycc` changes it in the same way."""

    @property
    def typing_context(self) -> Any:
        return cpu_target.typing_context

    @cached_property
    def target_context(self) -> Any:
        return cpu_target.target_context.subtarget(_internal_codegen=_Codegen("separatrix"))
