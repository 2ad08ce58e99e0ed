package sink

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// shard is a feed of a merged history, with what is particular to such a one.
type shard struct {
	*feed
	// mark is where the open transaction began in Kafka, if it came from there.
	mark json.RawMessage
	// books takes what is stored for many shards at once.
	books *books
	// neighbours returns the variants of the other shards that this applier writes.
	neighbours func() []int
}

// isOrphan reports whether a shard's history has been forgotten at another source's word. Its steps count for nothing
// until its own source says the same.
func (f *feed) isOrphan() bool {
	binding, history := f.stored.Binding, &f.table.history
	return binding != nil && (history.Schema == nil || binding.History != history.ID)
}

// define gives the shard a schema from a period on, and the history what that needs. It creates the history if need be.
func (s shard) define(ctx context.Context, tx *pg.Tx, schema *change.Schema, period change.Period) error {
	t := s.table
	if schema.Equal(s.schema()) && s.stored.State != change.Dropped {
		return nil
	}
	if s.loaded() {
		return s.evolve(ctx, tx, schema, period)
	}
	// Most new shards are like one before them, and leave the description alone.
	fit := func() (*chain.Fitting, error) { return chain.Fit(t.history, nil, schema, t.history.Date(period), nil) }
	if t.history.Schema != nil {
		if fitting, err := fit(); err != nil || !fitting.Alters {
			s.bind(fitting)
			return err
		}
	}
	if err := t.Claim(ctx, tx); err != nil {
		return err
	}
	if t.history.Schema == nil {
		if err := (definer{t}).create(tx, s.stored.Ref, schema, period); err != nil {
			return err
		}
	}
	fitting, err := fit()
	if err != nil {
		return err
	}
	return s.carryOut(ctx, tx, fitting, schema)
}

// bind takes the binding of a fitting, which may be nil.
func (s shard) bind(fitting *chain.Fitting) {
	if fitting != nil {
		s.stored.Binding, s.shardSchema, s.withheld, s.shardUnsaved = &fitting.Binding, nil, nil, true
	}
}

// carryOut changes the history as a fitting says.
func (s shard) carryOut(ctx context.Context, tx *pg.Tx, fitting *chain.Fitting, schema *change.Schema) error {
	t := s.table
	if t.history.Loaded && len(fitting.History.Schema.References) > len(t.history.Schema.References) {
		if err := t.unlessSlow(ctx, tx, "its history is being indexed"); err != nil {
			return err
		}
	}
	if fitting.Alters {
		if err := (definer{t}).alter(ctx, tx, fitting.History, fitting.Plan); err != nil {
			return err
		}
		if t.history.Loaded {
			t.EnsureIndexes(tx)
		}
	}
	s.bind(fitting)
	err := s.probeSlice(ctx, tx, schema)
	if refusal, ok := errors.AsType[*change.FeedError](err); ok && len(t.history.Variants) > 1 {
		return chain.Misfit(refusal.Reason) // it has suited another kind of shard
	}
	return err
}

// following returns the fitting of a shard that only follows others, and so needs no claim. It is nil for any other.
// A column that it loses stays as long as a neighbour has it, whatever the shards elsewhere have.
func (s shard) following(schema *change.Schema, period change.Period) *chain.Fitting {
	if s.stored.State == change.Dropped || s.isOrphan() {
		return nil
	}
	history := s.table.history
	fitting, err := chain.Fit(history, s.stored.Binding, schema, history.Date(period), s.neighbours())
	if err != nil || fitting.Alters {
		return nil
	}
	return fitting
}

// leading claims the table, and returns the fitting that all the history's shards call for.
func (s shard) leading(
	ctx context.Context, tx *pg.Tx, schema *change.Schema, period change.Period,
) (*chain.Fitting, error) {
	t := s.table
	if err := t.Claim(ctx, tx); err != nil {
		return nil, err
	}
	if s.stored.State == change.Dropped {
		t.sharing.back = append(t.sharing.back, s.stored.Ref)
	}
	s.books.store(tx)
	others, err := t.Ref().Variants(ctx, tx, s.stored.Ref, t.sharing.back)
	if err != nil {
		return nil, err
	}
	return chain.Fit(t.history, s.stored.Binding, schema, t.history.Date(period), others)
}

