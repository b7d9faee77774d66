SELECT session_id FROM profile_deletions
WHERE session_id = $1;
