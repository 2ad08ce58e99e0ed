-- The stage holds the change rows of one step, and only within a transaction.

{{define "stage for copy"}}{{.Stage}} ({{.Staged}}, op, number){{end}}

{{define "stage for loads"}}{{.Stage}} ({{.Staged}}){{end}}

{{define "cut stage to slice"}}DELETE FROM {{.Stage}} s WHERE NOT {{.InSlice}};{{end}}

{{define "compare samples"}}
-- The samples leave the stage,
WITH samples AS (DELETE FROM {{.Stage}} WHERE op = {{OpSample}} RETURNING *)
-- and each one in the slice must be its key's open version.
SELECT count(*)
FROM samples s
WHERE {{.InSlice}}
    AND NOT EXISTS (SELECT FROM {{.Open}} o WHERE {{.SameKey "o" "s"}} AND NOT {{.DiffersFromSample}} OFFSET 0);
{{end}}

-- While a column of the history is narrower than the source's, a value fits if it comes back from there unchanged.
{{define "find unfit value"}}
SELECT FROM {{.Rows}} s WHERE s.{{.Column}}::{{.Narrow}}::{{.Wide}} <> s.{{.Column}} LIMIT 1;
{{end}}

-- A row that leaves the slice closes its chain.
{{define "leave slice"}}
UPDATE {{.Stage}} s SET op = {{OpDelete}} WHERE op <> {{OpDelete}} AND NOT {{.InSlice}};
{{end}}

-- Kafka records of format 1 carry changes, and not events, for a key that no index keeps unique.
{{define "find staged duplicate"}}
SELECT FROM {{.Stage}} s
WHERE op = {{OpDuplicate}}
    OR op = {{OpInsert}} AND EXISTS (SELECT FROM {{.Open}} o WHERE {{.SameKey "o" "s"}} OFFSET 0)
LIMIT 1;
{{end}}

-- Where no index keeps the key unique, a key may pass from one row to another inside a transaction, and rows outside
-- the slice may share it. So the stage holds events: every row that arrived or departed, numbered by transaction.

{{define "compare departed samples"}}
-- A sample has the number of the transaction in which its row departed. The samples leave the stage,
WITH samples AS (DELETE FROM {{.Stage}} WHERE op = {{OpSample}})
-- and each one in the slice must be its key's open version, unless an earlier transaction has had the key.
SELECT count(*)
FROM (SELECT *, min(number) OVER (PARTITION BY {{.StagedKey}}) AS earliest FROM {{.Stage}}) s
WHERE op = {{OpSample}} AND number = earliest AND {{.InSlice}}
    AND NOT EXISTS (SELECT FROM {{.Open}} o WHERE {{.SameKey "o" "s"}} AND NOT {{.DiffersFromSample}} OFFSET 0);
{{end}}

{{define "count rows per key"}}
-- Only the events in the slice count.
{{template "cut stage to slice" .}}
SELECT coalesce(max(held), 0), coalesce(min(held), 0)
FROM (
    -- At each commit, a key has the rows that it had before, plus the arrivals and minus the departures so far.
    SELECT (SELECT count(*) FROM {{.Open}} o WHERE {{.SameKey "o" "s"}})
        + sum(sum(CASE op WHEN {{OpInsert}} THEN 1 ELSE -1 END)) OVER (PARTITION BY {{.StagedKey}} ORDER BY number)
        AS held
    FROM {{.Stage}} s
    GROUP BY {{.StagedKey}}, number) commits;
{{end}}

{{define "keep last events"}}
-- A key ends up as its last transaction left it: with the row that arrived, or else with none.
WITH ranked AS (
    SELECT ctid AS place, op, row_number() OVER (PARTITION BY {{.StagedKey}} ORDER BY number DESC, op) AS rank
    FROM {{.Stage}}),
overtaken AS (
    DELETE FROM {{.Stage}} WHERE ctid = ANY (ARRAY(SELECT place FROM ranked WHERE rank > 1)))
SELECT count(*) FILTER (WHERE op = {{OpInsert}}), count(*) FILTER (WHERE op = {{OpDelete}})
FROM ranked
WHERE rank = 1;
{{end}}

-- PostgreSQL asks the same of an index's condition as cdcd does of a slice's: that the row alone decides it.
{{define "probe slice"}}
CREATE {{if .Temporary}}TEMPORARY{{else}}UNLOGGED{{end}} TABLE {{.Table}} ({{.Columns}});
CREATE INDEX ON {{.Table}} ((1)) WHERE ({{.Where}}
);
DROP TABLE {{.Table}};
{{end}}
