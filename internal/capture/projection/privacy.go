package projection

import (
	"slices"
	"strings"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// Privacy is what exclusion needs to know beyond one feed's own rules. It never changes once built, so snapshots
// can share it. A nil Privacy knows nothing.
type Privacy struct {
	config *config.Config
	// retired holds the exclusions of tables that have left the configuration.
	retired map[schema.Name][]config.Table
	// layouts holds those of all feeds, by source table.
	layouts map[schema.Name][]*Layout
	renames []Rename
	// siblings holds the different layouts of each merged history's shards.
	siblings map[string][]*Layout
	synonyms Synonyms
	// unmatched holds the plain names under "exclude:" that no column is known to have had.
	unmatched []excludedName
	// orphans are the entries that exclude something, and match no table that the source has.
	orphans []*config.Table
}

// Knowledge is what a Privacy is built from.
type Knowledge struct {
	// Feeds has the rules and the layout of each feed.
	Feeds []Projector
	// Shards has those of them that are shards of merged histories at present.
	Shards   []Projector
	Renames  []Rename
	Synonyms Synonyms
	// Matched holds what NewlyMatched has returned so far.
	Matched []string
	// Orphans is a result of Orphans.
	Orphans []*config.Table
}

// Rename says that a table, or one of its columns, will be renamed to a name in the options. The
// configuration has the present names, while a cursor in the past has the earlier ones.
type Rename struct {
	Table   schema.Name `json:"table"`
	ToTable schema.Name `json:"to_table,omitzero"`
	Column  string      `json:"column,omitempty"`
	To      string      `json:"to,omitempty"`
}

type excludedName struct {
	entry  *config.Table
	column string
}

func (n excludedName) key() string { return n.entry.Name + " " + strings.ToLower(n.column) }

// NewPrivacy joins a configuration with what is known of names.
func NewPrivacy(cfg *config.Config, known Knowledge) *Privacy {
	p := &Privacy{
		config:   cfg,
		retired:  map[schema.Name][]config.Table{},
		layouts:  map[schema.Name][]*Layout{},
		renames:  slices.Clone(known.Renames),
		orphans:  known.Orphans,
		siblings: map[string][]*Layout{},
		synonyms: known.Synonyms,
	}
	for _, shard := range known.Shards {
		p.addSibling(shard)
	}
	for _, feed := range known.Feeds {
		source := feed.Rules.Source
		if feed.Layout != nil {
			p.layouts[source] = append(p.layouts[source], feed.Layout)
		}
		if feed.Rules.Exclude != nil && cfg.Select(source.Database, source.Table) == nil {
			entry := config.Table{Exclude: feed.Rules.Exclude, Reveal: feed.Rules.Reveal}
			p.retired[source] = append(p.retired[source], entry)
		}
	}
	matched := map[string]bool{}
	for _, key := range known.Matched {
		matched[key] = true
	}
	for i := range cfg.Tables {
		for _, column := range cfg.Tables[i].Exclude {
			if name := (excludedName{&cfg.Tables[i], column}); !config.IsGlob(column) && !matched[name.key()] {
				p.unmatched = append(p.unmatched, name)
			}
		}
	}
	return p
}

// Orphans returns the entries that exclude something and match none of some tables.
func Orphans(cfg *config.Config, tables []schema.Name) []*config.Table {
	var orphans []*config.Table
	for i := range cfg.Tables {
		entry := &cfg.Tables[i]
		matches := func(name schema.Name) bool { return entry.Matches(name.Database, name.Table) }
		if len(entry.Exclude) > 0 && !slices.ContainsFunc(tables, matches) {
			orphans = append(orphans, entry)
		}
	}
	return orphans
}

// HasUnmatched reports whether some plain name under "exclude:" has yet to match a column.
func (p *Privacy) HasUnmatched() bool { return len(p.unmatched) > 0 }

// NewlyMatched returns a key for each such name that one of some tables has or had.
func (p *Privacy) NewlyMatched(catalog *schema.Catalog, tables []schema.Name) []string {
	var keys []string
	for _, name := range p.unmatched {
		found := slices.ContainsFunc(tables, func(table schema.Name) bool {
			definition := catalog.Tables[table]
			return definition != nil && name.entry.Matches(table.Database, table.Table) && HasHad(definition, name.column)
		})
		if found {
			keys = append(keys, name.key())
		}
	}
	return keys
}

// RenamesOf returns the renames by which a table, or a column of it, came by a name that the options have.
func (p *Privacy) RenamesOf(table *schema.Table) []Rename {
	var renames []Rename
	if slices.ContainsFunc(p.entries(table.Name), func(entry config.Table) bool { return entry.Exclude != nil }) {
		for _, former := range table.FormerNames {
			renames = append(renames, Rename{Table: former, ToTable: table.Name})
		}
	}
	for _, names := range table.ColumnNames() {
		if !p.excludedAnywhere(names[:1]) && !p.inOptions(table.Name, names[0]) {
			continue
		}
		for _, tableName := range table.Names() {
			for _, former := range names[1:] {
				renames = append(renames, Rename{Table: tableName, Column: former, To: names[0]})
			}
		}
	}
	return renames
}

// Redacted returns a catalog as it may be stored: without the defaults and labels of columns that no history holds
// and that look excluded. That covers the working copies of schema-change tools too.
func (p *Privacy) Redacted(catalog *schema.Catalog) *schema.Catalog {
	if p == nil || !p.config.Excludes() {
		return catalog
	}
	return catalog.Redacted(func(table *schema.Table, column *schema.Column) bool {
		if !p.excludedAnywhere(p.columnNames(table, column.Names())) {
			return false
		}
		for _, entry := range p.config.Select(table.Name.Database, table.Name.Table) {
			rules := &Rules{Source: table.Name, Exclude: entry.Exclude, Reveal: entry.Reveal}
			if !(Projector{Rules: rules, Privacy: p}).Excludes(table, column) {
				return false
			}
		}
		return true
	})
}

// tableNames returns every name that a table has had or will have.
func (p *Privacy) tableNames(table *schema.Table) []schema.Name {
	if p == nil {
		return nil
	}
	names := table.Names()
	for _, rename := range p.renames {
		if rename.Table == table.Name && rename.Column == "" {
			names = append(names, rename.ToTable)
		}
	}
	return names
}

// layoutsOf returns the layouts that feeds have of a table, under any of its names.
func (p *Privacy) layoutsOf(table *schema.Table) []*Layout {
	if p == nil || len(p.layouts) == 0 {
		return nil
	}
	var layouts []*Layout
	for _, name := range table.Names() {
		layouts = append(layouts, p.layouts[name]...)
	}
	return layouts
}

// columnNames takes the names that a definition has for a column, the present one first. It adds those that the
// column will have, those that feeds remember from before the definition was learned, and its synonyms.
func (p *Privacy) columnNames(table *schema.Table, names []string) []string {
	if p == nil {
		return names
	}
	for _, rename := range p.renames {
		if rename.Table != table.Name || !strings.EqualFold(rename.Column, names[0]) {
			continue
		}
		// Once the rename has happened, a column with the old name is another one.
		happened := slices.ContainsFunc(table.Columns, func(c schema.Column) bool {
			return c.HasAnyName([]string{rename.To}) && config.HasColumn(c.FormerNames, rename.Column)
		})
		if !happened {
			names = append(names, rename.To)
		}
	}
	for _, layout := range p.layoutsOf(table) {
		for _, name := range slices.Clone(names) {
			for _, alias := range layout.Aliases[strings.ToLower(name)] {
				if !config.HasColumn(names, alias) {
					names = append(names, alias)
				}
			}
		}
	}
	return p.withSynonyms(table, names)
}

func (p *Privacy) entries(table schema.Name) []config.Table {
	return append(p.config.Select(table.Database, table.Table), p.retired[table]...)
}

// excludedFrom reports whether any entry of a table excludes a column that goes by some names.
func (p *Privacy) excludedFrom(table schema.Name, names []string) bool {
	return slices.ContainsFunc(p.entries(table), func(entry config.Table) bool { return entry.Excludes(names...) })
}

// excludedAnywhere reports whether any entry at all excludes a column that goes by some names.
func (p *Privacy) excludedAnywhere(names []string) bool {
	return slices.ContainsFunc(p.config.Tables, func(entry config.Table) bool {
		return config.MatchesColumn(entry.Exclude, names...)
	})
}

// inOptions reports whether the key, the slice or the ignored columns of a table's entries have a name.
func (p *Privacy) inOptions(table schema.Name, column string) bool {
	return slices.ContainsFunc(p.entries(table), func(entry config.Table) bool {
		inWhere := change.Options{Where: entry.Where}.WhereWords()
		return config.HasColumn(slices.Concat(entry.Key, entry.Ignore, inWhere), column)
	})
}

// unmatchedName returns a name that a feed excludes, and that neither its table nor any other is known to have had.
func (p *Privacy) unmatchedName(rules *Rules, table *schema.Table) string {
	if p == nil {
		return ""
	}
	for _, name := range p.unmatched {
		applies := name.entry.Matches(rules.Source.Database, rules.Source.Table) &&
			config.HasColumn(rules.Exclude, name.column)
		if applies && !HasHad(table, name.column) {
			return name.column
		}
	}
	return ""
}

// neverMatched reports whether an entry excludes a plain name that has never matched a column.
func (p *Privacy) neverMatched(entry *config.Table) bool {
	return slices.ContainsFunc(p.unmatched, func(name excludedName) bool { return name.entry.Name == entry.Name })
}

// HasHad reports whether a column of a table has, or once had, a name.
func HasHad(table *schema.Table, column string) bool {
	return slices.ContainsFunc(table.ColumnNames(), func(names []string) bool { return config.HasColumn(names, column) })
}
