-- The tools that were declared through the API.

CREATE TABLE tools (
    tenant TEXT NOT NULL,
    tool_name TEXT NOT NULL,
    node TEXT NOT NULL,
    -- JSON: the tool as it was declared.
    declaration TEXT NOT NULL,
    PRIMARY KEY (tenant, tool_name)
);
