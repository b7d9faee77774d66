DELETE FROM nodes
WHERE boot = $1;
