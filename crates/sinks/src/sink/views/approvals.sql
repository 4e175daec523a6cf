-- Each request for approval, with its latest answer and the calls that followed, on whichever hosts.
SELECT r.confirmation_id, r.session_id, r.user_id, r.invocation_id, r.step, r.tool, r.policy_source, r.policy_rule,
  r.timestamp AS requested_at, a.timestamp AS answered_at, a.policy_outcome AS answer, a.resolution, a.approver,
  a.checkpointed AS answer_checkpointed, COALESCE(c.calls, 0) AS calls
FROM (
  SELECT e.*, ROW_NUMBER() OVER (PARTITION BY confirmation_id ORDER BY e.timestamp, seq) AS nth
  FROM {entries} e WHERE decision = 'confirmation_required'
) r
LEFT JOIN (
  SELECT e.*, ROW_NUMBER() OVER (PARTITION BY confirmation_id ORDER BY e.timestamp DESC, seq DESC) AS nth
  FROM {entries} e WHERE decision = 'confirmation_resolved'
) a ON a.confirmation_id = r.confirmation_id AND a.nth = 1
LEFT JOIN (
  SELECT confirmation_id, COUNT(*) AS calls FROM {decisions}
  WHERE decision = 'tool_call' AND COALESCE(outcome, '') <> 'not_started' GROUP BY confirmation_id
) c ON c.confirmation_id = r.confirmation_id
WHERE r.nth = 1 OR r.confirmation_id IS NULL
