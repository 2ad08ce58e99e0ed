-- A snapshot of a table that has a history goes in by the classic full diff. Old minus new closes (close.sql),
-- new minus old is staged here and then opens (open.sql), and the rest gets no version.

{{define "find duplicate in snapshot"}}
SELECT FROM {{.Snapshot.Table}} GROUP BY {{.StreamKey}} HAVING count(*) > 1 LIMIT 1;
{{end}}

-- An index gives the key order for less than sorting the rows would take.
{{define "index snapshot"}}
CREATE INDEX ON {{.Snapshot.Table}} ({{.StreamKey}});
ANALYZE {{.Snapshot.Table}} ({{.StreamKey}});
{{end}}

{{define "stage new minus old"}}
INSERT INTO {{.Stage}} ({{.Staged}}, op)
SELECT {{.Staged}}, {{OpUpsert}}
FROM {{.Snapshot.Table}} s
WHERE NOT EXISTS (SELECT FROM {{.OpenIn .Snapshot.Shard}} o WHERE {{.SameKey "o" "s"}} AND NOT {{.DifferAtAll "o" "s"}});
{{end}}

{{define "find staged key without version"}}
SELECT FROM {{.Stage}} s WHERE NOT EXISTS (SELECT FROM {{.Open}} o WHERE {{.SameKey "o" "s"}} OFFSET 0) LIMIT 1;
{{end}}
