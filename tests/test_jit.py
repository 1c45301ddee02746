import os
import subprocess
import sys

PROGRAM = """
import logging, sys
import numpy as np
from hingebox.features.rotation import warp

logging.getLogger("hingebox").setLevel(logging.INFO)
logging.basicConfig(stream=sys.stdout)
assert warp(np.full((2, 2, 3), 7, np.uint8), np.eye(2, 3), 2, 2).sum() == 84
print("whole compiler:", "numba.np.arraymath" in sys.modules)
"""


def test_the_first_run_says_that_it_compiles_and_the_second_loads_no_compiler(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run(
            [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True, check=True
        )
        for _ in range(2)
    )
    assert first.stdout.count("Compiling for this processor") == 1
    assert "whole compiler: True" in first.stdout
    assert second.stdout.strip() == "whole compiler: False"
    assert not first.stderr and not second.stderr
