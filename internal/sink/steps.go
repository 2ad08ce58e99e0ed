package sink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// Apply takes a batch that did not come through Kafka, and commits unless there is more to its transaction.
func (a *Applier) Apply(ctx context.Context, batch *change.Batch) error {
	steps := make([]*change.Step, len(batch.Steps))
	for i := range batch.Steps {
		steps[i] = &batch.Steps[i]
	}
	if err := a.Steps(ctx, steps, nil); err != nil || batch.More {
		return err
	}
	return a.Commit(ctx, batch, nil)
}

// Steps applies some in the open transaction. Mark says where that began in Kafka, if it came from there.
// An error that concerns only one feed, or one merged history, is a *change.FeedError.
func (a *Applier) Steps(ctx context.Context, steps []*change.Step, mark json.RawMessage) error {
	if len(steps) == 0 {
		return nil
	}
	tx, err := a.begin(ctx)
	if err != nil {
		return err
	}
	names := make([]change.FeedID, len(steps))
	for i, step := range steps {
		names[i] = step.Feed
	}
	if err := a.addFeeds(ctx, tx, names); err != nil {
		return err
	}
	if a.MustApply && a.Pace.Hurried {
		a.Pace.Hurried = false
		defer func() { a.Pace.Hurried = true }()
	}
	a.open.mark, a.open.advanced = mark, true
	for _, step := range steps {
		if err := a.step(ctx, tx, a.feeds[step.Feed], step); err != nil {
			return err
		}
	}
	if err := a.applyWaiting(ctx, tx); err != nil {
		return err
	}
	a.open.books.store(tx)
	return nil
}

// addFeeds enters feeds in the catalog, and in this lane, as far as they are not there.
func (a *Applier) addFeeds(ctx context.Context, tx *pg.Tx, names []change.FeedID) error {
	var unknown []change.FeedID
	for _, name := range names {
		switch f := a.feeds[name]; {
		case f == nil:
			unknown = append(unknown, name)
		case f.stored.Lane != a.lane.Number:
			f.stored.Lane = a.lane.Number
			f.stored.Ref.SetLane(tx, a.lane.Number)
		}
	}
	if unknown == nil {
		return nil
	}
	slices.Sort(unknown)
	entries, err := a.branch.AddFeeds(ctx, tx, slices.Compact(unknown), a.lane.Number)
	for _, entry := range entries {
		a.enlist(entry, tx.Version())
	}
	return err
}

func (a *Applier) step(ctx context.Context, tx *pg.Tx, f *feed, step *change.Step) error {
	if step.Kind == change.KindSetStatus {
		a.open.books.touched[f] = true
		a.open.books.setStatus(tx, f, step.Status)
		return f.classify(tx.Settle(ctx))
	}
	if a.open.waiting.mustPrecede(f, step) {
		if err := a.applyWaiting(ctx, tx); err != nil {
			return err
		}
	}
	if err := a.serve(ctx, tx, f, step); err != nil {
		return err
	}
	if f.isOrphan() && step.Kind != change.KindForget {
		return nil
	}
	step, err := a.Withheld.withhold(f, a.open.remainder(f, step))
	if err != nil {
		return err
	}
	if !f.hasBeginningFor(step.Kind) {
		return change.Refuse("sink: the stream has changes for %s, but this database lacks their beginning; "+
			"run cdcd run --reseed to go on from what the database holds", step.Feed)
	}
	if canWait(f, step) {
		f.table.writtenIn = tx
		a.open.waiting.add(f, step)
		return nil
	}
	wasLoaded := f.loaded()
	err = a.dispatch(ctx, tx, f, step)
	switch {
	case err == nil:
		return a.finishStep(ctx, tx, f, step)
	case !wasLoaded && step.Schema != nil && !errors.As(err, new(chain.Misfit)):
		return a.holdBackAll(f, err) // the next new shard would fare no better
	}
	return f.classify(err)
}

// serve readies a feed and its table for a step.
func (a *Applier) serve(ctx context.Context, tx *pg.Tx, f *feed, step *change.Step) error {
	t := f.table
	a.open.books.touched[f], t.name = true, f.stored.Name
	if step.Kind == change.KindForget {
		return nil
	}
	if t.damage != "" {
		return a.holdBackAll(f, f.stopForDamage())
	}
	if f.isShard() && t.sharing.entered != tx {
		a.chooseScribe(t)
		if err := a.enter(ctx, tx, f, step); err != nil {
			return a.holdBackAll(f, err)
		}
	}
	t.noteDay(tx, step, a.open.mark)
	return nil
}

// enter claims a merged table at once for a step that will change it, since two appliers that have both only entered
// would then wait for each other.
func (a *Applier) enter(ctx context.Context, tx *pg.Tx, f *feed, step *change.Step) error {
	if step.Kind == change.KindDefine && f.loaded() {
		if err := f.table.refresh(ctx, tx); err != nil {
			return err
		}
		if a.shard(f).following(step.Schema, step.Period) == nil {
			return f.table.Claim(ctx, tx)
		}
	}
	return f.table.enter(ctx, tx)
}

// chooseScribe has a table's days kept under a feed that no other applier writes.
func (a *Applier) chooseScribe(t *Table) {
	if f := a.writerOf(t); f != nil && f.stored.Ref != t.scribe {
		t.scribe, t.day = f.stored.Ref, ""
	}
}

