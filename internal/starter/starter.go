// Package starter drafts a first configuration from a live source.
package starter

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"text/template"
	"time"

	"cdcd/internal/capture"
	"cdcd/internal/config"
	"cdcd/internal/monitor"
)

// The variables that a draft takes its passwords from.
const (
	SourcePassword = "CDCD_SOURCE_PASSWORD" //nolint:gosec // a name
	SinkPassword   = "CDCD_SINK_PASSWORD"   //nolint:gosec // a name
)

// Request is what the user has said.
type Request struct{ Source, Sink, Timezone string }

// Draft is a configuration.
type Draft struct {
	Text, Summary string
	// Advice holds sentences on columns that deserve a thought.
	Advice []string
	// Unset lists the variables that it needs and the environment lacks.
	Unset []string
}

//go:embed starter.yaml
var templateText string

var page = template.Must(template.New("").
	Funcs(template.FuncMap{"yaml": scalar, "list": list, "comment": comment}).
	Parse(templateText))

var (
	plain     = regexp.MustCompile(`^[A-Za-z][\w.*/@:?=&%+-]*[\w*]$`)
	plainItem = regexp.MustCompile(`^[A-Za-z]\w*$`)
)

// scalar spells text as a YAML value, with quotes only where they may be needed.
func scalar(text string) string {
	if plain.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

// list spells names as a YAML list on one line.
func list(names []string) string {
	spelt := make([]string, len(names))
	for i, name := range names {
		spelt[i] = strconv.Quote(name)
		if plainItem.MatchString(name) {
			spelt[i] = name
		}
	}
	return "[" + strings.Join(spelt, ", ") + "]"
}

func comment(text string) string { return strings.Join(strings.Fields(text), " ") }

type endpoint struct{ URL, Variable string }

// Write drafts a configuration.
func Write(ctx context.Context, r Request) (*Draft, error) {
	draft, err := write(ctx, r)
	if err != nil {
		return nil, reword(err)
	}
	return draft, nil
}

func write(ctx context.Context, r Request) (*Draft, error) {
	pattern := "*.*"
	if u, err := url.Parse(r.Source); err == nil && len(u.Path) > 1 {
		pattern = config.JoinName(strings.Trim(u.Path[1:], "`"), "*")
	}
	probe, _ := json.Marshal(map[string]any{"timezone": cmp.Or(r.Timezone, "UTC"), "tables": []string{pattern},
		"source": map[string]string{"url": r.Source}, "sink": map[string]string{"url": r.Sink}})
	cfg, err := config.Parse(probeFile, probe)
	if err != nil {
		return nil, err
	}
	cfg.Source.Password = os.Getenv(SourcePassword)
	survey, err := capture.Check(ctx, cfg, nil)
	if err != nil {
		return nil, err
	}
	defer survey.Close()
	if r.Timezone == "" {
		if cfg.Timezone, err = sourceZone(survey.Variables()); err != nil {
			return nil, err
		}
		cfg.Zone, _ = time.LoadLocation(cfg.Timezone)
	}
	if len(survey.Tables) == 0 {
		return nil, fmt.Errorf("the source account sees no table in %s; run %s", pattern, survey.GrantSelect("*.*"))
	}
	reach, _ := survey.Reach(ctx, cfg) // cdcd check explains a binlog that cannot be read
	merges, found, err := entries(ctx, survey)
	if err != nil {
		return nil, err
	}

	tables := monitor.Count(int64(len(survey.Tables)), "table")
	draft := &Draft{Summary: fmt.Sprintf("%s, with midnight in %s", tables, cfg.Timezone), Advice: advise(merges, found)}
	var text strings.Builder
	err = page.Execute(&text, map[string]any{
		"Source":     draft.endpoint(r.Source, SourcePassword),
		"Sink":       draft.endpoint(r.Sink, SinkPassword),
		"Zone":       cfg.Timezone,
		"SourceZone": survey.Variables()["time_zone"],
		"Merges":     merges,
		"Databases":  found,
		"Reach":      reach,
	})
	draft.Text = text.String()
	return draft, err
}

// endpoint takes the password out of a URL.
func (d *Draft) endpoint(address, variable string) endpoint {
	u, _ := url.Parse(address) // the configuration has accepted it
	_, given := u.User.Password()
	options := u.Query()
	given = given || options.Has("password")
	if u.User != nil {
		u.User = url.User(u.User.Username())
	}
	if options.Has("password") || options.Has("sslpassword") {
		options.Del("password")
		options.Del("sslpassword")
		u.RawQuery = options.Encode()
	}
	_, set := os.LookupEnv(variable)
	if !given && !set {
		return endpoint{URL: u.String()}
	}
	if !set {
		d.Unset = append(d.Unset, variable)
	}
	return endpoint{u.String(), variable}
}

// sourceZone names the source's time zone, unless that would be a guess.
func sourceZone(variables map[string]string) (string, error) {
	zone := variables["time_zone"]
	if zone == "SYSTEM" {
		// The system's zone is known only by an abbreviation, and all but UTC are ambiguous.
		zone = variables["system_time_zone"]
		if zone == "UTC" {
			return zone, nil
		}
		return "", ambiguousZone(zone)
	}
	if offset, err := time.Parse("-07:00", zone); err == nil {
		switch _, seconds := offset.Zone(); {
		case seconds == 0:
			return "UTC", nil
		case seconds%3600 == 0:
			return fmt.Sprintf("Etc/GMT%+d", -seconds/3600), nil // these names have the sign reversed
		}
		return "", ambiguousZone(zone)
	}
	if _, err := time.LoadLocation(zone); err != nil {
		return "", ambiguousZone(zone)
	}
	return zone, nil
}

func ambiguousZone(zone string) error {
	return config.Errorf("the source's time zone is %q, which several places use; "+
		"say where midnight is, as in --timezone Asia/Shanghai", zone)
}
