import subprocess
import sys

SCRIPT = """
import sys
import numpy as np
from scmeth_ad._support.jit import kernel

@kernel
def total(n):
    return np.sqrt(np.ones(n)[0] * n)

print(total(4), sum(total.stats.cache_hits.values()), "numba.np.arraymath" in sys.modules)
"""


def test_a_cached_kernel_runs_without_loading_the_compiler(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    runs = [subprocess.check_output([sys.executable, script], text=True).split() for _ in range(2)]
    assert runs == [["2.0", "0", "True"], ["2.0", "1", "False"]]
