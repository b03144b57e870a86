import subprocess
import sys

IMPORT = """
import logging, os, sys
import jax
settings, environment = dict(jax.config.values), dict(os.environ)
import jaxneuro
assert dict(jax.config.values) == settings and dict(os.environ) == environment
assert not logging.getLogger().handlers and not os.listdir()
assert "matplotlib" not in sys.modules
jax.config.update("jax_num_cpu_devices", 3)  # refused once any device has been touched
assert jaxneuro.plot.tour and "matplotlib" in sys.modules
"""


def test_importing_has_no_side_effects(tmp_path):
    result = subprocess.run([sys.executable, "-c", IMPORT], cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stdout) == (0, b""), result.stderr.decode()
