-- A table in append mode lists every change, numbered in order.

{{define "append changes"}}
{{- template "insert changes" .}}
SELECT {{.Values}},
    CASE op WHEN {{OpUpsert}} THEN 'update' WHEN {{OpInsert}} THEN 'insert' WHEN {{OpDelete}} THEN 'delete'
            ELSE 'truncate' END,
    -- In this mode, a change row's number is its commit time.
    to_timestamp(0) + (number || ' microseconds')::interval,
    {{template "changes so far" .}} + row_number() OVER ({{with .StagedShard}}PARTITION BY {{.}} {{end}}ORDER BY seq)
FROM {{.Stage}} s{{template "join counts" .}}
{{- if .History.Schema.Options.Where}}
-- A truncation has no row, and concerns every slice.
WHERE op NOT IN ({{OpUpsert}}, {{OpInsert}}, {{OpDelete}}) OR {{.InSlice}}
{{- end}}
{{- template "count by shard" .}};
{{end}}

-- A snapshot has been cut to the slice already.
{{define "append snapshot"}}
{{- template "insert changes" .}}
SELECT {{.Values}}, 'load', {{.Midnight}},
    {{template "changes so far" .}} + row_number() OVER ({{with .StagedShard}}PARTITION BY {{.}}{{end}})
FROM {{.Snapshot}} s{{template "join counts" .}}
{{- template "count by shard" .}};
{{end}}

{{define "insert changes"}}
{{- if .ShardColumn}}
WITH added AS (
{{- end}}
INSERT INTO {{.Month}} ({{.Columns}}, {{name .History.Op}}, {{name .History.CommittedAt}}, {{name .History.ChangeNo}})
{{- end}}

{{define "changes so far"}}{{if .ShardColumn}}"cdcd count"{{else}}{{.History.Changes}}{{end}}{{end}}

{{define "join counts"}}
{{- if .ShardColumn}}
-- A look-up in an object takes no join, whose plan could go with the square of the shards.
CROSS JOIN LATERAL (SELECT ({{text (json .Counts)}}::jsonb -> s.{{.StagedShard}})::bigint AS "cdcd count") counts
{{- end}}
{{- end}}

{{define "count by shard"}}
{{- if .ShardColumn}}
RETURNING {{.ShardColumn}})
SELECT {{.ShardColumn}}, count(*) FROM added GROUP BY 1
{{- end}}
{{- end}}
