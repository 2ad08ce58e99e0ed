package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// findMerges marks the entries that are merged, and refuses those that share a history and disagree about it.
func (c *Config) findMerges(d *document) {
	c.Merges = map[string][]string{}
	sharers := map[string][]int{}
	var targets []string
	for i := range c.Tables {
		target := c.Tables[i].Target
		if target == "" { // it has a fault
			continue
		}
		if sharers[target] == nil {
			targets = append(targets, target)
		}
		sharers[target] = append(sharers[target], i)
	}
	var templates []int
	for _, target := range targets {
		c.refuseRepeats(d, sharers[target])
		if !c.couldMerge(d, sharers[target]) {
			continue
		}
		var excluded []string
		for _, i := range sharers[target] {
			excluded = union(excluded, c.Tables[i].Exclude)
		}
		for _, i := range sharers[target] {
			c.merge(d, i, sharers[target][0])
			c.Tables[i].historyExcludes = excluded
		}
		if placeholder.MatchString(target) {
			templates = append(templates, sharers[target][0])
		}
	}
	// An entry may also name one of the histories that a template merges.
	for _, first := range templates {
		pattern := c.Tables[first].targetPattern()
		for _, target := range targets {
			if !placeholder.MatchString(target) && pattern.MatchString(target) {
				c.joinTemplate(d, sharers[target], first)
			}
		}
	}
}

// joinTemplate merges the entries for a history into a template that could write it too.
func (c *Config) joinTemplate(d *document, entries []int, template int) {
	name, _ := c.Tables[template].nameBehind(c.Tables[entries[0]].Target)
	database, table := SplitName(name)
	ownDatabase, ownTable := SplitName(c.Tables[template].Name)
	if globsMeet(database, ownDatabase) && globsMeet(table, ownTable) {
		for _, i := range entries {
			c.merge(d, i, template)
		}
	}
}

// refuseRepeats takes entries with one Target.
func (c *Config) refuseRepeats(d *document, entries []int) {
	seen := map[string]bool{}
	for _, i := range entries {
		t := &c.Tables[i]
		for _, source := range t.From {
			name := Qualify(source, PlainName(t.Name))
			if seen[name] {
				d.fault(fmt.Sprintf("tables[%d]", i), `two entries write to %s from one table; remove one, `+
					`or give it another "into"`, t.Target)
				break
			}
			seen[name] = true
		}
	}
}

// couldMerge reports whether entries with one Target could send two tables to one history.
func (c *Config) couldMerge(d *document, entries []int) bool {
	for n, i := range entries {
		for _, j := range entries[:n+1] {
			a, b := &c.Tables[i], &c.Tables[j]
			d.compared += int64(len(a.Name) * len(b.Name))
			if d.compared > maxCompared {
				d.fault("tables", "has too many patterns with one target to check against each other; use fewer, wider ones")
				return false
			}
			if a.couldShare(b) {
				return true
			}
		}
	}
	return false
}

// couldShare reports whether two different tables, one of each entry, could get the same history. They must be alike
// in every part that has a placeholder, and differ in another.
func (t *Table) couldShare(other *Table) bool {
	database, table := SplitName(t.Name)
	otherDatabase, otherTable := SplitName(other.Name)
	anyCommonSource := slices.ContainsFunc(t.From, func(name string) bool { return slices.Contains(other.From, name) })
	differs := false
	for _, part := range []struct {
		holder              string
		mayAgree, mayDiffer bool
	}{
		{sourceHolder, anyCommonSource, len(t.From) > 1 || !slices.Equal(t.From, other.From)},
		{databaseHolder, globsMeet(database, otherDatabase), IsGlob(database) || database != otherDatabase},
		{tableHolder, globsMeet(table, otherTable), IsGlob(table) || table != otherTable},
	} {
		if !strings.Contains(t.Target, part.holder) {
			differs = differs || part.mayDiffer
		} else if !part.mayAgree {
			return false
		}
	}
	return differs
}

// merge marks an entry, which must describe its history as the first does.
func (c *Config) merge(d *document, entry, first int) {
	t, model, path := &c.Tables[entry], &c.Tables[first], fmt.Sprintf("tables[%d]", entry)
	t.Merged = true
	c.Merges[t.Target] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.Merges[t.Target], t.From))))
	own := t.History.Columns
	taken := []string{"raw_values", own.ValidFrom, own.ValidTo, own.IsCurrent, own.VersionID}
	if len(own.Shard) > 63 || slices.Contains(taken, own.Shard) {
		d.fault(path+".history.columns", "%q is taken or longer than 63 bytes; choose another name", own.Shard)
	}
	for _, option := range []struct {
		name  string
		alike bool
	}{
		{"mode", t.Mode == model.Mode},
		{"where", t.Where == model.Where},
		{"ignore", slices.Equal(t.Ignore, model.Ignore)},
		{"history", reflect.DeepEqual(t.History, model.History)},
	} {
		if !option.alike {
			d.fault(path+"."+option.name, `differs from that of the entry %s, and both write to %s; `+
				`make them alike, or give one another "into"`, model.Name, t.Target)
		}
	}
}

// KeepMerged returns the configuration for a pipeline in which some histories are merged already. They stay so, even
// if only one table is left to write them.
func (c *Config) KeepMerged(histories map[string]bool) *Config {
	kept := *c
	kept.merged = histories
	return &kept
}
