"""The manual's claims about investigating, held against the staged incident."""

import re
import shlex
from pathlib import Path

import pytest
from support.ledgers import command

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "investigating.md").read_text()
QUESTIONS = re.findall(r"^\| (\d+) \| .+? \| `(.+?)` \| `(.+?)` \|", MANUAL, re.MULTILINE)


def test_there_are_twenty_questions():
    assert [int(number) for number, *_ in QUESTIONS] == list(range(1, 21))


@pytest.mark.parametrize(("number", "words", "shown"), QUESTIONS, ids=[number for number, *_ in QUESTIONS])
def test_each_command_answers_its_question(incident, number, words, shown):
    assert shown in command(*shlex.split(words), status=int(words == "check")).stdout


def test_the_timeline_is_as_printed(incident):
    def timeless(text):
        return re.sub(r"[\d-]{10} |\d\d:\d\d:\d\d|after \d+ m?s", "", text)

    printed = re.search(r"show ticket-4471\n(.*?)```", MANUAL, re.DOTALL)[1]
    assert timeless(command("show", "ticket-4471").stdout).startswith(timeless(printed))


def test_the_python_example_runs(incident):
    names = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], names)
    assert (len(names["alarms"]), len(names["refusals"])) == (2, 1)


def test_every_command_is_listed():
    commands = set(re.findall(r"^  ([a-z]+) ", command("--help").stdout, re.MULTILINE)) - {"help"}
    assert {"show", "serve"} <= commands <= set(re.findall(r"`([a-z]+)`", (ROOT / "docs" / "commands.md").read_text()))
