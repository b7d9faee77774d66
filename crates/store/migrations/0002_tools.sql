-- The tools that were declared through the API.

CREATE TABLE tools (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    node TEXT NOT NULL,
    -- JSON: the tool as it was declared.
    declaration TEXT NOT NULL,
    PRIMARY KEY (tenant, name)
);
