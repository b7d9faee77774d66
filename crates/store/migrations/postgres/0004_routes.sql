-- The kinds of request that each session has sent, from which a scope is suggested.
CREATE TABLE used_routes (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    route TEXT NOT NULL,
    PRIMARY KEY (session_id, route)
);

CREATE TRIGGER fence BEFORE INSERT OR UPDATE OR DELETE ON used_routes
FOR EACH STATEMENT EXECUTE FUNCTION fence();
