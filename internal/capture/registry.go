package capture

import (
	"context"
	"maps"
	"slices"
	"time"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/mysql"
	"cdcd/internal/capture/projection"
	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

const maxFeeds = 10_000

// registry gives each source table the feeds that the configuration asks for.
type registry struct {
	ledger *ledger
	source *mysql.Source
	// first is the run's first sample of the source. What that keeps out of its binlog holds for the whole run.
	first mysql.Tick
	// These are as in Options.
	unencodable map[change.FeedID]string
	parked      map[change.FeedID]change.Trouble
	newSource   bool
	redefined   func(change.FeedID)

	// kept holds, for each parked feed that is busy, what lets go of the copy of the binlog that it will need.
	kept map[change.FeedID]func()
	// nextSearch is when the source is next asked for the named tables that it lacked.
	nextSearch time.Time
	// discovered is cleared when the source must be asked for its tables again.
	discovered bool
	// unknown holds the tables whose rows have already been a cause for that.
	unknown map[schema.Name]bool
	// hadHistory holds the merged histories that had shards here when the run began.
	hadHistory map[string]bool
	// groups holds that of some shard of each merged history.
	groups map[string]int
}

// onUnknownTable is for rows of a table that the catalog lacks. Its CREATE TABLE was not logged, or the account
// could not see it before.
func (r *registry) onUnknownTable(name schema.Name) {
	if !r.unknown[name] && r.source.Config.Covers(name.Database) {
		r.unknown[name] = true
		r.discovered = false
	}
}

// onCaughtUp is for a feed that has joined the front cursor.
func (r *registry) onCaughtUp(f *Feed) {
	f.straggling = false
	if f.state == absent || f.projection == nil { // discovery has passed it over
		r.discovered = false
	}
}

// onStatements gives feeds to the tables that statements have made. before is the catalog that they found.
func (r *registry) onStatements(before *schema.Catalog, outcomes map[schema.Name]mysql.Outcome) {
	store, catalog := r.ledger.store, r.ledger.running.Catalog
	names := slices.SortedFunc(maps.Keys(outcomes), schema.Name.Compare)
	if store.matchNames(catalog, names) {
		r.ledger.retryAll()
	}
	for _, name := range names {
		table := catalog.Tables[name]
		if table == nil {
			continue
		}
		if store.learnSynonyms(table) {
			r.ledger.retryAll()
		}
		isNew := before.Tables[name] == nil && before.Lists(name.Database)
		for _, f := range r.enlist(name, r.ledger.runningID) {
			if isNew && !f.Loaded && !f.wantsSnapshot() {
				f.Created = true
			}
		}
		mayHaveExcludedName := !table.Known() && outcomes[name].Redefined && store.privacy().HasUnmatched()
		adoptsOrphan := slices.ContainsFunc(store.names.orphans, func(entry *config.Table) bool {
			return entry.Matches(name.Database, name.Table)
		})
		if mayHaveExcludedName || adoptsOrphan {
			r.discovered = false
		}
	}
}

// discover finds the tables that the configuration selects and that no feed follows. The stream has caught up, so
// they are not just tables whose CREATE TABLE is still to come.
func (r *registry) discover(ctx context.Context) error {
	store, running := r.ledger.store, r.ledger.running
	if err := r.source.Learn(ctx, running); err != nil {
		return err
	}
	if err := r.findOrphans(ctx); err != nil {
		return err
	}
	names := running.Catalog.Names()
	if store.matchNames(running.Catalog, names) {
		r.ledger.retryAll()
	}
	for _, entry := range unmatchedEntries(r.source.Config, names) {
		if entry.IsPattern() {
			r.ledger.log.Warn("a pattern matches no table yet", "pattern", entry.Name)
		} else {
			r.enlist(tableOf(&entry), front)
		}
	}

	var backfilling, founding []*Feed
	for _, name := range names {
		for _, f := range r.enlist(name, front) {
			switch {
			case f.wantsSnapshot() || f.projection != nil || f.Cursor != front || f.Skipped:
			case f.Loaded: // it was dropped, and is back without a CREATE TABLE in the binlog
				r.ledger.requestSnapshot(f, "the table appeared")
			default:
				f.orderSnapshot(f.firstLoad(f.calendar, running.Time))
				if *f.entry.History.Backfill && f.Shard.Joins == "" {
					backfilling = append(backfilling, f)
				}
				if f.isShard() && running.Catalog.Tables[name].Known() {
					founding = append(founding, f)
				}
			}
		}
	}
	if len(store.feeds) > maxFeeds {
		return config.Errorf(`tables: selects %d tables of one source, and a pipeline takes up to %d; `+
			`split them over several, each with its own "name:"`, len(store.feeds), maxFeeds)
	}
	store.markUnusual(founding, running.Catalog)
	store.merging.Listed = slices.Sorted(maps.Keys(store.merging.Founders))
	r.discovered = true
	r.ledger.replan = true
	return r.startBackfills(ctx, backfilling)
}

// startBackfills moves some feeds back to the beginning of the binlog.
func (r *registry) startBackfills(ctx context.Context, feeds []*Feed) error {
	if feeds == nil {
		return nil
	}
	oldest, err := r.source.Oldest(ctx, &mysql.Cursor{Catalog: r.ledger.running.Catalog})
	if err != nil {
		return err
	}
	if err := r.source.Learn(ctx, oldest); err != nil {
		return err
	}
	for _, f := range feeds {
		f.Cursor = r.ledger.store.addCursor(oldest.Clone())
	}
	return r.findRenames(ctx, oldest)
}

// enlist returns the feeds of a source table, and makes those that it lacks at a cursor.
func (r *registry) enlist(name schema.Name, cursor int) []*Feed {
	store := r.ledger.store
	var feeds []*Feed
	for _, entry := range r.source.Config.Select(name.Database, name.Table) {
		f := store.feeds[projection.FeedID(name, &entry)]
		if f == nil && entry.Merged && r.isHeldBack(name) {
			continue
		}
		// A name with two dots that matched no table may have been split at the wrong one.
		misread := f != nil && f.Source != name && f.Source.String() == name.String()
		if f == nil || !f.Loaded && (f.entry == nil || misread) {
			f = &Feed{entry: &entry}
			f.Rules = projection.NewRules(name, &entry, store.Zone)
			f.calendar = chain.Calendar{Zone: r.ledger.zone, Grain: f.Options.Grain}
			f.Group = r.groupOf(store.Cursors[cursor].Catalog, f)
			if entry.Merged {
				f.Shard.Name = config.Qualify(store.introduction.shardPrefix(), name.String())
				f.Shard.Joins = r.joinsOn(f, store.Cursors[cursor].Time)
			}
			f.Cursor = cursor
			store.add(f)
			r.stopIfRuledOut(f)
		}
		if f.Source != name {
			r.ledger.log.Error(`table left out, since another writes to its target; give it another "into:"`,
				"table", name, "target", f.Target)
			continue
		}
		feeds = append(feeds, f)
	}
	return feeds
}

// groupOf returns the group of a table that cascades tie to a new feed's, or else that of its history's other shards,
// whose rows can then be applied together, or else a new group.
func (r *registry) groupOf(catalog *schema.Catalog, f *Feed) int {
	group, found := r.tiedGroup(catalog, f.Source)
	if !found {
		group, found = r.groups[f.entry.Into]
	}
	if !found {
		group = r.ledger.store.Groups
		r.ledger.store.Groups++
	}
	if f.isShard() {
		r.groups[f.entry.Into] = group
	}
	return group
}

func (r *registry) tiedGroup(catalog *schema.Catalog, name schema.Name) (group int, found bool) {
	tied := mysql.Family(catalog, name)
	for _, member := range slices.Clone(tied) {
		tied = append(tied, catalog.Descendants(member)...)
	}
	for _, member := range tied {
		for _, entry := range r.source.Config.Select(member.Database, member.Table) {
			if f := r.ledger.store.feeds[projection.FeedID(member, &entry)]; f != nil {
				return f.Group, true
			}
		}
	}
	return 0, false
}

// unmatchedEntries returns the entries that select none of some tables.
func unmatchedEntries(cfg *config.Config, names []schema.Name) []config.Table {
	return slices.DeleteFunc(slices.Clone(cfg.Tables), func(entry config.Table) bool {
		return slices.ContainsFunc(names, func(name schema.Name) bool { return entry.Matches(name.Database, name.Table) })
	})
}

// tableOf returns the table of an entry that is no pattern.
func tableOf(entry *config.Table) schema.Name {
	database, table := config.SplitName(entry.Name)
	return schema.Name{Database: database, Table: table}
}
