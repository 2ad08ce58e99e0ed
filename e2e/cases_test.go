package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A case is a file of SQL for database app, a statement a line. testdata/README.md lists its directives.
type sqlCase string

func (c sqlCase) directive(name string) (values []string, found bool) {
	match := regexp.MustCompile(`(?m)^-- ` + name + `\b:?(.*)`).FindStringSubmatch(string(c))
	if match == nil {
		return nil, false
	}
	return strings.Fields(match[1]), true
}

func (c sqlCase) has(name string) bool {
	_, found := c.directive(name)
	return found
}

func readCase(name string) sqlCase {
	return sqlCase(must(os.ReadFile(filepath.Join("testdata", "cases", name))))
}

// playable reports whether the server under test accepts the case's statements.
func (c sqlCase) playable() bool {
	servers, limited := c.directive("SERVERS")
	return (!limited || slices.Contains(servers, sample.Family)) && (!c.has("NOT-STOCK") || !sample.Stock)
}

func TestCases(t *testing.T) {
	paces := []string{"daily", "backlog"}
	if !testing.Short() { // make test leaves the slowest pace to make test-full
		paces = append(paces, "stepwise")
	}
	playCases(t, paces...)
}

func playCases(t *testing.T, paces ...string) {
	for _, path := range must(filepath.Glob("testdata/cases/*/*.sql")) {
		name := strings.TrimPrefix(path, "testdata/cases/")
		c := readCase(name)
		if !c.playable() {
			continue
		}
		t.Run(strings.TrimSuffix(name, ".sql"), func(t *testing.T) {
			t.Parallel()
			for _, pace := range paces {
				t.Run(pace, func(t *testing.T) {
					b := newBed(t)
					if pace == "daily" {
						b.withKafka(1)
					}
					causes := b.play(c, pace)
					b.judgeCase(c, pace, causes)
				})
			}
		})
	}
}

// play runs a case. cdcd catches up after each day, only at the end, or after each statement.
func (b *bed) play(c sqlCase, pace string) *gapCauses {
	if patterns, found := c.directive("TABLES"); found {
		b.config["tables"] = []any{}
		for _, pattern := range patterns {
			b.config["tables"] = append(b.config["tables"].([]any), pattern)
		}
	}
	if entry, found := c.directive("ENTRY"); found {
		var parsed object
		require.NoError(b, json.Unmarshal([]byte(strings.Join(entry, " ")), &parsed))
		b.config["tables"] = append(b.config["tables"].([]any), parsed)
	}
	b.mispredicts = c.has("MISPREDICTED")
	mayStop, _ := c.directive("MAY-STOP")
	causes := b.watchGapCauses()
	catchUp := func() {
		o := b.cdcd("run", "--once")
		causes.caughtUp()
		stopped := strings.Fields(b.query("SELECT coalesce(string_agg(source_table, ' '), '') FROM cdcd.tables WHERE state = 'stopped'"))
		require.Equal(b, min(len(stopped), 1)*3, o.code, o.err)
		require.Subset(b, mayStop, stopped, o.err)
		for _, table := range stopped {
			require.Contains(b, o.err, table)
		}
	}
	loaded := false
	for line := range strings.Lines(string(c)) {
		line = strings.TrimSpace(line)
		switch {
		case line == "-- SNAPSHOT":
			catchUp()
			loaded = true
			b.log.Reset()
		case strings.HasPrefix(line, "-- DAY"):
			if pace == "daily" && len(b.days) > 0 {
				catchUp()
			}
			b.nextDay()
		case line == "-- REPAIR":
			catchUp()
			b.fails(3, "verify", "differs from the source")
			b.ok("verify", "--repair")
			causes.repaired()
			b.ok("verify")
		case line != "" && !strings.HasPrefix(line, "--"):
			statement := strings.TrimSuffix(line, ";")
			b.exec(statement)
			causes.ran(statement)
			if loaded && pace == "stepwise" {
				catchUp()
			}
		}
	}
	catchUp()
	return causes
}

func (b *bed) judgeCase(c sqlCase, pace string, causes *gapCauses) {
	stopped := strings.Split(b.query("SELECT source_table FROM cdcd.tables WHERE state = 'stopped'"), "; ")
	b.judge(c.has("MAY-APPROXIMATE") && pace == "backlog" || c.has("REPAIR"), stopped...)
	b.judgeGaps(causes, stopped...)
	if c.has("NO-REREAD") {
		require.NotContains(b, b.log.String(), "reading table")
	}
	if versions, found := c.directive("VERSIONS"); found {
		b.expect("SELECT count(*) FROM app.t_his", versions[0])
	}
	if pace == "backlog" && stopped[0] == "" {
		b.ok("verify")
	}
}
