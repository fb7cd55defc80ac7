"""Every benchmark that the documentation mentions can be imported and prints its usage. Drills can fail."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.drills import WriteTracker

ROOT = Path(__file__).parents[1]
DOCUMENTED_MODULES = {
    name for page in ROOT.glob("docs/*.md") for name in re.findall(r"-m (benchmarks\.\w+)", page.read_text())
}


@pytest.mark.parametrize("module", sorted(DOCUMENTED_MODULES))
def test_benchmark_prints_usage(module):
    result = subprocess.run([sys.executable, "-m", module, "--help"], cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stdout[:6]) == (0, "usage:"), result.stderr


def test_a_drill_fails_without_an_acknowledged_write():
    with pytest.raises(SystemExit, match="no write was acknowledged"):
        WriteTracker(outcomes=["no response"]).check_stored_data(None, "no response")
