-- A change of columns. In history mode, the row type of _changes and the two views follow the table.

{{define "rename raw values"}}
-- The keys of raw_values follow the source's names.
UPDATE {{.Relation}}
SET raw_values = (
    SELECT jsonb_object_agg(name, value)
    FROM (
        SELECT CASE key
            {{- range .RawKeys}} WHEN {{text .From}} THEN {{if .To}}{{text .To}}{{else}}NULL{{end}}{{end}}
            ELSE key END AS name, value
        FROM jsonb_each(raw_values)) renamed
    WHERE name IS NOT NULL)
WHERE raw_values ?| ARRAY[{{range $n, $_ := .RawKeys}}{{if $n}}, {{end}}{{text .From}}{{end}}];
{{end}}

-- A view cannot lose a column or change its type, so for that the two are dropped, and made again afterwards.
{{define "drop views"}}DROP VIEW {{.Beside "_current"}}, {{.Beside "_recent"}};{{end}}

{{define "alter columns"}}
{{- $versioned := .History.Versioned}}
{{- $type := .Beside "_change"}}
{{- $keepsViews := and $versioned (not .Plan.Dropped)}}

{{- range .Plan.Dropped}}
ALTER TABLE {{$.Table}} DROP {{name .Name}};
    {{- if $versioned}}
ALTER TYPE {{$type}} DROP ATTRIBUTE {{name .Name}};
    {{- end}}
{{- end}}

-- Each renamed column first takes a name of no meaning, so that two can swap.
{{- range .Plan.Renamed}}
ALTER TABLE {{$.Table}} RENAME {{name .From}} TO "cdcd {{.Number}}";
    {{- if $versioned}}
ALTER TYPE {{$type}} RENAME ATTRIBUTE {{name .From}} TO "cdcd {{.Number}}";
    {{- end}}
    {{- if $keepsViews}}
ALTER VIEW {{$.Beside "_current"}} RENAME {{name .From}} TO "cdcd {{.Number}}";
ALTER VIEW {{$.Beside "_recent"}} RENAME {{name .From}} TO "cdcd {{.Number}}";
    {{- end}}
{{- end}}
{{- range .Plan.Renamed}}
ALTER TABLE {{$.Table}} RENAME "cdcd {{.Number}}" TO {{name .To}};
    {{- if $versioned}}
ALTER TYPE {{$type}} RENAME ATTRIBUTE "cdcd {{.Number}}" TO {{name .To}};
    {{- end}}
    {{- if $keepsViews}}
ALTER VIEW {{$.Beside "_current"}} RENAME "cdcd {{.Number}}" TO {{name .To}};
ALTER VIEW {{$.Beside "_recent"}} RENAME "cdcd {{.Number}}" TO {{name .To}};
    {{- end}}
{{- end}}

-- A default reaches the rows that are there without rewriting them, and must not reach later ones.
{{- range .Plan.Added}}{{with .Column}}
ALTER TABLE {{$.Table}} ADD {{name .Name}} {{$.TypeOf .}}{{with index $.Defaults .Number}} DEFAULT {{.}}{{end}};
ALTER TABLE {{$.Table}} ALTER {{name .Name}} DROP DEFAULT;
    {{- if $versioned}}
ALTER TYPE {{$type}} ADD ATTRIBUTE {{name .Name}} {{$.TypeOf .}};
    {{- end}}
{{- end}}{{end}}
{{end}}

{{define "widen columns"}}
ALTER TABLE {{.Relation}}
    {{- range $n, $_ := .Widened}}{{if $n}},{{end}}
    ALTER {{name .Name}} TYPE {{$.TypeOf .}} USING {{name .Name}}::{{.Type}}
    {{- end}};
{{- if and .History.Versioned (eq .Relation .Table)}}{{range .Widened}}
ALTER TYPE {{$.Beside "_change"}} ALTER ATTRIBUTE {{name .Name}} TYPE {{$.TypeOf .}};
{{- end}}{{end}}
{{end}}

{{define "list grants on views"}}
SELECT format('GRANT %s%s ON %s TO %s%s', privilege_type, list, oid::regclass,
    CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
    CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
FROM (
    SELECT oid, '' AS list, relacl AS acl FROM pg_class
    UNION ALL
    SELECT attrelid, format(' (%I)', attname), attacl FROM pg_attribute) rights, aclexplode(acl)
WHERE oid IN ({{text (.Beside "_current")}}::regclass, {{text (.Beside "_recent")}}::regclass);
{{end}}