// holdBackAll is classify for an error that lies in a feed's history, and so concerns its other shards too.
func (a *Applier) holdBackAll(f *feed, err error) error {
	err = f.classify(err)
	cause, ok := errors.AsType[*change.FeedError](err)
	if !ok || !f.isShard() || cause.Feed != f.stored.Name {
		return err
	}
	for _, other := range a.tables[f.table.key] {
		if other != f && a.writes(other) {
			cause.Siblings = append(cause.Siblings, other.stored.Name)
		}
	}
	return cause
}

func (a *Applier) finishStep(ctx context.Context, tx *pg.Tx, f *feed, step *change.Step) error {
	if step.ChangesHistory() {
		f.table.writtenIn = tx
	}
	f.table.noteDay(tx, step, a.open.mark) // for a step that has just created the history
	if err := a.recordContradictions(ctx, tx, f, step); err != nil {
		return f.classify(err)
	}
	// No statement on this feed's history may be left in the queue, or its error would stop the next feed.
	return f.classify(tx.Settle(ctx))
}

func (a *Applier) dispatch(ctx context.Context, tx *pg.Tx, f *feed, step *change.Step) error {
	if step.Shard != nil {
		f.stored.ShardName, f.stored.Joins = step.Shard.Name, step.Shard.Joins
	}
	switch step.Kind {
	case change.KindDefine:
		return a.applyDefine(ctx, tx, f, step)
	case change.KindChanges, change.KindConfirm, change.KindEvents, change.KindPatch:
		d := f.delivery()
		return a.applyRows(ctx, tx, d, d.join(step))
	case change.KindTruncate:
		return f.truncate(ctx, tx, step.Period)
	case change.KindSnapshotBegin:
		return a.beginSnapshot(ctx, tx, f, step)
	case change.KindSnapshotRows, change.KindSnapshotUndo:
		return f.collectSnapshot(ctx, tx, step)
	case change.KindSnapshotEnd:
		// A snapshot would fill a truncated history again, and hide that its past is gone.
		if err := a.inspector.inspectNow(ctx, tx, f); err != nil {
			return err
		}
		return a.endSnapshot(ctx, tx, f, step)
	case change.KindRestate: // it only matters to a feed that has not come this far
		return nil
	case change.KindForget:
		if f.isShard() {
			return a.shard(f).forget(ctx, tx, step.Order)
		}
		return f.forget(ctx, tx)
	case change.KindRecordGap:
		f.stored.Ref.RecordGap(tx, *step.Gap)
		return nil
	}
	return change.Refuse("the stream has a step of the unknown kind %q; run the newer release of cdcd that wrote it",
		step.Kind)
}

func (a *Applier) shard(f *feed) shard {
	neighbours := func() (variants []int) {
		for _, other := range a.tables[f.table.key] {
			present := other.loaded() && !other.isOrphan() && other.stored.State != change.Dropped
			if other != f && present && a.writes(other) && !slices.Contains(variants, other.stored.Binding.Variant) {
				variants = append(variants, other.stored.Binding.Variant)
			}
		}
		return variants
	}
	return shard{feed: f, mark: a.open.mark, books: &a.open.books, neighbours: neighbours}
}

// applyRows takes a step that a delivery has joined.
func (a *Applier) applyRows(ctx context.Context, tx *pg.Tx, d *delivery, step *change.Step) error {
	if step.Kind == change.KindPatch {
		return a.applyPatch(ctx, tx, d, step)
	}
	return d.applyRows(ctx, tx, step)
}

// define brings a feed to a schema from a period on, and creates its history if need be.
func (a *Applier) define(ctx context.Context, tx *pg.Tx, f *feed, schema *change.Schema, period change.Period) error {
	if f.isShard() {
		return a.shard(f).define(ctx, tx, schema, period)
	}
	return f.define(ctx, tx, schema, period)
}

// applyDefine also makes the feed ready for changes, since a table that was just created needs no snapshot.
func (a *Applier) applyDefine(ctx context.Context, tx *pg.Tx, f *feed, step *change.Step) error {
	if !f.isShard() {
		return f.applyDefine(ctx, tx, step)
	}
	if err := a.shard(f).define(ctx, tx, step.Schema, step.Period); err != nil {
		return err
	}
	return a.shard(f).begin(ctx, tx, step.Period)
}

// recordContradictions records those that a step has run into. Without Kafka, capture can go back to the
// checkpoint, so DDL that it has mispredicted need not cost a gap.
func (a *Applier) recordContradictions(ctx context.Context, tx *pg.Tx, f *feed, step *change.Step) error {
	rows := f.contradictions
	if rows == 0 {
		return nil
	}
	f.contradictions = 0
	if step.Kind == change.KindConfirm && a.open.mark == nil {
		return change.Misprediction{Feed: step.Feed, At: step.At}
	}
	history := f.table.History()
	episode, err := f.stored.Ref.Contradict(ctx, tx, cmp.Or(f.stored.Began, history.LiveFrom),
		history.Date(step.Period), rows)
	a.open.contradictions = append(a.open.contradictions, catalog.Contradiction{Feed: step.Feed, Episode: episode})
	return err
}
