// Package projection decides what a history takes of a source table: its columns, their types and its key.
// Excluded columns end here. Nothing downstream learns their values. The package does no I/O.
package projection

import (
	"fmt"
	"slices"
	"strings"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/binlog/value"
	"cdcd/internal/change"
)

// Unfollowable is a cause, with its fix, for which a table must stop.
type Unfollowable string

func (u Unfollowable) Error() string { return string(u) }

// Unfollowablef formats an Unfollowable.
func Unfollowablef(format string, args ...any) error {
	return Unfollowable(fmt.Sprintf(format, args...))
}

// Projector projects the definitions of one feed's source table. All that it points to is immutable, so a copy
// may be handed to another goroutine.
type Projector struct {
	Rules *Rules
	// Layout is the source table as the feed last followed it; nil if no column was excluded.
	Layout *Layout
	// Privacy may be nil where Layout is known to be up to date.
	Privacy *Privacy
	// Loaded is set if the feed already has a history.
	Loaded bool
}

// maxColumns leaves room, within PostgreSQL's 1,600, for cdcd's own and for dropped ones.
const maxColumns = 1500

// Project returns the feed's part of a definition. Its error is an Unfollowable.
func (p Projector) Project(table *schema.Table) (*Projection, error) {
	if strings.Contains(p.Rules.Options.Schema+"."+p.Rules.Options.Table, change.ShardMark) {
		return nil, Unfollowablef(`the name of its history may not hold %q; choose another with "into:"`, change.ShardMark)
	}
	if err := checkEngine(table); err != nil {
		return nil, err
	}
	if err := p.checkExclusion(table); err != nil {
		return nil, err
	}
	result := &Projection{
		Feed:   p.Rules.Target,
		Table:  table,
		Schema: &change.Schema{Lineage: table.Lineage, Options: p.Rules.Options},
	}
	if err := p.addColumns(result); err != nil {
		return nil, err
	}
	if err := p.addKey(result); err != nil {
		return nil, err
	}
	p.addAliases(result)
	if !p.Rules.Appends() {
		result.Generated = slices.ContainsFunc(table.Columns, func(c schema.Column) bool { return c.Generated })
		addReferences(result)
	}
	return result, nil
}

func checkEngine(table *schema.Table) error {
	if table.Versioned {
		return Unfollowablef("system-versioned tables are not supported; "+
			"run ALTER TABLE %s DROP SYSTEM VERSIONING, or leave it out", table.Name.Quote())
	}
	if table.ForeignEngine != "" {
		return Unfollowablef("the binlog does not tell what a %s table holds; "+
			"run ALTER TABLE %s ENGINE = InnoDB, or leave it out", table.ForeignEngine, table.Name.Quote())
	}
	return nil
}

func (p Projector) addColumns(result *Projection) error {
	for i := range result.Table.Columns {
		source := &result.Table.Columns[i]
		if p.Excludes(result.Table, source) {
			continue
		}
		if source.Target() == "" {
			return Unfollowablef(`column %s has the unsupported type %s; change its type, or list it under "exclude:"`,
				source.Name, source.Type)
		}
		column := change.Column{
			ID:      source.ID,
			Name:    source.Name,
			Type:    source.Target(),
			Ignored: p.goesBy(result.Table, source, p.Rules.Ignore...),
		}
		if source.Kind() == schema.Decimal {
			column.Scale = source.Scale
		}
		if fill, ok := value.Default(nil, source); ok && source.Default != nil {
			column.Fill = fill
		}
		result.Schema.Columns = append(result.Schema.Columns, column)
		result.IDs = append(result.IDs, source.ID)
	}
	if count := len(result.IDs); count == 0 || count > maxColumns {
		return Unfollowablef(`has %d columns, and cdcd takes 1 to %d; change "exclude:"`, count, maxColumns)
	}
	return nil
}

func (p Projector) addKey(result *Projection) error {
	key := result.Table.Key()
	if p.Rules.Key != nil {
		key = p.ColumnIDs(result.Table, p.Rules.Key)
		if key == nil {
			return Unfollowablef(`"key:" names a column that the table lacks (%s); correct it`,
				strings.Join(p.Rules.Key, ", "))
		}
	}
	result.Schema.Key = result.Indexes(key)
	result.Schema.Unenforced = !result.Table.Unique(key)
	switch {
	case p.Rules.Appends():
		return nil
	case key == nil:
		return Unfollowable(`no primary key or NOT NULL unique key; name one with "key:", or use "mode: append"`)
	case result.Schema.Key == nil:
		return Unfollowable(`a column of its key is excluded; name another key with "key:"`)
	}
	for _, i := range result.Schema.Key {
		result.Schema.Columns[i].Ignored = false
	}
	return nil
}

// addReferences lists the foreign keys that cascade, so that the sink can index them.
func addReferences(result *Projection) {
	for _, key := range result.Table.ForeignKeys {
		columns := result.Indexes(key.Columns)
		if !key.ChangesChildren() || columns == nil {
			continue
		}
		result.Schema.References = append(result.Schema.References, columns)
		for _, i := range columns {
			source := result.Column(result.IDs[i])
			caseless := source.Kind() == schema.Text && source.Comparison() == schema.PlainCaseless
			result.Schema.Columns[i].Caseless = caseless
		}
	}
}
