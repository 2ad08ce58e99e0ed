package capture

import (
	"slices"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/projection"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// Exclusions tells what a configuration keeps out of each history, for rows that do not come from capture.
type Exclusions struct {
	config *config.Config
	store  *store
}

// NewExclusions reads a stored state. It returns nil if the configuration excludes nothing.
func NewExclusions(cfg *config.Config, stored change.State) (*Exclusions, error) {
	if !cfg.Excludes() {
		return nil, nil
	}
	s, err := loadStore(stored)
	if err != nil {
		return nil, err
	}
	cfg = cfg.KeepMerged(s.mergedHistories())
	s.useConfig(cfg)
	s.privacy() // built now, so that the methods only read
	return &Exclusions{config: cfg, store: s}, nil
}

// lookUp returns a feed's exclusions as configured, and its source table as the state has it.
func (e *Exclusions) lookUp(id change.FeedID) (projection.Projector, *schema.Table) {
	rules := &projection.Rules{}
	var table *schema.Table
	if feed := e.store.feeds[id]; feed != nil {
		rules.Source = feed.Source
		table = e.store.cursorOf(feed).Catalog.Tables[feed.Source]
	} else {
		rules.Source = TableOf(e.config, id)
	}
	if table == nil {
		table = schema.NewTable(rules.Source)
	}
	source := rules.Source
	entries := slices.Concat(e.config.Skipping(source.Database, source.Table),
		e.config.Select(source.Database, source.Table))
	for _, entry := range entries {
		if entry.Into == change.HistoryOf(id) {
			rules.Exclude, rules.Reveal = entry.Exclude, entry.Reveal
		}
	}
	return projection.Projector{Rules: rules, Privacy: e.store.privacy()}, table
}

// Named reports whether a column that had a name at some time is excluded from a feed.
func (e *Exclusions) Named(id change.FeedID, name string) bool {
	if e == nil {
		return false
	}
	projector, table := e.lookUp(id)
	return projector.ExcludesName(table, name)
}

// Columns returns the indexes of the columns of a schema, which may be an old one, that are excluded from a feed.
func (e *Exclusions) Columns(id change.FeedID, sent *change.Schema) []int {
	projector, table := e.lookUp(id)
	var excluded []int
	for i, column := range sent.Columns {
		name := column.Name
		if at := table.Index(column.ID); at >= 0 && table.Lineage == sent.Lineage {
			name = table.Columns[at].Name
		}
		if projector.ExcludesName(table, name) {
			excluded = append(excluded, i)
		}
	}
	return excluded
}

// TableOf returns the source table of a feed, for those who have only its ID.
func TableOf(cfg *config.Config, id change.FeedID) (name schema.Name) {
	if _, table := change.SplitFeed(id); table != "" {
		name.Database, name.Table = config.SplitName(table)
	} else {
		name.Database, name.Table = cfg.SourceOf(id)
	}
	return name
}
