-- A row is a lease. Its node is alive until another deletes it, which any may once it has expired.
CREATE TABLE nodes (
    node TEXT COLLATE "C" PRIMARY KEY,
    -- What the ids of its sessions end with.
    tag TEXT NOT NULL UNIQUE,
    -- Names one process, and is that one's application_name.
    boot TEXT NOT NULL UNIQUE,
    -- Names its data folder, which only one process holds at a time.
    folder TEXT NOT NULL,
    address TEXT NOT NULL,
    isolation_name TEXT NOT NULL,
    software TEXT NOT NULL,
    -- The same on nodes that have the same administrator's key.
    key_check TEXT NOT NULL,
    places BIGINT NOT NULL,
    places_used BIGINT NOT NULL DEFAULT 0,
    is_open BOOLEAN NOT NULL DEFAULT FALSE,
    renewed_at TIMESTAMPTZ NOT NULL DEFAULT now(),
    expires_at TIMESTAMPTZ NOT NULL
) WITH (fillfactor = 50);

-- How many of a tenant's places each node holds.
CREATE TABLE shares (
    tenant TEXT NOT NULL,
    node TEXT COLLATE "C" NOT NULL REFERENCES nodes (node) ON DELETE CASCADE,
    taken BIGINT NOT NULL,
    -- The node counts its writes, so that one which arrives late changes nothing.
    turn BIGINT NOT NULL,
    PRIMARY KEY (tenant, node)
) WITH (fillfactor = 50);

-- Counts the changes of what nodes keep in memory. A writer holds its row until it commits, so
-- revisions become visible in order.
CREATE TABLE revisions (
    topic TEXT PRIMARY KEY,
    revision BIGINT NOT NULL
);

INSERT INTO revisions (topic, revision) VALUES ('roster', 0), ('tenants', 0);

-- The revision at which each tenant's keys, secrets or tools last changed.
CREATE TABLE changes (
    tenant TEXT PRIMARY KEY,
    revision BIGINT NOT NULL
);

-- When some node last did the work that one does for all.
CREATE TABLE chores (done_at TIMESTAMPTZ NOT NULL);

INSERT INTO chores (done_at) VALUES ('epoch');

-- The name of the calling node. Its lease cannot be taken until the transaction has ended.
CREATE FUNCTION own_node() RETURNS TEXT LANGUAGE plpgsql AS $$
DECLARE
    own TEXT;
BEGIN
    SELECT node INTO own FROM nodes WHERE boot = current_setting('application_name') FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE 'this node has lost its lease' USING ERRCODE = 'GB001';
    END IF;
    RETURN own;
END
$$;

-- Refuses the writes of a node without a lease. Other clients, such as pg_restore, pass.
CREATE FUNCTION fence() RETURNS TRIGGER LANGUAGE plpgsql AS $$
BEGIN
    IF starts_with(current_setting('application_name'), 'glovebox-node-') THEN
        PERFORM own_node();
    END IF;
    RETURN NULL;
END
$$;

CREATE FUNCTION count_roster() RETURNS TRIGGER LANGUAGE plpgsql AS $$
BEGIN
    UPDATE revisions SET revision = revision + 1 WHERE topic = 'roster';
    RETURN NULL;
END
$$;

CREATE FUNCTION count_change() RETURNS TRIGGER LANGUAGE plpgsql AS $$
DECLARE
    latest BIGINT;
BEGIN
    UPDATE revisions SET revision = revision + 1 WHERE topic = 'tenants'
    RETURNING revision INTO latest;
    INSERT INTO changes (tenant, revision) VALUES (coalesce(NEW.tenant, OLD.tenant), latest)
    ON CONFLICT (tenant) DO UPDATE SET revision = latest;
    RETURN NULL;
END
$$;

-- The audit log has no fence: a record is only ever added, and what has happened must be kept.
DO $$
DECLARE
    one TEXT;
BEGIN
    FOREACH one IN ARRAY ARRAY[
        'sessions', 'events', 'tools', 'api_keys', 'secrets', 'profiles', 'checkpoints',
        'sleepers', 'blobs'
    ] LOOP
        EXECUTE format(
            'CREATE TRIGGER fence BEFORE INSERT OR UPDATE OR DELETE ON %I
            FOR EACH STATEMENT EXECUTE FUNCTION fence()', one);
    END LOOP;
    FOREACH one IN ARRAY ARRAY['tools', 'api_keys', 'secrets'] LOOP
        EXECUTE format(
            'CREATE TRIGGER count_change AFTER INSERT OR UPDATE OR DELETE ON %I
            FOR EACH ROW EXECUTE FUNCTION count_change()', one);
    END LOOP;
    CREATE TRIGGER count_roster AFTER INSERT OR DELETE ON nodes
    FOR EACH ROW EXECUTE FUNCTION count_roster();
END
$$;

-- Gives the calling node `wanted` of a tenant's places, unless the fleet would have over `most`.
-- A session that is paused on the disk of a node which is away keeps its place.
CREATE FUNCTION claim_places(whose TEXT, wanted BIGINT, most BIGINT, own_turn BIGINT)
RETURNS BOOLEAN LANGUAGE plpgsql AS $$
DECLARE
    own TEXT := own_node();
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('places of ' || whose, 0));
    IF wanted
        + (SELECT coalesce(sum(taken), 0) FROM shares WHERE tenant = whose AND node <> own)
        + (SELECT count(*) FROM sleepers WHERE tenant = whose AND starts_with(id, 'ses_')
            AND NOT EXISTS (SELECT FROM nodes WHERE nodes.node = sleepers.node))
        > most
    THEN
        RETURN FALSE;
    END IF;
    INSERT INTO shares (tenant, node, taken, turn) VALUES (whose, own, wanted, own_turn)
    ON CONFLICT (tenant, node) DO UPDATE SET taken = wanted, turn = own_turn
    WHERE shares.turn < own_turn;
    RETURN TRUE;
END
$$;
