package config

import (
	"path"
	"slices"
	"strings"
)

// IsGlob reports whether a name holds * or ?, and so may match several.
func IsGlob(name string) bool { return strings.ContainsAny(name, "*?") }

// HasColumn looks for a column in a list, in any letter case as MySQL does.
func HasColumn(list []string, column string) bool {
	return slices.ContainsFunc(list, func(name string) bool { return strings.EqualFold(name, column) })
}

// In a column's name, the characters that path.Match treats specially stand for themselves.
var (
	literalGlob = strings.NewReplacer(`\`, `\\`, `[`, `\[`, "/", "\x00")
	literalName = strings.NewReplacer("/", "\x00")
)

// MatchesColumn reports whether a list of names and globs picks a column, given all its names.
func MatchesColumn(list []string, names ...string) bool {
	for _, item := range list {
		if HasColumn(names, item) {
			return true
		}
		if !IsGlob(item) {
			continue
		}
		glob := literalGlob.Replace(strings.ToLower(item))
		for _, name := range names {
			if matched, _ := path.Match(glob, literalName.Replace(strings.ToLower(name))); matched {
				return true
			}
		}
	}
	return false
}

// Excludes reports whether the entry keeps out a column, given its present and earlier names.
func (t *Table) Excludes(names ...string) bool {
	return MatchesColumn(t.Exclude, names...) && !MatchesColumn(t.Reveal, names...)
}

// union returns the names of the first list, and then those that only the second has.
func union(first, second []string) []string {
	all := slices.Clone(first)
	for _, name := range second {
		if !HasColumn(all, name) {
			all = append(all, name)
		}
	}
	return all
}

func (t *Table) validateColumns(d *document, path string) {
	d.compared += textSize(t.Reveal, t.Key) * textSize(t.Exclude, t.Ignore, t.Key)
	if d.compared > maxCompared {
		d.fault(path, "the file's lists of columns are too long to check against each other; use globs in their place")
		return
	}
	if t.Reveal != nil && t.IsPattern() {
		d.fault(path+".reveal", "cannot serve a pattern; name the table")
	}
	for _, column := range t.Exclude {
		if !IsGlob(column) && MatchesColumn(t.Reveal, column) {
			d.fault(path+".reveal", "%s is also under exclude in this entry; remove one", column)
		}
	}
	for _, column := range t.Key {
		if t.Excludes(column) || HasColumn(t.Ignore, column) {
			d.fault(path+".key", "%s is excluded or ignored, so it cannot be part of the key", column)
		}
	}
}

// Excludes reports whether any entry excludes any column.
func (c *Config) Excludes() bool {
	return slices.ContainsFunc(c.Tables, func(t Table) bool { return len(t.Exclude)+len(t.historyExcludes) > 0 })
}
