package capture

import (
	"context"
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/mysql"
	"cdcd/internal/capture/projection"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// excludedNames keeps what capture has learned of the names that the configuration excludes, and builds the
// projection.Privacy from it.
type excludedNames struct {
	learned learnedNames
	unsaved bool
	// config is nil while the state is only being edited.
	config *config.Config
	// orphans are the entries that exclude something, and matched no table when the source was last asked.
	orphans []*config.Table
	// built is nil if something has changed since it was built.
	built *projection.Privacy
}

// learnedNames is the part that is stored.
type learnedNames struct {
	// Rules is the namesDigest for which the binlog has been searched for renames.
	Rules string `json:"rules,omitempty"`
	// Renames lay ahead of a cursor when they were found, and all lie before Until.
	Renames []projection.Rename `json:"renames,omitempty"`
	Until   *mysql.Position     `json:"until,omitempty"`
	// Matched holds a key for each excluded name that a column has had.
	Matched []string `json:"matched,omitempty"`

	Synonyms projection.Synonyms `json:"synonyms,omitempty"`
}

// learn changes what is stored.
func (n *excludedNames) learn(edit func(*learnedNames)) {
	edit(&n.learned)
	n.unsaved = true
	n.built = nil
}

// takeUnsaved reports whether something has been learned since the last call.
func (n *excludedNames) takeUnsaved() bool {
	unsaved := n.unsaved
	n.unsaved = false
	return unsaved
}

// findOrphans takes the tables that the source has, and reports whether that changes anything.
func (n *excludedNames) findOrphans(tables []schema.Name) bool {
	orphans := projection.Orphans(n.config, tables)
	if slices.Equal(orphans, n.orphans) {
		return false
	}
	n.orphans = orphans
	n.built = nil
	return true
}

// useConfig sets the configuration whose exclusions apply.
func (s *store) useConfig(cfg *config.Config) {
	s.names.config = cfg
	s.names.built = nil
}

// privacy returns what exclusion knows at present. It returns the same pointer until that changes.
func (s *store) privacy() *projection.Privacy {
	names := &s.names
	if names.built != nil || names.config == nil {
		return names.built
	}
	known := projection.Knowledge{Renames: names.learned.Renames, Matched: names.learned.Matched, Orphans: names.orphans}
	known.Synonyms = names.learned.Synonyms
	for _, feed := range s.all() {
		projector := projection.Projector{Rules: feed.Rules, Layout: feed.Layout}
		if feed.Layout != nil || feed.Exclude != nil {
			known.Feeds = append(known.Feeds, projector)
		}
		if feed.Layout != nil && feed.isShard() && feed.Status.State != change.Dropped {
			known.Shards = append(known.Shards, projector)
		}
	}
	names.built = projection.NewPrivacy(names.config, known)
	return names.built
}

func (s *store) projector(feed *Feed) projection.Projector {
	return projection.Projector{Rules: feed.Rules, Layout: feed.Layout, Privacy: s.privacy(), Loaded: feed.Loaded}
}

// rememberLayout notes which columns a feed excludes in the projection that it is about to follow.
func (s *store) rememberLayout(feed *Feed, p *projection.Projection) {
	if layout := s.projector(feed).LayoutOf(p); !reflect.DeepEqual(layout, feed.Layout) {
		feed.Layout = layout
		s.names.built = nil
	}
}

// matchNames notes the excluded names that some tables have had, and reports whether any is new.
func (s *store) matchNames(catalog *schema.Catalog, tables []schema.Name) bool {
	matched := s.privacy().NewlyMatched(catalog, tables)
	if matched == nil {
		return false
	}
	s.names.learn(func(l *learnedNames) { l.Matched = append(l.Matched, matched...) })
	return true
}

// learnSynonyms notes the renamed columns of a table for its merged histories, and reports whether any is new.
func (s *store) learnSynonyms(table *schema.Table) (learned bool) {
	for _, entry := range s.names.config.Select(table.Name.Database, table.Name.Table) {
		for _, names := range table.ColumnNames() {
			learned = entry.Merged && s.names.addSynonyms(entry.Into, names) || learned
		}
	}
	return learned
}

func (n *excludedNames) addSynonyms(history string, names []string) (added bool) {
	more := n.learned.Synonyms.With(history, names)
	if more != nil {
		n.learn(func(l *learnedNames) { l.Synonyms = more })
	}
	return more != nil
}

// matchStoredNames is matchNames for all the tables that the cursors have.
func (s *store) matchStoredNames() {
	for _, at := range s.Cursors {
		if s.privacy().HasUnmatched() {
			s.matchNames(at.Catalog, at.Catalog.Names())
		}
	}
}

// namesColumns reports whether any option names a column.
func namesColumns(cfg *config.Config) bool {
	return slices.ContainsFunc(cfg.Tables, func(entry config.Table) bool {
		return len(entry.Exclude)+len(entry.Key)+len(entry.Ignore)+len(entry.Where) > 0
	})
}

// namesDigest identifies those options.
func namesDigest(cfg *config.Config) string {
	if !namesColumns(cfg) {
		return ""
	}
	digest := sha256.New()
	for _, e := range cfg.Tables {
		_, _ = fmt.Fprintf(digest, "%q %q %q %q %q %q\n", e.Name, e.Exclude, e.Reveal, e.Key, e.Ignore, e.Where)
	}
	return fmt.Sprintf("%.8x", digest.Sum(nil))
}

// findOrphans asks the source which entries with exclusions match no table. The catalog cannot tell, since it does
// not know of a rename that was not logged.
func (r *registry) findOrphans(ctx context.Context) error {
	if !r.source.Config.Excludes() {
		return nil
	}
	present, err := r.source.Describe(ctx)
	if err != nil {
		return err
	}
	if r.ledger.store.names.findOrphans(present.Names()) {
		r.ledger.retryAll()
	}
	return nil
}

// findRenames searches the binlog from a cursor to the present for renames to names that the options have.
func (r *registry) findRenames(ctx context.Context, from *mysql.Cursor) error {
	if !namesColumns(r.source.Config) {
		return nil
	}
	store := r.ledger.store
	privacy := store.privacy()
	renames := slices.Clone(store.names.learned.Renames)
	end, err := r.source.LaterDefinitions(ctx, from, func(table *schema.Table) {
		for _, rename := range privacy.RenamesOf(table) {
			if !slices.Contains(renames, rename) {
				renames = append(renames, rename)
			}
		}
		single := schema.NewCatalog()
		single.Tables[table.Name] = table
		store.matchNames(single, single.Names())
		store.learnSynonyms(table)
	})
	if err != nil {
		return err
	}
	store.names.learn(func(l *learnedNames) { l.Renames, l.Until = renames, &end })
	return nil
}