// evolve is define for a shard that has content.
func (s shard) evolve(ctx context.Context, tx *pg.Tx, schema *change.Schema, period change.Period) (err error) {
	fitting := s.following(schema, period)
	if fitting == nil {
		if fitting, err = s.leading(ctx, tx, schema, period); err != nil {
			return err
		}
	}
	s.books.beginSpans(tx) // the shard's first may be among them
	was, day := s.stored.Binding, s.table.history.Date(period)
	s.stored.Ref.BeginDay(tx, day, s.mark)
	s.stored.Ref.KeepForRewind(tx, day, was)
	if err := s.carryOut(ctx, tx, fitting, schema); err != nil {
		return err
	}
	s.moveSpans(tx, day, was.Variant, fitting.Binding.Variant)
	return s.followColumns(ctx, tx, fitting, period)
}

// moveSpans follows a change from one variant to another on a day.
func (s shard) moveSpans(tx *pg.Tx, day string, from, to int) {
	before, after := s.table.history.SpanColumns(from), s.table.history.SpanColumns(to)
	var ended []int
	for _, column := range before {
		if !slices.Contains(after, column) {
			ended = append(ended, column.Number)
		}
	}
	s.stored.Ref.EndSpans(tx, day, ended)
	begun := slices.DeleteFunc(after, func(column chain.Column) bool { return slices.Contains(before, column) })
	catalog.Feeds{s.stored.Ref}.BeginSpans(tx, day, begun...)
}

// followColumns gives the shard's present rows what they show in the columns that have come and gone. Versions stay as
// they are: the queries hide a column for the periods in which the shard lacked it.
func (s shard) followColumns(ctx context.Context, tx *pg.Tx, fitting *chain.Fitting, period change.Period) error {
	t, name := s.table, s.stored.ShardName
	hasFill := func(a chain.Addition) bool { return a.Fill != nil }
	inPlace := slices.DeleteFunc(slices.Clone(fitting.Gained), func(a chain.Addition) bool { return !hasFill(a) })
	switch t.history.Mode() {
	case change.ModeAppend:
		return nil
	case change.ModeCurrent:
		inPlace = append(inPlace, fitting.Regained...)
		for _, column := range fitting.Lost {
			inPlace = append(inPlace, chain.Addition{Column: column})
		}
		return s.fill(ctx, tx, inPlace, period, false)
	}
	for _, gained := range inPlace {
		t.Ref().AddAbsence(tx, gained.Column.Number, catalog.Periods{Until: &period}, name)
	}
	for _, gained := range slices.Concat(fitting.Gained, fitting.Regained) {
		t.Ref().RemoveAbsence(tx, gained.Column.Number, catalog.Periods{From: &period}, name)
	}
	for _, lost := range fitting.Lost {
		t.Ref().AddAbsence(tx, lost.Number, catalog.Periods{From: &period}, name)
	}
	if err := s.fill(ctx, tx, inPlace, period, false); err != nil {
		return err
	}
	// The open versions hold what such a column had before it was dropped, and earlier days need that.
	return s.fill(ctx, tx, fitting.Regained, period, true)
}

// fill gives columns their fills in the shard's present rows: in place, or with versions for those that it changes.
func (s shard) fill(
	ctx context.Context, tx *pg.Tx, columns []chain.Addition, period change.Period, versions bool,
) error {
	if len(columns) == 0 {
		return nil
	}
	if err := s.unlessSlow(ctx, tx, "its columns are being changed"); err != nil {
		return err
	}
	texts, err := decodeFills(ctx, tx, columns)
	if err != nil {
		return err
	}
	var values []chain.Value
	for _, added := range columns {
		value := chain.Value{Column: added.Column}
		if text, filled := texts[added.Column.Number]; filled {
			value.Text = &text
		}
		values = append(values, value)
	}
	if err := s.ensureMonthFor(ctx, tx, period); err != nil {
		return err
	}
	sql := s.rows(period)
	if !versions {
		tx.Queue(sql.Fill(values))
		return nil
	}
	s.inlet().clearStage(tx, 0)
	staged, err := tx.Exec(ctx, sql.StageFilled(values))
	if err != nil {
		return err
	}
	tx.Scratched(sql.Stage, int(staged.Affected)*stagedRowBytes)
	return s.delivery().merge(ctx, tx, period, stagedRows{upserts: staged.Affected})
}

