"""Installed outside the checkout, into an environment of its own, the demo works."""

import shutil
import subprocess
import sys

import pytest

from tests.node.support import require_node
from tests.support import ROOT, unavailable


def call(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def demo_after_installing(requirement, folder):
    call(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    install = ("-m", "pip", "--python", folder / "venv/bin/python", "install", "--quiet", "--no-compile")
    call(sys.executable, *install, requirement, cwd=folder)
    return call(folder / "venv/bin/fakedev", "demo", cwd=folder)


def test_from_a_wheel_with_the_fuse_extra_it_uses_the_node(tmp_path):
    require_node()
    call(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)  # the wheel is made from the sdist
    (wheel,) = tmp_path.glob("*.whl")
    done = demo_after_installing(f"{wheel}[fuse]", tmp_path)
    assert "through /dev/dri/renderD128" in done.stdout
    assert "reads it as 7" in done.stdout
    assert done.stderr == ""


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_from_a_git_url_without_the_extra_it_runs_in_process_and_says_so(tmp_path):
    if not shutil.which("git"):
        unavailable("git is not installed")
    done = demo_after_installing(f"git+file://{ROOT}", tmp_path)
    assert "reads it as 7" in done.stdout
    (line,) = done.stderr.splitlines()
    assert "in-process" in line
    assert "pyfuse3" in line
