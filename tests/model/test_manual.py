import re
import subprocess
import sys
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "library.md"
ABSENT = ["raincast_service", "fastapi", "redis", "netCDF4", "pydantic", "scipy", "PIL", "xarray"]


def test_the_example_runs_where_only_torch_numpy_and_safetensors_are_installed():
    example = re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    bare = f"import sys; sys.modules.update(dict.fromkeys({ABSENT})); import raincast.training.session\n"
    done = subprocess.run([sys.executable, "-c", bare + example], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) > 0.8
