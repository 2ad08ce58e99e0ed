package admin

import (
	"cmp"
	"context"
	"fmt"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// Comparison holds one history against a snapshot of its source. It sees the history and its position at one
// moment, however far the daemon moves on.
type Comparison struct {
	conn     *pg.Conn
	tx       *pg.Tx
	branch   catalog.Branch
	feed     catalog.Feed
	table    *sink.Table
	inlet    *sink.Inlet
	snapshot *chain.Snapshot
}

// Compare begins a comparison, which has the connection until Finish or Abandon.
func Compare(ctx context.Context, conn *pg.Conn, branch catalog.Branch, name change.FeedID) (*Comparison, error) {
	tx := conn.Begin(pg.RepeatableRead)
	entries, err := branch.Entries(ctx, tx, name)
	if err != nil {
		return nil, err
	}
	entry := entries[name]
	if entry == nil {
		return nil, fmt.Errorf("%s: %w", name, sink.ErrUnknownTable)
	}
	table := sink.NewTable(entry, tx.Version())
	inlet := table.Inlet(entry.Feed.Binding)
	return &Comparison{conn: conn, tx: tx, branch: branch, feed: entry.Feed, table: table, inlet: inlet}, nil
}

// Stragglers lists the pipeline's feeds that are behind their lanes at that moment.
func (c *Comparison) Stragglers(ctx context.Context) ([]catalog.Straggler, error) {
	return c.branch.Stragglers(ctx, c.tx)
}

// StateEntry returns an entry of capture's state at that moment, or nil.
func (c *Comparison) StateEntry(ctx context.Context, key string) ([]byte, error) {
	return c.branch.StateEntry(ctx, c.tx, c.feed.Lane, key)
}

// Step takes a step of the snapshot.
func (c *Comparison) Step(ctx context.Context, step *change.Step) error {
	if step.Kind != change.KindSnapshotBegin {
		return c.inlet.Receive(ctx, c.tx, step, c.snapshot)
	}
	c.snapshot = &chain.Snapshot{Schema: step.Schema, Table: "pg_temp.source", WholeRows: step.WholeRows}
	c.snapshot.Shard = c.feed.ShardName
	c.tx.Queue(c.inlet.Collecting(c.snapshot).Create(step.Period))
	return nil
}

// Abandon ends the comparison.
func (c *Comparison) Abandon(ctx context.Context) error { return c.tx.Rollback(ctx) }

// Difference is a key on which source and history disagree.
type Difference struct {
	// Kind is "missing" from the history, "extra" in it, or "different".
	Kind string
	Key  string
	// Version identifies what the history holds for the key.
	Version string
	// Total counts the differences of this kind.
	Total int64
}

// MaxDifferences bounds the memory of a comparison.
const MaxDifferences = 20_000

// Outcome is the result of a comparison.
type Outcome struct {
	// Rows counts those of the source.
	Rows int64
	// Differences holds the first MaxDifferences of each kind.
	Differences []Difference
	// Faults is empty for a shard, since CheckMerged looks at all of their chains at once.
	Faults []Fault
}

// Finish ends the comparison with its outcome. One without differences counts as a check of the feed.
func (c *Comparison) Finish(ctx context.Context) (Outcome, error) {
	outcome, err := c.outcome(ctx)
	if err != nil {
		return Outcome{}, err
	}
	scrutiny, err := c.feed.Ref.Scrutiny(ctx, c.tx)
	if err != nil {
		return Outcome{}, err
	}
	if err := c.Abandon(ctx); err != nil || len(outcome.Differences) > 0 || scrutiny == nil {
		return outcome, err
	}
	tx := c.conn.Begin(pg.ReadCommitted)
	if err := c.feed.Ref.NoteVerified(ctx, tx, scrutiny, c.table.History().Calendar().Dated()); err != nil {
		return outcome, err
	}
	return outcome, tx.Commit(ctx)
}

func (c *Comparison) outcome(ctx context.Context) (outcome Outcome, err error) {
	collecting, checks := c.inlet.Collecting(c.snapshot), chain.Checks{Terms: c.inlet.Terms()}
	if err := sink.SettleSnapshot(ctx, c.tx, c.feed.Name, collecting); err != nil {
		return outcome, err
	}
	if keys := checks.History.RawKeys(); keys != nil {
		c.tx.Queue(chain.RenameRawValues(c.snapshot.Table, keys))
	}
	outcome.Rows = c.snapshot.Rows
	c.tx.Queue(collecting.Index())
	c.tx.SetPlan(pg.InKeyOrder)
	outcome.Differences, err = pg.Query[Difference](ctx, c.tx, checks.Differences(c.snapshot, MaxDifferences))
	if err == nil && c.table.History().Versioned() && !c.table.History().Merged() {
		outcome.Faults, err = pg.Query[Fault](ctx, c.tx, checks.Faults())
	}
	return outcome, err
}

// MergedOutcome is what a look at a whole merged history finds.
type MergedOutcome struct {
	Faults []Fault
	// Shared counts the keys that have a present row in more than one shard, and SharedKey is one of them.
	Shared    int64
	SharedKey string
}

// CheckMerged checks the chains of a shard's history.
func CheckMerged(ctx context.Context, conn *pg.Conn, branch catalog.Branch, name change.FeedID) (MergedOutcome, error) {
	var outcome MergedOutcome
	tx := conn.Begin(pg.RepeatableRead)
	entries, err := branch.Entries(ctx, tx, name)
	if entry := entries[name]; err != nil || entry == nil || !entry.Layout.Loaded || entry.Layout.Appends() {
		return outcome, cmp.Or(err, tx.Rollback(ctx))
	}
	checks := chain.Checks{Terms: chain.NewTerms(entries[name].Layout, tx.Version())}
	shared, err := tx.Exec(ctx, checks.KeysInSeveralShards())
	if err != nil {
		return outcome, err
	}
	outcome.Shared, outcome.SharedKey = shared.Int(0), shared.Text(1)
	if checks.History.Versioned() {
		outcome.Faults, err = pg.Query[Fault](ctx, tx, checks.Faults())
	}
	return outcome, cmp.Or(err, tx.Rollback(ctx))
}
