-- The sessions whose profile was deleted while they were open. One that is paused across a restart
-- must not save into a later profile of the same name.
CREATE TABLE profile_deletions (
    session_id TEXT PRIMARY KEY REFERENCES sessions (id) ON DELETE CASCADE
);

CREATE TRIGGER fence BEFORE INSERT OR UPDATE OR DELETE ON profile_deletions
FOR EACH STATEMENT EXECUTE FUNCTION fence();
