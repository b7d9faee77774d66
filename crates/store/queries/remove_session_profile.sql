DELETE FROM profiles
WHERE tenant = $1 AND profile_name = $2 AND session_id = $3;