// rows returns the statements on a shard's rows in a period.
func (f *feed) rows(period change.Period) chain.ShardRows {
	return chain.ShardRows{Merge: f.inlet().mergeSQL(period), Shard: f.stored.ShardName}
}

// ensureMonthFor makes sure of the partition that a period writes to, if the table has any.
func (f *feed) ensureMonthFor(ctx context.Context, tx *pg.Tx, period change.Period) error {
	if f.table.history.Mode() == change.ModeCurrent {
		return nil
	}
	return f.table.EnsureMonthFor(ctx, tx, period)
}

// begin makes the shard ready for its first content, from a period on.
func (s shard) begin(ctx context.Context, tx *pg.Tx, period change.Period) error {
	if s.loaded() {
		return nil
	}
	if err := s.table.readyFor(ctx, tx, period, s.stored.Joins == ""); err != nil {
		return err
	}
	s.stored.Began, s.shardUnsaved = s.table.history.Date(period), true
	s.books.begun = append(s.books.begun, s.feed)
	return nil
}

// readyFor makes a merged table reach back to a period. founding is as in chain.History.NoteShardBegins.
func (t *Table) readyFor(ctx context.Context, tx *pg.Tx, period change.Period, founding bool) error {
	if trial := t.history; !trial.NoteShardBegins(period, founding) {
		return nil
	}
	if err := t.Claim(ctx, tx); err != nil {
		return err
	}
	t.Edit().NoteShardBegins(period, founding)
	t.ensureLoaded(tx)
	t.EnsureIndexes(tx)
	return t.ReplaceFunctions(ctx, tx)
}

// RestoreShard gives a shard the binding that it had before a day. The history keeps its columns, which the replay
// finds again. The table must have been seized.
func (t *Table) RestoreShard(
	ctx context.Context, tx *pg.Tx, stored *catalog.Feed, earlier *chain.Binding, day string,
) error {
	stored.Binding = earlier
	stored.Ref.RewindSpans(tx, day)
	if day <= stored.Began { // that has removed even the first spans
		catalog.Feeds{stored.Ref}.BeginSpans(tx, stored.Began, t.history.SpanColumns(earlier.Variant)...)
	}
	next := t.history.Clone()
	if !next.Revive(earlier.Variant) {
		return nil
	}
	return definer{t}.alter(ctx, tx, next, chain.Plan{})
}

// forget drops the history, unless a step of this order has done so already.
func (s shard) forget(ctx context.Context, tx *pg.Tx, order int64) error {
	t := s.table
	if err := t.Claim(ctx, tx); err != nil {
		return err
	}
	s.books.store(tx)
	s.dropSnapshot(tx)
	removes := false
	switch {
	case t.history.Schema != nil && order > t.sharing.forgotten:
		if err := t.dropObjects(ctx, tx); err != nil {
			return err
		}
		t.Ref().Forget(tx, order)
		t.unsaved, t.tallies, t.day, t.soundness = false, nil, "", soundness{}
		t.adopt(&catalog.History{Revision: t.sharing.revision + 1, Forgotten: order})
	case s.loaded() && !s.isOrphan():
		// In a rebuild from Kafka, a source that lags brings rows from before the forgetting into the new history.
		tx.Queue(s.rows(0).Remove())
		removes = true
	}
	t.Save(tx)
	old := s.stored.Ref
	ref, err := old.Reset(ctx, tx)
	if err != nil {
		return err
	}
	if t.scribe == old {
		t.scribe, t.day = ref, ""
	}
	*s.feed = feed{stored: s.stored.Afresh(ref), table: t}
	if removes {
		t.Recount(tx)
	}
	return nil
}

// Recount replaces all of the table's tallies with what its rows show.
func (t *Table) Recount(tx *pg.Tx) {
	counts, statement := chain.Checks{Terms: t.Terms()}.CountAll()
	tx.Queue(statement)
	t.Ref().Retally(tx, t.scribe, "-infinity", "2098-12-31", counts)
	tx.Queue("DROP TABLE " + counts)
}
