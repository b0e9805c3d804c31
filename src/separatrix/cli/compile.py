"""separatrix compile"""

import time
from argparse import Namespace

from separatrix.cli.terminal import say, share_bar
from separatrix.compute.jit import folders
from separatrix.compute.jit.levels import PRECOMPILED
from separatrix.precompile import compile_everything


def run(arguments: Namespace) -> None:
    start = time.perf_counter()
    with share_bar("compiling") as show:
        homes = sorted({file.parent for file in compile_everything(show)})
    for home in homes:
        folders.mark_complete(home)
    levels = " and ".join(PRECOMPILED)
    say(f"Every loop is compiled for {levels}, after {time.perf_counter() - start:.0f} s, in")
    for home in homes:
        say(f"  {home}")
