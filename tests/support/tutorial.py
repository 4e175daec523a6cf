"""Follows the tutorial as a reader would."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()


def plain(text):
    """Without times, and with single spaces."""
    return " ".join(re.sub(r"\d\d:\d\d:\d\d|after [\d.]+ m?s", "", text).split())


def follow_tutorial(run, folder):
    """`run` runs a command in `folder`, and returns its output. That must hold whatever the page shows of it."""
    Path(folder, "agent.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)))
    commands = re.findall(r"```console\n\$ (.*?)\n(.*?)```", PAGE, re.DOTALL)
    assert len(commands) == 4
    for command, shown in commands:
        printed = run("sh", "-c", command)
        for part in shown.split("…"):
            assert plain(part) in plain(printed), printed
