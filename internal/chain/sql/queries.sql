-- The views and functions beside a history. The functions are single SELECTs, so the planner inlines them and
-- skips the partitions that ended too early.

{{define "create change type"}}
CREATE TYPE {{.Beside "_change"}} AS (
    {{name .History.Op}} text,
    {{- template "source columns" .}}
    {{.ValidFrom}} {{.BoundType}},
    {{.ValidTo}} {{.BoundType}},
    {{.IsCurrent}} boolean,
    {{- with .VersionID}}
    {{.}} uuid,
    {{- end}}
    raw_values jsonb);
{{end}}

{{define "create views"}}
CREATE {{if .Replace}}OR REPLACE {{end}}VIEW {{.Beside "_current"}} WITH (security_invoker = {{.Invoker}}) AS
SELECT {{.Today}} FROM {{.Table}} o WHERE {{.ValidTo}} >= {{.OpenEnd}};
CREATE {{if .Replace}}OR REPLACE {{end}}VIEW {{.Beside "_recent"}} WITH (security_invoker = {{.Invoker}}) AS
SELECT * FROM {{.Table}} h WHERE {{.EndsAfter "h" (.EndOfDay .FirstRecentDay)}};
{{end}}

{{define "create function"}}
CREATE {{if .Replace}}OR REPLACE {{end}}FUNCTION {{.Name}}({{.Parameter}}) RETURNS SETOF {{.Returns}}
LANGUAGE sql STABLE PARALLEL SAFE AS {{text .Body}};
{{end}}

{{define "as of"}}
SELECT {{.Row}}
FROM {{.Table}} o
WHERE {{.Held}} AND {{.ValidAt "o" .Moment}};
{{end}}

{{define "changes of a day"}}
-- A version that began on the day is an update if another of its key ended on it, and otherwise an insert.
SELECT CASE WHEN EXISTS (SELECT FROM {{.Table}} c WHERE {{.SameKey "c" "o"}} AND {{template "c ended" .}})
            THEN 'update' ELSE 'insert' END,
    {{.RowOn "o" "$1"}}
FROM {{.Table}} o
WHERE {{.Holds "$1" "$1 - 1"}} AND {{template "o began" .}}
UNION ALL
-- One that ended with none to follow is a delete.
SELECT 'delete', {{.RowOn "c" "$1 - 1"}}
FROM {{.Table}} c
WHERE {{template "c ended" .}}
    AND NOT EXISTS (SELECT FROM {{.Table}} o WHERE {{.SameKey "c" "o"}} AND {{template "o began" .}});
{{end}}

{{define "c ended"}}{{.ValidAt "c" (.EndOfDay "$1 - 1")}} AND NOT {{.EndsAfter "c" (.EndOfDay "$1")}}{{end}}

{{define "o began"}}{{.ValidAt "o" (.EndOfDay "$1")}} AND o.{{.ValidFrom}} > {{.EndOfDay "$1 - 1"}}{{end}}

-- Until the first load ends, each function only raises an error. Over a table without partitions, the planner would
-- leave out the condition that does so.
{{define "no day yet"}}SELECT (NULL::{{.}}).* WHERE cdcd.begun(NULL, NULL);{{end}}
