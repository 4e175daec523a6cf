"""`verify`, `checkpoint`, `keygen` and `prove`, as people and other tools meet them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from agent_decision_ledger import Ledger
from support.ledgers import command
from support.needs import need

from evidence.helpers import call, peak_megabytes, run, verify


def write(directory, count=3, **options):
    with Ledger(directory, durability="write", **options) as ledger:
        for number in range(count):
            receipt = ledger.record(call({"amount": number}, user_id=f"user-{number}"))
    return receipt.stream


def test_a_missing_or_empty_ledger_does_not_pass_and_reading_makes_no_key(directory):
    assert "no ledger" in command("verify", "--ledger", directory, status=2).stderr
    directory.mkdir()
    assert "empty" in command("verify", "--ledger", directory, status=1).stdout
    assert not os.listdir(os.environ["XDG_CONFIG_HOME"])


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda a, b, c: [a, b.replace('"amount":1', '"amount":7'), c], "altered: stream {}, entry 1:"),
        (lambda a, b, c: [a, c], "missing: stream {}, entry 1:"),
        (lambda a, b, c: [a, b], "cut short: stream {}, entry 2:"),
    ],
)
def test_a_fault_is_named_with_its_stream_and_entry(directory, change, verdict):
    stream = write(directory)
    segment = directory / stream / "000001.jsonl"
    segment.write_text("".join(change(*segment.read_text().splitlines(keepends=True))))
    first, summary = command("verify", "--ledger", directory, status=1).stdout.splitlines()
    assert first.startswith(verdict.format(stream)) and summary.startswith("failed: 1 fault")


def test_unsigned_entries_pass_unless_strict(directory):
    with Ledger(directory) as ledger:
        checkpoint = directory / ledger.record(call()).stream / "checkpoint"
        ledger.flush()
        older = checkpoint.read_bytes()
        ledger.record(call())
    checkpoint.write_bytes(older)
    (problem,), summary = verify(directory)
    assert (problem["cause"], problem["seq"], summary["unsigned"]) == ("unsigned", 1, 1)
    verify(directory, "--strict", status=1)


def test_after_a_rotation_each_key_must_be_trusted(directory, tmp_path, monkeypatch):
    public = []
    for name in ["old", "new"]:
        public.append(command("keygen", tmp_path / name, "--name", name).stdout)
        monkeypatch.setenv("DECISION_LEDGER_KEY", str(tmp_path / name))
        write(directory)
    assert command("keygen", "--public").stdout == public[1]
    assert "exists" in command("keygen", tmp_path / "new", status=2).stderr
    assert "consistent, signer not trusted" in command("verify", "--ledger", directory, status=1).stdout
    verify(directory, "--key", public[0].strip())

    monkeypatch.delenv("DECISION_LEDGER_KEY")
    (tmp_path / "keys").write_text("\ufeff# retired\n" + "\n".join(public), newline="\r\n")
    verify(directory, "--key", tmp_path / "keys")


def test_a_deleted_stream_shows_against_checkpoints_kept_elsewhere(directory, tmp_path):
    kept, printed = tmp_path / "kept", ""
    for _ in range(2):
        stream = write(directory)
        printed += command("checkpoint", "--ledger", directory).stdout
    kept.write_text(printed, newline="\r\n")
    assert "completeness" not in command("verify", "--ledger", directory, "--against", kept).stdout
    shutil.rmtree(directory / stream)
    assert "completeness not checked" in command("verify", "--ledger", directory).stdout
    (problem,), _ = verify(directory, "--against", kept, status=1)
    assert (problem["stream"], problem["cause"]) == (stream, "missing")


@pytest.mark.parametrize("file", ["000001.jsonl", "checkpoint"])
def test_a_gigabyte_line_is_refused_in_bounded_memory(directory, file):
    with (directory / write(directory) / file).open("r+b") as sparse:
        sparse.write(b"x" * 100_000)
        sparse.truncate(1 << 30)
    assert peak_megabytes("verify", "--ledger", directory, status=1) < 150


def test_deep_nesting_a_pipe_and_a_hostile_name_are_refused(directory):
    segment = directory / write(directory) / "000001.jsonl"
    segment.write_text(segment.read_text().replace('{"amount":1}', "[" * 30_000 + "]" * 30_000))
    hostile = shutil.copytree(segment.parent, directory / "x\nverified: \x1b[2J")
    (hostile / "checkpoint").unlink()
    for pipe in ["checkpoint", "000002.jsonl"]:
        os.mkfifo(hostile / pipe)
    printed = command("verify", "--ledger", directory, status=1).stdout
    assert "recursion limit" in printed and "\x1b" not in printed and "\nverified" not in printed


def test_go_accepts_our_checkpoints_and_proofs(directory, tmp_path):
    go, packages = need(shutil.which("go"), "Go"), Path("/usr/share/gocode")
    need((packages / "src/golang.org/x/mod").exists(), "Debian's golang-golang-x-mod-dev")
    environment = {**os.environ, "GO111MODULE": "off", "GOPATH": str(packages), "GOFLAGS": "", "CGO_ENABLED": "0"}
    run([go, "build", "-o", tmp_path / "judge", Path(__file__).with_name("judge.go")], env=environment)

    stream = write(directory, 37, segment_bytes=5000)
    command("erase", "--user", "user-5", "--yes", "--ledger", directory)
    claims = [word for seq in range(37) for word in ("--entry", seq, "--extends", seq + 1)]
    proofs = command("prove", stream, *claims, "--json", "--ledger", directory).stdout
    judge = [tmp_path / "judge", command("keygen", "--public").stdout.strip(), *sorted(directory.glob(f"{stream}/0*"))]
    assert run(judge, input=proofs).stdout == "74\n"

    claim = json.loads(proofs.splitlines()[0])
    for forged in [{**claim, "entry": 1}, {**claim, "checkpoint": claim["checkpoint"].replace("\n37\n", "\n38\n")}]:
        assert subprocess.run(judge, input=json.dumps(forged).encode(), capture_output=True).returncode == 1


def test_there_is_no_proof_beyond_the_checkpoint_or_of_an_altered_stream(directory):
    stream = write(directory)
    assert "only 3 entries" in command("prove", stream, "--entry", 3, "--ledger", directory, status=2).stderr
    segment = directory / stream / "000001.jsonl"
    segment.write_text(segment.read_text().replace('"pay"', '"get"'))
    assert "does not match" in command("prove", stream, "--entry", 0, "--ledger", directory, status=2).stderr
