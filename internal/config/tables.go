package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Table is one entry of the tables list: a name or a pattern, with its options.
type Table struct {
	Name string `yaml:"name"`
	// From lists the sources that it takes tables from.
	From []string `yaml:"from"`
	// Skip holds names and patterns that it leaves out.
	Skip []string `yaml:"skip"`
	// Into may have placeholders, except in a result of Select.
	Into    string   `yaml:"into"`
	Mode    string   `yaml:"mode"`
	Key     []string `yaml:"key"`
	Exclude []string `yaml:"exclude"`
	Reveal  []string `yaml:"reveal"`
	Ignore  []string `yaml:"ignore"`
	Where   string   `yaml:"where"`
	History History  `yaml:"history"`

	// Target is Into, or the default, with the placeholders filled in that can have only one value.
	Target string
	// Merged is set if, by its text alone, the configuration could send several tables to one of the entry's targets.
	Merged bool

	names   NameSet
	skipped NameSet
	// historyExcludes holds what all the entries of its merged history exclude.
	historyExcludes []string
}

// IsPattern reports whether the entry may match several tables.
func (t *Table) IsPattern() bool { return IsGlob(t.Name) }

// shadow matches the working copies of gh-ost, pt-online-schema-change and the server itself.
var shadow = regexp.MustCompile(`^(_.+_(gho|ghc|ghk|del|new|old)|_[0-9_]+_.+_old|#sql.*)$`)

var systemDatabases = []string{"mysql", "sys", "information_schema", "performance_schema"}

// IsSystem reports whether a database belongs to the server rather than to its users.
func IsSystem(database string) bool { return slices.Contains(systemDatabases, database) }

// Matches reports whether the entry's name matches a source table, which it may skip all the same.
func (t *Table) Matches(database, table string) bool {
	if t.IsPattern() && (IsSystem(database) || shadow.MatchString(table)) {
		return false
	}
	return t.names.Has("", database, table)
}

// Covers reports whether any entry may select a table of the database.
func (c *Config) Covers(database string) bool {
	return slices.ContainsFunc(c.Tables, func(t Table) bool {
		covers := slices.ContainsFunc(t.names, func(m matcher) bool { return m.database.match(database) })
		return covers && (!t.IsPattern() || !IsSystem(database))
	})
}

// Matches reports whether the name of any entry matches a source table.
func (c *Config) Matches(database, table string) bool {
	return slices.ContainsFunc(c.Tables, func(t Table) bool { return t.Matches(database, table) })
}

// Select returns the entries for a source table, with Into filled in: those that name it or, if there are none, the
// first pattern that matches, which may be listed for several targets. One that skips the table does not count. Each
// also excludes what any matching pattern does.
func (c *Config) Select(database, table string) []Table {
	taking, _ := c.matching(database, table)
	named := slices.DeleteFunc(slices.Clone(taking), func(t Table) bool { return t.IsPattern() })
	if len(named) > 0 {
		return named
	}
	if taking == nil {
		return nil
	}
	first := taking[0].Name
	return slices.DeleteFunc(taking, func(t Table) bool { return t.Name != first })
}

// Skipping returns the entries that skip a source table, as Select would have them.
func (c *Config) Skipping(database, table string) []Table {
	_, skipping := c.matching(database, table)
	return skipping
}

func (c *Config) matching(database, table string) (taking, skipping []Table) {
	var matched []Table
	for i := range c.Tables {
		if c.Tables[i].Matches(database, table) {
			matched = append(matched, c.Tables[i])
		}
	}
	for _, t := range matched {
		t.Into = fillTemplate(t.Into, c.SourceName, database, table)
		t.Merged = t.Merged || c.merged[t.Into]
		t.Exclude = union(t.Exclude, t.historyExcludes)
		for _, other := range matched {
			if other.IsPattern() {
				t.Exclude = union(t.Exclude, other.Exclude)
			}
		}
		if t.skipped.Has(c.SourceName, database, table) {
			skipping = append(skipping, t)
		} else {
			taking = append(taking, t)
		}
	}
	return taking, skipping
}

// SourceOf returns the source table that would be written to a target. Where dots leave a choice, it takes the table
// that has the most exclusions.
func (c *Config) SourceOf(target string) (database, table string) {
	name := strings.TrimSuffix(target, "_his")
	for i := range c.Tables {
		if found, ok := c.Tables[i].nameBehind(target); ok && c.Tables[i].Into != "" {
			name = found
			break
		}
	}
	database, table = SplitName(name)
	most := -1
	for _, source := range readings(name) {
		for _, entry := range c.Select(source.first, source.second) {
			if entry.Into == target && len(entry.Exclude) > most {
				database, table, most = source.first, source.second, len(entry.Exclude)
			}
		}
	}
	return database, table
}

// FoldCase makes entries match in any letter case, as a source with
// lower_case_table_names does.
func (c *Config) FoldCase() *Config {
	folded := *c
	folded.foldsCase = true
	folded.Tables = slices.Clone(c.Tables)
	for i := range folded.Tables {
		t := &folded.Tables[i]
		t.Name = strings.ToLower(t.Name)
		t.names, t.skipped = t.names.FoldCase(), t.skipped.FoldCase()
	}
	return &folded
}

func qualified(name string) bool { return readings(name) != nil }

func (c *Config) validateTables(d *document) {
	if len(c.Tables) == 0 {
		d.fault("tables", "is required; list names such as app.users or patterns such as app.*")
	}
	for i := range c.Tables {
		t := &c.Tables[i]
		path := fmt.Sprintf("tables[%d]", i)
		if !d.tableName(path, t.Name) {
			continue
		}
		if t.Mode == "" {
			t.Mode = "history"
		}
		d.choice(path+".mode", &t.Mode, "history", "current", "append")
		t.History.validate(d, path+".history", c.History)
		t.validateFrom(d, path, c)
		t.validateSkip(d, path+".skip", c)
		t.validateInto(d, path+".into", c)
		t.validateColumns(d, path)
		if d.faults == nil {
			t.names, t.skipped = NewNameSet([]string{t.Name}, nil), NewNameSet(t.Skip, c.Sources)
		}
	}
	c.findMerges(d)
}

// tableName checks a name or a pattern, and reports whether it is short enough to be looked into.
func (d *document) tableName(path, name string) bool {
	if utf8.RuneCountInString(name) > maxNameLength || strings.Count(name, ".") > maxNameDots {
		d.fault(path, "has more than %d characters or %d dots; match the table with a pattern", maxNameLength, maxNameDots)
		return false
	}
	if !qualified(name) {
		d.fault(path, "%q is not database.table; write a name such as app.users or a pattern such as app.*", name)
	}
	return true
}

func (t *Table) validateSkip(d *document, path string, c *Config) {
	d.skips += len(t.Skip)
	if d.skips > maxList {
		d.fault(path, "the file skips more than %d names; use patterns", maxList)
		return
	}
	for _, item := range t.Skip {
		source, name := cutSource(item, c.Sources)
		if prefix, _, found := strings.Cut(item, "/"); found && source == "" && sourceName.MatchString(prefix) {
			d.fault(path, "%q begins with %s, which is not a source; correct that, or put the database in backticks",
				item, prefix)
		}
		d.tableName(path, name)
	}
}
