-- Each entry once. `checkpointed` says that a stored checkpoint covers it; only `verify` checks the signature.
SELECT e.*, COALESCE(e.seq < c.size, FALSE) AS checkpointed
FROM (SELECT * FROM {table} {once}) e
LEFT JOIN (SELECT stream, MAX(size) AS size FROM {checkpoints} GROUP BY stream) c ON c.stream = e.stream
