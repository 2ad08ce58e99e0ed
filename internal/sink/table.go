package sink

import (
	"context"
	"slices"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// Table is a history as it exists in PostgreSQL. Its methods change the objects there and the History together, so
// after a transaction that does not commit, it must be read from the catalog again. sharing.go describes how several
// appliers write a merged one.
type Table struct {
	history chain.History
	key     catalog.HistoryKey
	// name is that of the feed that is being served.
	name change.FeedID
	// scribe is the feed under which its days are kept, and day the latest whose beginning has been noted.
	scribe catalog.FeedRef
	day    string
	pace   *Pace
	// version is the server's major version.
	version int
	// unsaved is set while history differs from the catalog, and tallies hold the counts that it lacks, by day.
	unsaved bool
	tallies map[string]*catalog.Tally
	// writtenIn is the last transaction that has changed it.
	writtenIn *pg.Tx
	// notice is what its users should know, as stored.
	notice string
	// sharing is nil unless it is merged.
	sharing *sharing
	soundness

	// The statements are kept until the history is edited.
	terms  *chain.Terms
	inlets map[inletKey]*Inlet
}

// NewTable returns the table that an entry describes, on a server of some major version. It has an operator's pace.
func NewTable(entry *catalog.Entry, version int) *Table {
	t := &Table{
		key:     entry.Feed.HistoryKey,
		name:    entry.Feed.Name,
		scribe:  entry.Feed.Ref,
		pace:    &Pace{Queueing: maxQueueing, Waiting: func(change.FeedID, change.Trouble, string) {}},
		version: version,
		inlets:  map[inletKey]*Inlet{},
	}
	if change.IsShard(t.name) {
		t.sharing = &sharing{}
	}
	t.adopt(&entry.History)
	return t
}

// adopt takes what the catalog has.
func (t *Table) adopt(stored *catalog.History) {
	t.history, t.notice, t.storedDamaged = stored.Layout, stored.Notice, stored.Damaged
	if t.sharing != nil {
		t.history = stored.Layout.Clone() // its feeds' entries have the same
		t.sharing.revision, t.sharing.forgotten = stored.Revision, stored.Forgotten
	}
	t.forgetStatements()
}

// History returns the description, for reading.
func (t *Table) History() *chain.History { return &t.history }

// Edit returns the description, for a change that Save will store. A merged table must have been claimed.
func (t *Table) Edit() *chain.History {
	t.unsaved = true
	t.forgetStatements()
	return &t.history
}

func (t *Table) forgetStatements() {
	t.terms = nil
	for _, inlet := range t.inlets {
		inlet.terms, inlet.staging, inlet.merge = nil, nil, nil
	}
}

// Ref gives access to the history's rows in the catalog.
func (t *Table) Ref() catalog.HistoryRef { return catalog.HistoryRef(t.history.ID) }

// Terms spells the history as it is now.
func (t *Table) Terms() *chain.Terms {
	if t.terms == nil {
		t.terms = chain.NewTerms(t.history, t.version)
	}
	return t.terms
}

func (t *Table) ddl() chain.DDL { return chain.DDL{Terms: t.Terms()} }

// Tally returns the unsaved counts of a period's day, for adding to.
func (t *Table) Tally(period change.Period) *catalog.Tally {
	day := t.history.Date(period)
	if t.tallies == nil {
		t.tallies = map[string]*catalog.Tally{}
	}
	if t.tallies[day] == nil {
		t.tallies[day] = &catalog.Tally{}
	}
	return t.tallies[day]
}

// Save readies the table for the commit: it stores what has changed.
func (t *Table) Save(tx *pg.Tx) {
	if t.unsaved {
		t.sharing.beforeSave(tx)
		t.Ref().Save(tx, &t.history)
	}
	for day, tally := range t.tallies {
		if *tally != (catalog.Tally{}) {
			t.scribe.AddTally(tx, day, *tally)
		}
	}
	t.unsaved, t.tallies = false, nil
}

// hasMonthFor reports whether the partition exists that a period writes to.
func (t *Table) hasMonthFor(period change.Period) bool {
	_, found := slices.BinarySearch(t.history.Months, t.history.MonthFor(period))
	return found
}

// EnsureMonthFor creates that partition if need be.
func (t *Table) EnsureMonthFor(ctx context.Context, tx *pg.Tx, period change.Period) error {
	if t.hasMonthFor(period) {
		return nil
	}
	if err := t.Claim(ctx, tx); err != nil || t.hasMonthFor(period) {
		return err
	}
	month := t.history.MonthFor(period)
	t.Edit().AddMonth(month)
	t.uninspected = true
	tx.Queue(t.ddl().CreateMonth(month))
	return nil
}

// ensureLoaded makes a table that has had no first load an empty one.
func (t *Table) ensureLoaded(tx *pg.Tx) {
	if t.history.Loaded {
		return
	}
	if t.history.Versioned() {
		tx.Queue(t.ddl().CreateOpen())
	}
	t.Edit().Loaded = true
	t.uninspected = true
}

// EnsureIndexes indexes the open versions on the key, and on what cascades look them up by.
func (t *Table) EnsureIndexes(tx *pg.Tx) {
	reindexing := t.Edit().Reindex()
	tx.Queue(t.ddl().Reindex(reindexing)...)
}

// ReplaceFunctions follows a change of the days that a history holds, or on which it has each column.
func (t *Table) ReplaceFunctions(ctx context.Context, tx *pg.Tx) error {
	if !t.history.Versioned() {
		return nil
	}
	queries, err := catalog.Queries(ctx, tx, t.Terms())
	if err != nil {
		return err
	}
	tx.Queue(queries.Functions()...)
	return nil
}

// Seize keeps the daemon from writing the table until the transaction ends. Its feeds then wait, and no others do.
func (t *Table) Seize(ctx context.Context, tx *pg.Tx) error {
	t.Ref().EndRetries(tx)
	tx.AllowWaiting()
	lockOf(t).lockOutWriters(tx)
	return t.Claim(ctx, tx)
}
