package config

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

// The placeholders of "into:".
const (
	sourceHolder   = "{source}"
	databaseHolder = "{database}"
	tableHolder    = "{table}"
)

var placeholder = regexp.MustCompile(`\{\w*\}`)

// fillTemplate returns the name of a table's history. The empty template gives the default.
func fillTemplate(template, source, database, table string) string {
	if template == "" {
		return database + "." + table + "_his"
	}
	if !placeholder.MatchString(template) {
		return template
	}
	fill := strings.NewReplacer(sourceHolder, source, databaseHolder, database, tableHolder, table)
	schema, name := SplitName(template)
	return JoinName(fill.Replace(schema), fill.Replace(name))
}

// validateInto gives Into one spelling, since it identifies the history, and sets Target.
func (t *Table) validateInto(d *document, path string, c *Config) {
	switch {
	case t.Into == "":
	case utf8.RuneCountInString(t.Into) > maxNameLength || !qualified(t.Into):
		d.fault(path, "%q is not schema.table", t.Into)
	case PlainName(t.Into) != t.Into:
		t.Into = JoinName(SplitName(t.Into))
	}
	for _, holder := range placeholder.FindAllString(t.Into, -1) {
		switch {
		case holder == sourceHolder && c.Sources == nil:
			d.fault(path, `has {source}, and the only source has no name; put it under "sources:"`)
		case holder != sourceHolder && holder != databaseHolder && holder != tableHolder:
			d.fault(path, "has %s; the placeholders are {source}, {database} and {table}", holder)
		}
	}
	source := sourceHolder
	if len(t.From) == 1 {
		source = t.From[0]
	}
	database, table := SplitName(t.Name)
	if IsGlob(database) {
		database = databaseHolder
	}
	if IsGlob(table) {
		table = tableHolder
	}
	t.Target = fillTemplate(t.Into, source, database, table)
	if t.Into != "" {
		t.Target = PlainName(t.Target)
	}
}

// targetPattern matches the plain names of the entry's histories, with a named group for each placeholder.
func (t *Table) targetPattern() *regexp.Regexp {
	pattern := regexp.QuoteMeta(t.Target)
	for _, holder := range []string{sourceHolder, databaseHolder, tableHolder} {
		pattern = strings.ReplaceAll(pattern, regexp.QuoteMeta(holder), "(?P<"+strings.Trim(holder, "{}")+">.+)")
	}
	return regexp.MustCompile("(?s)^" + pattern + "$")
}

// nameBehind returns the name of a table that the entry could send to a history.
func (t *Table) nameBehind(history string) (name string, ok bool) {
	if !placeholder.MatchString(t.Target) {
		return t.Name, t.Target == PlainName(history)
	}
	pattern := t.targetPattern()
	match := pattern.FindStringSubmatch(PlainName(history))
	if match == nil {
		return "", false
	}
	database, table := SplitName(t.Name)
	if i := pattern.SubexpIndex("database"); i > 0 {
		database = match[i]
	}
	if i := pattern.SubexpIndex("table"); i > 0 {
		table = match[i]
	}
	return JoinName(database, table), true
}

// LikePattern spells an entry's Target for SQL's LIKE.
func LikePattern(target string) string {
	return placeholder.ReplaceAllString(strings.NewReplacer(`\`, `\\`, "%", `\%`, "_", `\_`).Replace(target), "%")
}
