WITH owners AS (
    SELECT {session} AS id, e.user_id, e.app,
        MAX(e.timestamp) AS ended,
        MAX(CASE WHEN {matches} THEN e.timestamp END) AS matched,
        -- An outcome or an answer may leave out the user, and an answer may name whoever gave it.
        MAX(CASE
            WHEN e.kind <> 'outcome' AND COALESCE(e.decision, '') <> 'confirmation_resolved' THEN 1
            WHEN e.user_id <> COALESCE(e.approver, '') THEN 1
            ELSE 0
        END) AS is_named,
        MIN(CASE WHEN e.kind = 'outcome' OR e.decision = 'confirmation_resolved' THEN 1 ELSE 0 END) AS only_follows,
        -- An invocation stands for a session only if a row that follows no other lacks one.
        MAX(CASE
            WHEN e.session_id IS NOT NULL THEN 1
            WHEN e.kind IN ('decision', 'proposal', 'out_of_view', 'link') AND COALESCE(e.decision, '') <> 'confirmation_resolved' THEN 1
            ELSE 0
        END) AS is_session
    FROM {table} e
    WHERE {live} AND {has_match} AND e.kind NOT IN ('hold', 'release') AND {session} IS NOT NULL
    GROUP BY 1, 2, 3
),
ids AS (
    SELECT id, MAX(ended) AS last_row, MAX(matched) AS last_match FROM owners GROUP BY id
    HAVING MAX(matched) IS NOT NULL AND MAX(is_session) = 1
),
-- Rows that name no app belong to their user's session, if that has one app.
users AS (
    SELECT id,
        COUNT(CASE WHEN is_named = 1 THEN app END) AS apps,
        COUNT(CASE WHEN is_named = 1 AND matched IS NOT NULL AND (app IS NOT NULL OR only_follows = 0) THEN 1 END) AS matching,
        MAX(is_named) AS is_named,
        MAX(is_session) AS is_session,
        MAX(matched) AS matched
    FROM owners GROUP BY id, user_id
),
totals AS (
    SELECT GREATEST(1, SUM(CASE
        WHEN matched IS NULL OR is_named = 0 THEN 0
        WHEN apps <= 1 THEN 1
        ELSE GREATEST(1, matching)
    END)) AS sessions
    FROM users GROUP BY id HAVING MAX(matched) IS NOT NULL AND MAX(is_session) = 1
)
SELECT id, CAST((SELECT SUM(sessions) FROM totals) AS {text}) AS total_text FROM ids WHERE {is_new_enough}
