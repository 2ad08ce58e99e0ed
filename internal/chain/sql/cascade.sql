-- A patch names rows by some of their values. By way of the open versions it becomes ordinary staged rows.
-- Its values travel as text, from which every type returns exactly, so that one table serves any columns.
-- There, p.was holds the values that pick the rows, and p.becomes those that they get.

{{define "begin patch"}}
INSERT INTO {{.Patches}}
SELECT {{.Number}},
    ARRAY[{{range $n, $_ := .Sought}}{{if $n}}, {{end}}min({{.}}::text) FILTER (WHERE op = {{OpMatch}}){{end}}]::text[],
    ARRAY[{{range $n, $_ := .Assigned}}{{if $n}}, {{end}}min({{.}}::text) FILTER (WHERE op = {{OpSet}}){{end}}]::text[]
FROM {{.Stage}} s
-- The two halves of a patch have the same number.
GROUP BY number{{with .StagedShard}}, {{.}}{{end}};
{{end}}

{{define "pass patch on"}}
INSERT INTO {{.Patches}}
SELECT DISTINCT {{.ChildPass}}, ARRAY[{{.Before}}], {{if .ChildFollows}}ARRAY[{{.After}}]{{else}}NULL::text[]{{end}}
{{- template "picked versions" .}}
{{- if .Assigns}}
    -- An update reaches the children only if it changes what they refer to.
    AND ARRAY[{{.Before}}] <> ARRAY[{{.After}}]
{{- end}};
{{end}}

{{define "stage patched rows"}}
INSERT INTO {{.Stage}} ({{.Into}}, raw_values, op)
SELECT {{.Row}}, {{.RawValues}}, {{.Op}}
{{- template "picked versions" .}};
{{end}}

{{define "picked versions"}}
FROM {{.Patches}} p
JOIN {{.Open}} o ON {{.Picks}}
WHERE p.pass = {{.Number}}
{{- end}}
