package sink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// feed is one writer of a history, as an applier knows it.
type feed struct {
	// stored is what the catalog has, or will have when the transaction commits.
	stored                        catalog.Feed
	snapshotUnsaved, shardUnsaved bool
	table                         *Table

	// contradictions counts the rows, not yet recorded, on which the stream and the history disagreed.
	contradictions int64
	// shardSchema is a shard's, once it has been asked for. withheld holds its columns that have since been excluded.
	shardSchema *change.Schema
	withheld    []int
}

// newFeed returns the feed of an entry, with a table of its own. That goes at a pace or, given nil, at an operator's.
func newFeed(entry *catalog.Entry, version int, pace *Pace) *feed {
	f := &feed{stored: entry.Feed, table: NewTable(entry, version)}
	f.table.pace = cmp.Or(pace, f.table.pace)
	return f
}

func (f *feed) isShard() bool { return f.table.sharing != nil }

// loaded reports whether the history has had the feed's first content.
func (f *feed) loaded() bool {
	if f.isShard() {
		return f.stored.Began != ""
	}
	return f.table.history.Loaded
}

// schema is that of the feed's changes; nil if it has none yet.
func (f *feed) schema() *change.Schema {
	switch binding := f.stored.Binding; {
	case !f.isShard():
		return f.table.history.Schema
	case binding == nil || f.isOrphan():
		return nil
	case f.shardSchema == nil:
		f.shardSchema = new(*f.table.history.Variants[binding.Variant].Schema)
		f.shardSchema.Lineage = binding.Lineage
	}
	return f.shardSchema
}

func (f *feed) inlet() *Inlet { return f.table.Inlet(f.stored.Binding, f.withheld...) }

// refuse returns the error that stops this feed alone, for a cause that lies in its steps.
func (f *feed) refuse(reason string) error {
	return &change.FeedError{Feed: f.stored.Name, Trouble: change.BadStep, Reason: reason}
}

// stopForDamage returns the one for what an inspection has found.
func (f *feed) stopForDamage() error {
	return &change.FeedError{Feed: f.stored.Name, Trouble: change.Damaged, Reason: f.table.damage}
}

// classify is ClassifyError for an error in one of the feed's steps.
func (f *feed) classify(err error) error {
	if other, ok := errors.AsType[*otherFeedsError](err); ok {
		return other.feed.classify(other.err)
	}
	return ClassifyError(f.stored.Name, f.incomingSchema(), err)
}

// incomingSchema is that of the rows that the feed is taking: its snapshot's, or else its history's.
func (f *feed) incomingSchema() *change.Schema {
	if f.stored.Snapshot != nil {
		return f.stored.Snapshot.Schema
	}
	return f.schema()
}

// save readies the feed and its table for the commit.
func (f *feed) save(tx *pg.Tx) {
	f.table.Save(tx)
	if f.snapshotUnsaved {
		f.stored.Ref.SetSnapshot(tx, f.stored.Snapshot)
		f.snapshotUnsaved = false
	}
}

// noteDay remembers where a step's day begins, for a rewind to it. Mark is nil without Kafka.
func (t *Table) noteDay(tx *pg.Tx, step *change.Step, mark json.RawMessage) {
	if t.history.Schema == nil || step.Kind == change.KindSetStatus || step.Kind == change.KindForget {
		return
	}
	if day := t.history.Date(step.Period); day != t.day {
		t.day = day
		t.scribe.BeginDay(tx, day, mark)
	}
}

// hasBeginningFor reports whether the database has the earlier steps that a kind of step builds on.
func (f *feed) hasBeginningFor(kind change.Kind) bool {
	switch kind {
	case change.KindChanges, change.KindEvents, change.KindConfirm, change.KindPatch, change.KindLoad:
		return f.loaded()
	case change.KindTruncate: // a shard may be skipped because it could never be loaded
		return f.loaded() || f.isShard()
	case change.KindSnapshotRows, change.KindSnapshotUndo, change.KindSnapshotEnd:
		return f.stored.Snapshot != nil
	default:
		return true
	}
}

// define creates a history that is not merged, or brings it to a schema from a period on.
func (f *feed) define(ctx context.Context, tx *pg.Tx, schema *change.Schema, period change.Period) error {
	t := f.table
	was := t.history.Schema
	if schema.Equal(was) {
		return nil
	}
	if was != nil && !t.history.Loaded && !chain.SameConvention(was.Options, schema.Options) {
		// Its first load never finished, so it can begin again with other options.
		f.dropSnapshot(tx)
		if err := t.drop(ctx, tx); err != nil {
			return err
		}
	}
	var err error
	if t.history.Schema == nil {
		err = definer{t}.create(tx, f.stored.Ref, schema, period)
	} else {
		err = definer{t}.evolve(ctx, tx, schema, period)
	}
	if err != nil {
		return err
	}
	return f.probeSlice(ctx, tx, schema)
}

// probeSlice refuses a schema whose where option PostgreSQL cannot apply.
func (f *feed) probeSlice(ctx context.Context, tx *pg.Tx, schema *change.Schema) error {
	problem, err := sliceProblem(ctx, tx, schema, f.table.history.Internal("probe"))
	if problem != "" {
		return f.refuse(problem)
	}
	return err
}

// applyDefine is define for a step of KindDefine, after which the history must be ready for changes.
func (f *feed) applyDefine(ctx context.Context, tx *pg.Tx, step *change.Step) error {
	wasLoaded := f.table.history.Loaded
	if was := f.table.history.Schema; wasLoaded && len(step.Schema.References) > len(was.References) {
		if err := f.table.unlessSlow(ctx, tx, "its history is being indexed"); err != nil {
			return err
		}
	}
	if err := f.define(ctx, tx, step.Schema, step.Period); err != nil {
		return err
	}
	f.table.ensureLoaded(tx)
	f.table.EnsureIndexes(tx)
	if wasLoaded {
		return nil
	}
	return f.table.ReplaceFunctions(ctx, tx)
}

// truncate ends every row.
func (f *feed) truncate(ctx context.Context, tx *pg.Tx, period change.Period) error {
	if !f.loaded() {
		return nil
	}
	if err := f.unlessSlow(ctx, tx, "its chains are being closed"); err != nil {
		return err
	}
	_, err := f.delivery().writer().end(ctx, tx, period, chain.Ending{Shard: f.stored.ShardName})
	return err
}

// setStatus takes what capture reports, and reports whether that makes its first day complete.
func (f *feed) setStatus(tx *pg.Tx, status *change.Status) (first bool) {
	first = status.Complete != "" && f.stored.Complete == ""
	if status.Complete != f.stored.Complete {
		f.table.uninspected, f.table.untidy = true, true
	}
	f.stored.State, f.stored.Complete, f.stored.Joins = status.State, status.Complete, status.Shard.Joins
	if status.State == change.Stopped || status.State == change.Dropped {
		f.dropSnapshot(tx)
	}
	return first
}
