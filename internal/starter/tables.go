package starter

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture"
	"cdcd/internal/config"
	"cdcd/internal/monitor"
)

type database struct {
	// Pattern selects all its tables.
	Pattern string
	Tables  []table
}

type table struct {
	Name, Size, Problem string
	Keyless             bool
	// Candidate lists the columns to suggest as a key.
	Candidate []string
	// Secret lists those that look as if they should not be stored, and OnUpdate those that every update changes.
	Secret, OnUpdate []string
}

// entries returns the merged entries, and the databases that have any other table.
func entries(ctx context.Context, survey *capture.Survey) (merges []merge, all []database, err error) {
	onUpdate := map[string]map[schema.Name][]string{}
	for _, t := range survey.Tables {
		if _, asked := onUpdate[t.Name.Database]; !asked {
			if onUpdate[t.Name.Database], err = survey.OnUpdateColumns(ctx, t.Name.Database); err != nil {
				return nil, nil, err
			}
		}
	}
	isShard, targets := map[schema.Name]bool{}, map[string]bool{}
	for _, group := range findShards(survey.Tables) {
		first := group[0].Name
		merges = append(merges, proposeMerge(group, survey.Tables, onUpdate[first.Database][first], targets))
		for _, t := range group {
			isShard[t.Name] = true
		}
	}
	for _, t := range survey.Tables {
		if isShard[t.Name] {
			continue
		}
		pattern := config.JoinName(t.Name.Database, "*")
		if len(all) == 0 || all[len(all)-1].Pattern != pattern {
			all = append(all, database{Pattern: pattern})
		}
		last := &all[len(all)-1]
		last.Tables = append(last.Tables, describe(t, onUpdate[t.Name.Database][t.Name]))
	}
	return merges, all, nil
}

func describe(t capture.Surveyed, onUpdate []string) table {
	entry := table{
		Name:    config.JoinName(t.Name.Database, t.Name.Table),
		Keyless: t.Known() && t.Key() == nil,
		Size:    fmt.Sprintf("about %s, %s", monitor.Count(t.Size.Rows, "row"), monitor.Bytes(t.Size.Bytes)),
	}
	if t.Problem != nil && !entry.Keyless {
		entry.Problem = t.Problem.Error()
	}
	for _, c := range t.Columns {
		likelyKey := c.AutoIncrement || c.Name == "id"
		if len(t.Keys) > 0 {
			likelyKey = slices.Contains(t.Keys[0].Columns, c.ID)
		}
		if likelyKey {
			entry.Candidate = append(entry.Candidate, c.Name)
		}
		switch {
		case slices.Contains(t.Key(), c.ID): // it can be neither excluded nor ignored
		case looksSecret(c):
			entry.Secret = append(entry.Secret, c.Name)
		case slices.Contains(onUpdate, c.Name) && !entry.Keyless:
			entry.OnUpdate = append(entry.OnUpdate, c.Name)
		}
	}
	return entry
}

var (
	camelHump = regexp.MustCompile(`([a-z\d])([A-Z])`)
	// Long words count anywhere in a name, and short ones only by themselves.
	secretName = regexp.MustCompile(`passw(or)?d|passphrase|secret([^a]|$)|credential|token([^si]|$)|` +
		`(api|access|private|encryption|signing)_?key|(credit|id|bank)_?card|card_?(no|num)|social_?security|密码|身份证|` +
		`(^|[^a-z])(pass|pwd|salt|ssn|cvv|cvc|otp|totp|pin|iban|passport)([^a-z]|$)`)
)

// looksSecret goes by a column's name. A time, such as that of a password's last change, is no secret.
func looksSecret(c schema.Column) bool {
	if slices.Contains([]schema.Kind{schema.Date, schema.Datetime, schema.Timestamp, schema.Time}, c.Kind()) {
		return false
	}
	return secretName.MatchString(strings.ToLower(camelHump.ReplaceAllString(c.Name, "${1}_$2")))
}

// advise points out the columns that deserve a thought before the first run.
func advise(merges []merge, databases []database) (advice []string) {
	var secret, onUpdate, patterns []string
	var merged database
	for _, m := range merges {
		merged.Tables, patterns = append(merged.Tables, m.table), append(patterns, m.Name)
	}
	if patterns != nil {
		advice = append(advice, "These look like shards, and the file merges each set into one history: "+some(patterns)+".")
	}
	for _, d := range append([]database{merged}, databases...) {
		for _, t := range d.Tables {
			for _, column := range t.Secret {
				secret = append(secret, t.Name+"."+column)
			}
			for _, column := range t.OnUpdate {
				onUpdate = append(onUpdate, t.Name+"."+column)
			}
		}
	}
	if secret != nil {
		advice = append(advice, "These columns look secret, and a history keeps every value: "+some(secret)+
			`. The file proposes "exclude:" for each.`)
	}
	if onUpdate != nil {
		advice = append(advice, "These are ON UPDATE timestamps, which open a version even if a row ends the day "+
			"as it began: "+some(onUpdate)+`. The file proposes "ignore:" for each.`)
	}
	return advice
}

func some(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
