-- What concerns one shard of a merged history.

{{define "count rows of a shard"}}
SELECT count(*) FROM (SELECT FROM {{.Open}} o WHERE {{.InShard "o" .Shard}} LIMIT {{.Limit}}) rows;
{{end}}

-- A table of its own gets a new column's default through PostgreSQL's catalog. That would reach every shard.
{{define "fill columns of a shard"}}
UPDATE {{.Open}} o SET {{.Filled}} WHERE {{.InShard "o" .Shard}};
{{- if .History.Versioned}}
-- A version that this period has closed may yet be reopened.
UPDATE {{.ClosedMonth}} c SET {{.Filled}} WHERE {{.InShard "c" .Shard}} AND c.{{.ValidTo}} = {{.ClosingEnd}};
{{- end}}
{{end}}

{{define "stage filled rows of a shard"}}
INSERT INTO {{.Stage}} ({{.Staged}}, op)
SELECT {{.Row}}, {{OpUpsert}}
FROM {{.Open}} o
WHERE {{.InShard "o" .Shard}};
{{end}}

{{define "remove a shard"}}DELETE FROM {{.Table}} o WHERE {{.InShard "o" .Shard}};{{end}}
