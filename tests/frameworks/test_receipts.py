import contextlib
import json
import runpy
from pathlib import Path

from agent_decision_ledger.sinks import Batch
from obsigna.receipt.chain import verify_chain
from obsigna.receipt.signing import generate_key_pair
from obsigna.store.store import ReceiptStore
from support.ledgers import entries

example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "agent_receipts.py"))


def chain(database, stream):
    with contextlib.closing(ReceiptStore(str(database))) as store:
        return store.get_chain(stream)


def test_obsignas_own_verifier_accepts_the_receipts(tmp_path, directory, capsys):
    example["main"](tmp_path)
    recorded = entries(directory)
    assert json.loads(capsys.readouterr().out) == {"chain": recorded[0]["stream"], "receipts": 3, "valid": True}
    receipts, key = chain(tmp_path / "receipts.db", recorded[0]["stream"]), (tmp_path / "receipts.pub").read_text()
    subjects = [receipt.credentialSubject for receipt in receipts]
    assert [(one.outcome.status, one.outcome.error) for one in subjects] == [
        ("failure", "refund-limit"),
        ("pending", None),
        ("success", None),
    ]
    assert [one.action.target.resource for one in subjects[:-1]] == [f"sha256:{e['prev']}" for e in recorded[1:]]
    subjects[0].outcome.status = "success"
    assert not verify_chain(receipts, key).valid

    # A batch may be offered again, after a failure or a restart.
    [segment] = directory.glob("*/*.jsonl")
    lines, keys = segment.read_text().splitlines(), generate_key_pair()
    for offered in (lines[:2], lines, lines[1:]):
        example["Receipts"](tmp_path / "again.db", keys.private_key)(Batch(offered))
    verdict = verify_chain(chain(tmp_path / "again.db", recorded[0]["stream"]), keys.public_key)
    assert (verdict.valid, verdict.length) == (True, 3)
