-- A snapshot is read while the source changes. Its corrections then take it back to one binlog position.

{{define "create snapshot"}}
{{- $temporary := ""}}{{$dropped := ""}}
{{- if .Temporary}}{{$temporary = "TEMPORARY "}}{{$dropped = " ON COMMIT DROP"}}{{end}}
{{- if .Snapshot.BecomesOpen}}
CREATE TABLE {{.Snapshot.Table}} {{template "like the table" .}} {{template "open storage"}};
-- The defaults make each row an open version as it is copied in.
ALTER TABLE {{.Snapshot.Table}}
    ALTER {{.ValidFrom}} SET DEFAULT {{.Period}},
    ALTER {{.ValidTo}} SET DEFAULT {{.OpenEnd}},
    ALTER {{.IsCurrent}} SET DEFAULT true,
    {{template "add open check" .}};
{{- else}}
CREATE {{$temporary}}TABLE {{.Snapshot.Table}} ({{.Declared}}
    {{- with .Snapshot.Shard}}, {{$.SnapshotShard}} text COLLATE "C" DEFAULT {{text .}}{{end}}){{$dropped}};
{{- end}}
{{template "identify rows" .Snapshot.Table}}
CREATE {{$temporary}}TABLE {{.Snapshot.Corrections}} ({{.Declared}}, op smallint, number bigint, seq bigserial)
    {{- $dropped}};
{{end}}

{{define "snapshot for copy"}}{{.Snapshot.Table}} ({{.RowColumns}}, raw_values){{end}}

{{define "corrections for copy"}}{{.Snapshot.Corrections}} ({{.StreamColumns}}, raw_values, op, number){{end}}

{{define "remove corrected rows"}}
ANALYZE {{.Snapshot.Corrections}} ({{.StreamKey}});
{{- if .Snapshot.WholeRows}}
WITH gone AS (DELETE FROM {{.Snapshot.Table}} s USING {{.Snapshot.Corrections}} u WHERE {{.Corrects}} RETURNING s.*)
-- Identical rows in the slice would come back as one, and their duplicate key would go unseen.
SELECT count(*),
    count(*) FILTER (WHERE {{.RowInSlice}}) - count(DISTINCT ROW({{.RowColumns.Of "s"}})) FILTER (WHERE {{.RowInSlice}})
FROM gone s;
{{- else}}
WITH gone AS (DELETE FROM {{.Snapshot.Table}} s USING {{.Snapshot.Corrections}} u WHERE {{.Corrects}} RETURNING 1)
SELECT count(*), 0 FROM gone;
{{- end}}
{{end}}

{{define "restore corrected rows"}}
{{- $identity := .StreamKey}}{{if .Snapshot.WholeRows}}{{$identity = .StreamColumns}}{{end}}
-- A row's first correction says what it was at the position. A delete says that it did not exist.
INSERT INTO {{.Snapshot.Table}} ({{.RowColumns}}, raw_values)
SELECT {{.StreamColumns}}, raw_values
FROM (SELECT DISTINCT ON ({{$identity}}) * FROM {{.Snapshot.Corrections}} ORDER BY {{$identity}}, seq) first
WHERE op <> {{OpDelete}};
{{end}}

{{define "cut snapshot to slice"}}DELETE FROM {{.Snapshot.Table}} s WHERE NOT {{.RowInSlice}};{{end}}

{{define "make snapshot the open partition"}}
ALTER TABLE {{.Snapshot.Table}} RENAME TO {{unqualified .Open}};
ALTER TABLE {{.Open}}
    ALTER {{.ValidFrom}} DROP DEFAULT, ALTER {{.ValidTo}} DROP DEFAULT, ALTER {{.IsCurrent}} DROP DEFAULT;
{{template "attach checked open partition" .}}
{{end}}

-- A subscriber would not get the rows of a table that is attached.
{{define "copy snapshot to the open partition"}}INSERT INTO {{.Open}} TABLE {{.Snapshot.Table}};{{end}}
