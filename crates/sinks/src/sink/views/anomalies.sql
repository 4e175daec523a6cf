-- Leads across the fleet, one row for each entry and anomaly. `check` on a pulled ledger is the finer judge.
WITH asked AS (
  SELECT confirmation_id,
    MAX(CASE WHEN decision = 'confirmation_required' AND policy_source = 'tool_context' THEN 1 ELSE 0 END) AS by_tool,
    MAX(CASE WHEN decision = 'confirmation_resolved' AND policy_outcome = 'allow' THEN 1 ELSE 0 END) AS allowed,
    MAX(CASE WHEN decision = 'confirmation_resolved' AND policy_outcome = 'allow' AND checkpointed THEN 1 ELSE 0 END)
      AS allowed_and_checkpointed,
    COALESCE(
      MAX(CASE WHEN decision = 'confirmation_resolved' AND resolution = 'edited' THEN args_digest END),
      MAX(CASE WHEN decision = 'confirmation_required' THEN args_digest END)
    ) AS approved_digest
  FROM {entries} WHERE confirmation_id IS NOT NULL GROUP BY confirmation_id
),
calls AS (
  SELECT d.*, a.by_tool, a.allowed, a.allowed_and_checkpointed, a.approved_digest,
    ROW_NUMBER() OVER (PARTITION BY d.confirmation_id ORDER BY d.timestamp, d.seq) AS nth
  FROM {decisions} d JOIN asked a ON a.confirmation_id = d.confirmation_id
  WHERE d.decision = 'tool_call' AND COALESCE(d.outcome, '') NOT IN ('not_started', 'pending')
),
found AS (
  -- A tool that asks from inside is entered again to read a refusal, so its call proves nothing.
  SELECT 'ran_without_approval' AS anomaly, stream, seq FROM calls WHERE allowed = 0 AND by_tool = 0
  UNION ALL SELECT 'approval_unsigned', stream, seq FROM calls WHERE allowed = 1 AND allowed_and_checkpointed = 0
  UNION ALL SELECT 'approval_reused', stream, seq FROM calls WHERE allowed = 1 AND nth > 1
  UNION ALL SELECT 'arguments_changed', stream, seq FROM calls WHERE allowed = 1 AND args_digest <> approved_digest
  UNION ALL SELECT 'outcome_unknown', stream, seq FROM {decisions} WHERE decision = 'tool_call' AND outcome IS NULL
  UNION ALL SELECT 'gap', stream, seq FROM {entries} WHERE kind = 'gap'
  UNION ALL SELECT 'entries_missing_before', stream, seq
  FROM (SELECT stream, seq, LAG(seq) OVER (PARTITION BY stream ORDER BY seq) AS previous FROM {entries}) s
  WHERE seq > previous + 1
)
SELECT f.anomaly, e.timestamp, e.session_id, e.invocation_id, e.step, e.tool, e.attempt_id, e.confirmation_id,
  e.stream, e.seq
FROM found f JOIN {entries} e ON e.stream = f.stream AND e.seq = f.seq
