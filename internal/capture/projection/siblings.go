package projection

import (
	"maps"
	"slices"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// The shards of a history have the same columns, so what is known of a column's names in one holds for all. A shard may
// be created with a column's new name, or keep the old one for days, and the options must find it either way.

// Synonyms holds, for each merged history, the names of each column that a shard has renamed. It is stored.
type Synonyms map[string][][]string

// With returns them with one more column's names, or nil if those are known. Snapshots may be reading the old ones.
func (s Synonyms) With(history string, names []string) Synonyms {
	if len(names) < 2 || slices.ContainsFunc(s[history], func(known []string) bool { return slices.Equal(known, names) }) {
		return nil
	}
	more := Synonyms{}
	maps.Copy(more, s)
	more[history] = append(slices.Clip(s[history]), names)
	return more
}

// withSynonyms adds to a column's names those that it has in other shards, unless they are other columns' in this one.
func (p *Privacy) withSynonyms(table *schema.Table, names []string) []string {
	if len(p.synonyms) == 0 {
		return names
	}
	for _, entry := range p.config.Select(table.Name.Database, table.Name.Table) {
		for _, synonyms := range p.synonyms[entry.Into] {
			if !config.HasColumn(synonyms, names[0]) {
				continue
			}
			for _, name := range synonyms {
				if !config.HasColumn(names, name) && table.Find(name) < 0 {
					names = append(names, name)
				}
			}
		}
	}
	return names
}

// addSibling enters a shard's layout, once for all that are alike.
func (p *Privacy) addSibling(feed Projector) {
	history := change.HistoryOf(feed.Rules.Target)
	alike := func(other *Layout) bool {
		return slices.Equal(other.Order, feed.Layout.Order) && slices.Equal(other.Excluded, feed.Layout.Excluded)
	}
	if !slices.ContainsFunc(p.siblings[history], alike) {
		p.siblings[history] = append(p.siblings[history], feed.Layout)
	}
}

// checkSiblings refuses a new shard that has an unknown column just where the others have an excluded one.
func (p Projector) checkSiblings(table *schema.Table) error {
	if p.Privacy == nil || p.Loaded {
		return nil
	}
	layouts := p.Privacy.siblings[change.HistoryOf(p.Rules.Target)]
	for _, layout := range layouts {
		for i, name := range layout.Order[:min(len(layout.Order), len(table.Columns))] {
			column := &table.Columns[i]
			isStored := func(other *Layout) bool { return column.HasAnyName(other.Stored) }
			isGone := slices.Contains(layout.Excluded, name) && p.ExcludesName(table, name) && !HasHad(table, name)
			if isGone && p.undecided(table, column) && !slices.ContainsFunc(layouts, isStored) {
				return Unfollowablef(`it has %s where other shards have the excluded column %s, which may be the same; `+
					`list %[1]s under "exclude:" or, if it is not, under "reveal:" in an entry that names this shard`,
					column.Name, name)
			}
		}
	}
	return nil
}
