-- Each decision, and for a `tool_call` how it ended. A null `outcome` there means: started, outcome unknown.
SELECT d.*, o.status AS outcome, o.ended_at
FROM {entries} d
LEFT JOIN (
  SELECT attempt_id, MAX(status) AS status, MAX(t.timestamp) AS ended_at
  FROM {table} t WHERE kind = 'outcome' GROUP BY attempt_id
) o ON o.attempt_id = d.attempt_id AND d.decision = 'tool_call'
WHERE d.kind = 'decision'
