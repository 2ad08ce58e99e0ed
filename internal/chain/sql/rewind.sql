-- A rewind undoes a day and those after it.

{{define "added since"}}
    {{- if .History.Appends}}{{name .History.CommittedAt}} >= {{.Midnight}}
    -- The condition on the end only spares the scan of earlier partitions.
    {{- else}}({{.ValidFrom}} >= {{.Period}} AND {{.ValidTo}} >= {{.ClosingEnd}})
    {{- end}}
{{- end}}

{{define "closed since"}}
    {{- if .History.Appends}}false
    {{- else}}({{.ValidFrom}} < {{.Period}} AND {{.ValidTo}} >= {{.ClosingEnd}} AND {{.ValidTo}} < {{.OpenEnd}})
    {{- end}}
{{- end}}

{{define "count rewound"}}
SELECT count(*) FILTER (WHERE {{template "added since" .}}), count(*) FILTER (WHERE {{template "closed since" .}})
FROM {{.Table}}
WHERE {{template "added since" .}} OR {{template "closed since" .}};
{{end}}

{{define "count rewound by shard"}}
SELECT {{.ShardColumn}}, count(*) FILTER (WHERE {{template "added since" .}})
FROM {{.Table}}
WHERE {{template "added since" .}} OR {{template "closed since" .}}
GROUP BY 1;
{{end}}

{{define "remove rewound"}}DELETE FROM {{.Table}} WHERE {{template "added since" .}};{{end}}

{{define "reopen rewound"}}
UPDATE {{.Table}} SET {{.ValidTo}} = {{.OpenEnd}}, {{.IsCurrent}} = true WHERE {{template "closed since" .}};
{{end}}
