package config

import (
	"regexp"
	"slices"
	"strings"
)

// NameSet matches source tables against names and patterns.
type NameSet []matcher

// matcher is one way to read one of them. source is empty unless it is meant for one source alone.
type matcher struct {
	source          string
	database, table glob
}

// NewNameSet reads names and patterns, each of which may begin with one of some sources and a slash.
func NewNameSet(items []string, sources map[string]Endpoint) (set NameSet) {
	for _, item := range items {
		source, name := cutSource(item, sources)
		for _, parts := range readings(name) {
			set = append(set, matcher{source, newGlob(parts.first), newGlob(parts.second)})
		}
	}
	return set
}

// NameSet is NewNameSet for the source of a result of For, in the letter case that it matches names in.
func (c *Config) NameSet(items []string) NameSet {
	if c.foldsCase {
		return NewNameSet(items, c.Sources).FoldCase()
	}
	return NewNameSet(items, c.Sources)
}

func cutSource(item string, sources map[string]Endpoint) (source, name string) {
	source, name, found := strings.Cut(item, "/")
	if _, known := sources[source]; !found || !known {
		return "", item
	}
	return source, name
}

// Has reports whether a table of a source is in the set.
func (s NameSet) Has(source, database, table string) bool {
	return slices.ContainsFunc(s, func(m matcher) bool {
		return (m.source == "" || m.source == source) && m.table.match(table) && m.database.match(database)
	})
}

// FoldCase returns the set for a source that has all names in lower case.
func (s NameSet) FoldCase() (folded NameSet) {
	for _, m := range s {
		database, table := strings.ToLower(m.database.text), strings.ToLower(m.table.text)
		folded = append(folded, matcher{m.source, newGlob(database), newGlob(table)})
	}
	return folded
}

// glob is one part of a name, in which * stands for any characters and ? for one.
type glob struct {
	text string
	// pattern is nil if there is neither.
	pattern *regexp.Regexp
}

func newGlob(text string) glob {
	if !IsGlob(text) {
		return glob{text: text}
	}
	pattern := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(text))
	return glob{text, regexp.MustCompile("(?s)^" + pattern + "$")}
}

func (g glob) match(name string) bool {
	if g.pattern == nil {
		return name == g.text
	}
	return g.pattern.MatchString(name)
}

// globsMeet reports whether some text matches both of two globs.
func globsMeet(first, second string) bool {
	a, b := []rune(first), []rune(second)
	// meets[i][j] says whether a[i:] and b[j:] do.
	meets := make([][]bool, len(a)+1)
	for i := len(a); i >= 0; i-- {
		meets[i] = make([]bool, len(b)+1)
		for j := len(b); j >= 0; j-- {
			moreA, moreB := i < len(a), j < len(b)
			switch {
			case moreA && a[i] == '*' || moreB && b[j] == '*':
				meets[i][j] = moreA && meets[i+1][j] || moreB && meets[i][j+1]
			case moreA && moreB:
				meets[i][j] = (a[i] == b[j] || a[i] == '?' || b[j] == '?') && meets[i+1][j+1]
			default:
				meets[i][j] = moreA == moreB
			}
		}
	}
	return meets[0][0]
}
