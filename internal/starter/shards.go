package starter

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture"
	"cdcd/internal/config"
	"cdcd/internal/monitor"
)

// merge is an entry for numbered tables that have one definition.
type merge struct {
	// table describes them all. Its Name is their pattern.
	table
	Into string
	// Skip holds the other tables that the pattern matches.
	Skip []string
}

// numbered matches a name that ends in a number.
var numbered = regexp.MustCompile(`^(.*?)(\d+)$`)

// stem returns a name without its number, or the whole of one that has none.
func stem(name string) string {
	if match := numbered.FindStringSubmatch(name); match != nil {
		return match[1] + "\x00"
	}
	return name
}

// findShards groups the tables whose names differ only in their numbers, and whose columns and key are the same.
func findShards(tables []capture.Surveyed) (groups [][]capture.Surveyed) {
	byKind := map[string]int{}
	for _, t := range tables {
		if !t.Known() {
			continue
		}
		kind := fmt.Sprintf("%q %q %v", stem(t.Name.Database), stem(t.Name.Table), t.Key())
		for _, c := range t.Columns {
			kind += fmt.Sprintf(" %q %s", c.Name, c.Target())
		}
		n, seen := byKind[kind]
		if !seen {
			n, byKind[kind], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[n] = append(groups[n], t)
	}
	return slices.DeleteFunc(groups, func(group []capture.Surveyed) bool { return len(group) < 2 })
}

// patternOf returns a glob for some names that differ only in their numbers, and what is left of them without those.
func patternOf(names []string) (glob, bare string) {
	if !slices.ContainsFunc(names, func(name string) bool { return name != names[0] }) {
		return names[0], names[0]
	}
	match := numbered.FindStringSubmatch(names[0])
	glob = match[1] + strings.Repeat("?", len(match[2]))
	// Numbers that are not padded with zeros get longer.
	padded := slices.ContainsFunc(names, func(name string) bool { return name[len(match[1])] == '0' }) && len(match[2]) > 1
	if !padded || slices.ContainsFunc(names, func(name string) bool { return len(name) != len(names[0]) }) {
		glob = match[1] + "*"
	}
	return glob, cmp.Or(strings.TrimRight(match[1], "_-"), "shards")
}

// proposeMerge returns the entry for a group. all holds every table, and taken the targets of the entries so far.
func proposeMerge(group, all []capture.Surveyed, onUpdate []string, taken map[string]bool) merge {
	var databases, tables []string
	members := map[schema.Name]bool{}
	first := group[0]
	first.Size.Rows, first.Size.Bytes = 0, 0
	for _, t := range group {
		databases, tables, members[t.Name] = append(databases, t.Name.Database), append(tables, t.Name.Table), true
		first.Size.Rows, first.Size.Bytes = first.Size.Rows+t.Size.Rows, first.Size.Bytes+t.Size.Bytes
	}
	databaseGlob, database := patternOf(databases)
	tableGlob, table := patternOf(tables)
	m := merge{table: describe(first, onUpdate)}
	m.Name = config.JoinName(databaseGlob, tableGlob)
	m.Size = monitor.Count(int64(len(group)), "table") + " with one definition, " + m.Size

	matching := config.NewNameSet([]string{m.Name}, nil)
	for _, t := range all {
		if !members[t.Name] && matching.Has("", t.Name.Database, t.Name.Table) {
			m.Skip = append(m.Skip, config.JoinName(t.Name.Database, t.Name.Table))
		}
		if t.Name == (schema.Name{Database: database, Table: table}) {
			taken[config.JoinName(database, table+"_his")] = true
		}
	}
	m.Into = config.JoinName(database, table+"_his")
	for n := 2; taken[m.Into]; n++ {
		m.Into = config.JoinName(database, fmt.Sprint(table, "_", n, "_merged_his"))
	}
	taken[m.Into] = true
	return m
}
