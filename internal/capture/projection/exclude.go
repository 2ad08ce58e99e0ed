package projection

import (
	"slices"
	"strings"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/config"
)

// Exclusion fails closed. A column stays out if any name that it has had or will have is excluded, for any name
// that its table has had or will have. Where a name may have changed unseen, or never matched anything, the table
// stops. Only "reveal:" overrules this.

// Layout is a source table as a feed last followed it. Column IDs are lost when a definition has to be learned
// from the server again, and the layout then keeps an excluded column from passing under another name.
type Layout struct {
	Lineage  string   `json:"Lineage"`
	Stored   []string `json:"Stored"`
	Excluded []string `json:"Withheld"`
	// Order holds the names of both kinds, in the table's order.
	Order []string `json:"Order,omitempty"`
	// Aliases holds the other names of excluded columns, by the present name in lower case.
	Aliases map[string][]string `json:"Aliases,omitempty"`
}

// LayoutOf returns the layout of a projection, or nil if it excludes nothing.
func (p Projector) LayoutOf(projected *Projection) *Layout {
	table := projected.Table
	if len(projected.IDs) == len(table.Columns) {
		return nil
	}
	layout := &Layout{Lineage: table.Lineage}
	for _, column := range table.Columns {
		layout.Order = append(layout.Order, column.Name)
		if slices.Contains(projected.IDs, column.ID) {
			layout.Stored = append(layout.Stored, column.Name)
			continue
		}
		layout.Excluded = append(layout.Excluded, column.Name)
		if names := p.Privacy.columnNames(table, column.Names()); len(names) > 1 {
			if layout.Aliases == nil {
				layout.Aliases = map[string][]string{}
			}
			layout.Aliases[strings.ToLower(column.Name)] = names[1:]
		}
	}
	return layout
}

// Excludes reports whether a column of a table stays out.
func (p Projector) Excludes(table *schema.Table, column *schema.Column) bool {
	if p.reveals(column.Name) {
		return false
	}
	names := slices.DeleteFunc(p.Privacy.columnNames(table, column.Names()), p.reveals)
	if config.MatchesColumn(p.Rules.Exclude, names...) {
		return true
	}
	wasExcluded := func(name string) bool { return p.Layout != nil && config.HasColumn(p.Layout.Excluded, name) }
	if slices.ContainsFunc(names, wasExcluded) {
		return true
	}
	return slices.ContainsFunc(p.Privacy.tableNames(table), func(other schema.Name) bool {
		return other != p.Rules.Source && p.Privacy.excludedFrom(other, names)
	})
}

// ExcludesName reports whether the column that has, or once had, a name stays out.
func (p Projector) ExcludesName(table *schema.Table, name string) bool {
	if i := table.Find(name); i >= 0 {
		return p.Excludes(table, &table.Columns[i])
	}
	column := schema.Column{Name: name}
	for _, names := range table.ColumnNames() {
		if config.HasColumn(names, name) {
			column = schema.Column{Name: names[0], FormerNames: names[1:]}
		}
	}
	return p.Excludes(table, &column)
}

func (p Projector) reveals(name string) bool { return config.MatchesColumn(p.Rules.Reveal, name) }

// undecided reports whether a column would be stored although the user has not said that it may.
func (p Projector) undecided(table *schema.Table, column *schema.Column) bool {
	return !p.reveals(column.Name) && !p.Excludes(table, column)
}

// checkExclusion refuses a table in which a column that was meant to stay out may not be recognised.
func (p Projector) checkExclusion(table *schema.Table) error {
	if name := p.Privacy.unmatchedName(p.Rules, table); name != "" {
		return Unfollowablef(`"exclude:" names %s, which no table of its entry has or had at its source; `+
			`correct the name, or write it as %[1]s* if the column is yet to come`, name)
	}
	if err := p.checkOrphans(table); err != nil {
		return err
	}
	if err := p.checkSiblings(table); err != nil {
		return err
	}
	if p.Layout != nil {
		return p.checkLayout(table, p.Layout)
	}
	for _, layout := range p.Privacy.layoutsOf(table) { // a new feed goes by what the others know of its table
		if err := p.checkLayout(table, layout); err != nil {
			return err
		}
	}
	return nil
}

// checkOrphans refuses a table that an entry which matches nothing may have been meant for: the entry's name is
// misspelt, or the table was renamed unseen.
func (p Projector) checkOrphans(table *schema.Table) error {
	if p.Privacy == nil {
		return nil
	}
	for _, entry := range p.Privacy.orphans {
		if entry.Matches(table.Name.Database, table.Name.Table) || p.Loaded && !p.Privacy.neverMatched(entry) {
			continue
		}
		for i := range table.Columns {
			if column := &table.Columns[i]; entry.Excludes(column.Name) && p.undecided(table, column) {
				return Unfollowablef(`the entry %s excludes %s and matches no table, so it may be meant for this one; `+
					`correct its name, or list %[2]s for this table under "exclude:" or "reveal:"`,
					entry.Name, column.Name)
			}
		}
	}
	return nil
}

// checkLayout refuses a newly learned definition in which an excluded column may have become another.
func (p Projector) checkLayout(table *schema.Table, layout *Layout) error {
	if table.Lineage == layout.Lineage {
		return nil
	}
	isNew := func(column schema.Column) bool {
		return !column.HasAnyName(layout.Stored) && p.undecided(table, &column)
	}
	firstNew := slices.IndexFunc(table.Columns, isNew)
	if firstNew < 0 {
		return nil
	}
	for _, name := range layout.Excluded {
		if layout != p.Layout && !p.ExcludesName(table, name) {
			continue
		}
		if !layout.stillHas(table, name, isNew) {
			return Unfollowablef(`the excluded column %s is gone and %s is new, which may be the same; `+
				`list %[2]s under "exclude:", or under "reveal:" if it is not`, name, table.Columns[firstNew].Name)
		}
	}
	return nil
}

// stillHas reports whether a table has an excluded column in its old place. A column of that name further back may
// be another that has taken the name, while the excluded one stayed where it was under a new name.
func (l *Layout) stillHas(table *schema.Table, name string, isNew func(schema.Column) bool) bool {
	at := slices.IndexFunc(table.Columns, func(c schema.Column) bool { return c.HasAnyName([]string{name}) })
	if at < 0 || at > 0 && isNew(table.Columns[at-1]) {
		return false
	}
	followers := l.Order[slices.Index(l.Order, name)+1:]
	return !slices.ContainsFunc(table.Columns[:at], func(c schema.Column) bool {
		return config.HasColumn(followers, c.Name)
	})
}
