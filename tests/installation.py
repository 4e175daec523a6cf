"""Installs each argument into a new environment outside the checkout, and runs the quickstart and the tutorial there.

python tests/installation.py dist/*.whl dist/*.tar.gz git+file://$PWD
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from support.tutorial import follow_tutorial

QUICKSTART = (Path(__file__).parents[1] / "README.md").read_text().split("## Quickstart")[1].split("\n## ")[0]
WITHOUT_A_FRAMEWORK = """
import importlib.resources, os, threading
import agent_decision_ledger
from agent_decision_ledger import *
assert importlib.resources.files(agent_decision_ledger).joinpath("py.typed").is_file()
assert "site-packages" in agent_decision_ledger.__file__
threads = os.listdir("/proc/self/task") if os.path.exists("/proc/self/task") else threading.enumerate()
assert len(threads) == 1, threads
"""


def try_out(source):
    with tempfile.TemporaryDirectory() as folder:
        venv.create(f"{folder}/venv", with_pip=True)
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYO3"))}
        environment |= {
            "PATH": f"{folder}/venv/bin{os.pathsep}{os.environ['PATH']}",
            "XDG_CONFIG_HOME": f"{folder}/config",
        }

        def run(*words):
            return subprocess.run(
                words, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE, text=True
            ).stdout

        run("pip", "install", "--quiet", os.path.abspath(source) if os.path.exists(source) else source)
        run("python", "-c", WITHOUT_A_FRAMEWORK)
        run("pip", "install", "--quiet", "google-adk")
        printed = ""
        for language, code in re.findall(r"```(python|sh)\n(.*?)```", QUICKSTART, re.DOTALL):
            printed += run("python" if language == "python" else "sh", "-ec" if language == "sh" else "-c", code)
        assert "REFUSED" in printed, printed
        assert "verified: " in printed, printed
        shutil.rmtree(f"{folder}/.decision-ledger")
        follow_tutorial(run, folder)
    print(f"the quickstart and the tutorial run on {source}")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        try_out(argument)
