# Written by cdcd init. Check it with cdcd check, and start with cdcd run.
{{define "endpoint"}}  url: {{yaml .URL}}
{{- if .Variable}}
  password: {{printf "${%s}" .Variable}}
{{- else}}
  # password: ${NAME}    # or password_file: PATH
{{- end}}{{end}}
source:
{{template "endpoint" .Source}}

sink:
{{template "endpoint" .Sink}}

# Where midnight is. The source's own time_zone is {{comment .SourceZone}}.
# It cannot change once there is history.
timezone: {{.Zone}}

# A pattern also picks up tables that are created later. A named entry overrides it.
tables:
{{- range .Merges}}
  # {{comment .Size}}. They become one history, with a column for the shard.
  # If they are not shards, take away the "into" for a history of each.
{{- if .Problem}}
  # They need attention: {{comment .Problem}}
{{- end}}
  - name: {{yaml .Name}}
    into: {{yaml .Into}}
{{- if .Skip}}
    skip: {{list .Skip}}    # the pattern matches these too
{{- end}}
{{- if .Keyless}}
    mode: append    # they have no key, so each change is kept as a row
    # key: {{if .Candidate}}{{list .Candidate}}{{else}}[id]{{end}}
{{- end}}
{{- if .Secret}}
    # exclude: {{list .Secret}}    # they look secret, and a history keeps every value
{{- end}}
{{- if .OnUpdate}}
    # ignore: {{list .OnUpdate}}    # ON UPDATE timestamps: stored, but they would open no version by themselves
{{- end}}
{{end}}
{{- range .Databases}}
  - {{yaml .Pattern}}
{{- range .Tables}}
    # {{comment .Name}}: {{.Size}}{{if .Problem}}; needs attention: {{comment .Problem}}{{end}}
{{- end}}
{{- range .Tables}}{{if .Keyless}}

  # This table has no key, so it cannot have versions. As proposed, each change is kept as a row.
  # For a history instead, remove the mode and name columns that are unique and never NULL.
  - name: {{yaml .Name}}
    mode: append
    # key: {{if .Candidate}}{{list .Candidate}}{{else}}[id]{{end}}
{{- if .Secret}}
    # exclude: {{list .Secret}}    # they look secret, and would be kept for ever
{{- end}}
{{- else if or .Secret .OnUpdate}}

  # - name: {{yaml .Name}}
{{- if .Secret}}
  #   exclude: {{list .Secret}}    # they look secret, and a history keeps every value
{{- end}}
{{- if .OnUpdate}}
  #   ignore: {{list .OnUpdate}}    # ON UPDATE timestamps: stored, but they would open no version by themselves
{{- end}}
{{- end}}{{end}}
{{- end}}

history:
  grain: day
{{- if .Reach}}
  # true begins each history as far back as the binlog allows, which is at best {{.Reach}}.
{{- end}}
  backfill: false

# Metrics, health checks and a status page. Nothing listens without this.
# http: {listen: 127.0.0.1:9187}
