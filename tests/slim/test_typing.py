import json
import shutil
import subprocess
import sys
from pathlib import Path

SAMPLE = Path(__file__).with_name('typed_usage.py')

# mypy joins the members of a list or a union instead of uniting them.
PYRIGHT_ALONE = """
assert_type(Agent('test', output_type=[City, int]).run_sync('').output, City | int)
assert_type(Agent('test', output_type=City | int).run_sync('').output, City | int)
assert_type(Agent('test', output_type=lookup).run_sync('').output, City)
assert_type(Agent('test', result_type=City).run_sync('').data, City)
"""


def check(folder, *command):
    done = subprocess.run([sys.executable, '-m', *command], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_pyright_infers_and_refuses(tmp_path):
    (tmp_path / 'app.py').write_text(SAMPLE.read_text() + PYRIGHT_ALONE)
    config = {'typeCheckingMode': 'strict', 'reportUnnecessaryTypeIgnoreComment': 'error'}
    (tmp_path / 'pyrightconfig.json').write_text(json.dumps(config))
    check(tmp_path, 'pyright', '--pythonpath', sys.executable)


def test_mypy_infers_and_refuses(tmp_path):
    shutil.copy(SAMPLE, tmp_path / 'app.py')
    check(tmp_path, 'mypy', '--strict', 'app.py')
