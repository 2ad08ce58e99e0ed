package admin

import (
	"cmp"
	"context"
	"slices"
	"time"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// rangeMerge replaces what a history says about the periods [from, until) with the versions of an input.
type rangeMerge struct {
	sql         chain.RangeMerge
	from, until change.Period
}

// mergeRange does that from the beginning of a run of days, and commits. Uniform is set if every version spans all
// those periods. It returns the number of versions added.
func (m *Import) mergeRange(
	ctx context.Context, in *Input, run chain.ImportedDays, until change.Period, uniform bool,
) (int64, error) {
	tx, history := in.tx, m.table.History()
	from := history.Calendar().First(chain.ParseDay(run.First))
	if history.Schema.Options.Where != "" {
		outside, err := tx.Exec(ctx, in.sql.CutToSlice())
		if err != nil {
			return 0, err
		}
		in.Rows -= outside.Affected
	}
	if err := cmp.Or(m.table.EnsureMonthFor(ctx, tx, from), m.table.EnsureMonthFor(ctx, tx, until)); err != nil {
		return 0, err
	}
	r := rangeMerge{chain.NewRangeMerge(in.sql, from, until, uniform), from, until}
	tx.Queue(r.sql.Analyze())

	inFront, err := m.goesInFront(ctx, tx, r)
	if err != nil {
		return 0, err
	}
	merge := m.replace
	if inFront {
		merge = m.prepend
	}
	added, err := merge(ctx, in, r)
	if err != nil {
		return 0, err
	}

	m.recordGaps(tx)
	feeds := catalog.Feeds{m.feed.Ref}
	if history.Merged() {
		if feeds, err = m.recordShards(ctx, in, run, r); err != nil {
			return 0, err
		}
	}
	var given []chain.Column
	for _, j := range in.sql.Given {
		given = append(given, history.Columns[j])
	}
	feeds.ImportSpans(tx, history.Date(from), history.Date(until), given)
	m.table.Save(tx)
	if err := m.table.ReplaceFunctions(ctx, tx); err != nil {
		return 0, err
	}
	return added, tx.Commit(ctx)
}

// goesInFront reports whether the input is a snapshot before which nothing is known, and may take the fast way.
func (m *Import) goesInFront(ctx context.Context, tx *pg.Tx, r rangeMerge) (bool, error) {
	if !r.sql.Uniform || r.sql.Input.Alone {
		return false, nil
	}
	// Logical replication would not follow a new partition.
	published, err := pg.HasPublications(ctx, tx)
	if err != nil || published {
		return false, err
	}
	before, err := m.table.Ref().SumTallies(ctx, tx, "", m.table.History().Date(r.until))
	return before.Opened == 0, err
}

// selectNewVersions narrows the input down to the keys that a statement finds changed.
func (r rangeMerge) selectNewVersions(tx *pg.Tx, findChangedKeys string) {
	tx.SetPlan(pg.InKeyOrder)
	tx.Queue(findChangedKeys)
	tx.SetPlan(pg.Freely)
	tx.Queue(r.sql.SelectNew())
}

// replace is the general way.
func (m *Import) replace(ctx context.Context, in *Input, r rangeMerge) (int64, error) {
	r.selectNewVersions(in.tx, r.sql.FindChangedKeys())
	added, err := in.tx.Exec(ctx, r.sql.Replace())
	if err != nil {
		return 0, err
	}
	counts, statement := r.sql.CountVersions()
	in.tx.Queue(statement)
	if err := m.fence(ctx, in.tx); err != nil {
		return 0, err
	}
	history := m.table.History()
	m.table.Ref().Retally(in.tx, m.feed.Ref, history.Date(r.from), history.Date(r.until), counts)
	return added.Affected, nil
}

// prepend is the fast way. Importing an earlier day changes the beginning of almost every open version, so rebuilding
// the open partition is faster than updating it. A second connection writes the new one as if the snapshot repeated
// every row, while the first finds the rows that it does not repeat.
func (m *Import) prepend(ctx context.Context, in *Input, r rangeMerge) (int64, error) {
	built, err := m.buildNextOpen(ctx, in.tx, r)
	if err != nil {
		return 0, err
	}
	r.selectNewVersions(in.tx, r.sql.FindKeysChangedSince())
	added, err := in.tx.Exec(ctx, r.sql.AddInFront())
	if err := cmp.Or(err, <-built); err != nil {
		return 0, err
	}
	in.tx.Queue(r.sql.CorrectNextOpen())
	*m.table.Tally(r.from) = catalog.Tally{Opened: in.Rows}
	*m.table.Tally(r.until) = catalog.Tally{Opened: added.Affected - in.Rows, Closed: added.Affected}
	if err := m.swapOpen(ctx, in.tx, r); err != nil {
		return 0, err
	}
	return added.Affected, m.fence(ctx, in.tx)
}

// buildNextOpen begins the new partition in the background. The channel delivers the outcome of its commit.
func (m *Import) buildNextOpen(ctx context.Context, tx *pg.Tx, r rangeMerge) (<-chan error, error) {
	order, err := pg.ColumnNames(ctx, tx, r.sql.Table)
	if err != nil {
		return nil, err
	}
	second, err := m.conn.ConnectAgain(ctx)
	if err != nil {
		return nil, err
	}
	build := second.Begin(pg.ReadCommitted)
	build.Queue(r.sql.BuildNextOpen(order))
	built := make(chan error, 1)
	go func() {
		defer second.Close()
		built <- build.Commit(ctx)
	}()
	return built, nil
}

const (
	// swapTimeout is how long older snapshots may keep the new partition from taking the old one's place.
	swapTimeout = 2 * time.Second
	// swapLockWait is how long readers may. New ones queue meanwhile.
	swapLockWait = 200 * time.Millisecond
)

// swapOpen puts the new partition in the old one's place or, if readers are in the way, updates the old one after all.
func (m *Import) swapOpen(ctx context.Context, tx *pg.Tx, r rangeMerge) error {
	delete(m.table.Edit().Files, r.sql.Open)
	// A snapshot from before the new partition would find it empty.
	ended, err := pg.AwaitSnapshots(ctx, tx, swapTimeout)
	if err != nil {
		return err
	}
	if ended {
		refusal, err := tx.TryWithin(ctx, swapLockWait, r.sql.SwapOpen())
		if refusal == nil || err != nil {
			return err
		}
	}
	tx.Queue(r.sql.UpdateOpen())
	return nil
}

// recordGaps lists the days between imports, which are unknown.
func (m *Import) recordGaps(tx *pg.Tx) {
	const reason = "no snapshot was imported; the day before stands in"
	history := m.table.History()
	var gaps []change.Gap
	for _, run := range history.Imported {
		if next := knownAfter(history, run.First); run.Next < next {
			gaps = append(gaps, change.Gap{First: run.Next, Last: addDays(next, -1), Reason: reason})
		}
	}
	m.table.Ref().ReplaceImportGaps(tx, m.feed.Ref, gaps)
}

// recordShards notes which shards of a merged history a run of days has been stated for, and in which columns. It
// returns the feeds among them.
func (m *Import) recordShards(
	ctx context.Context, in *Input, run chain.ImportedDays, r rangeMerge,
) (catalog.Feeds, error) {
	ref, covered := m.table.Ref(), ""
	if m.isLive {
		covered = m.shards.Name
	}
	ref.NoteImport(in.tx, covered, run.First, run.Next)
	listed, err := in.tx.Exec(ctx, in.sql.ListShards())
	if err != nil {
		return nil, err
	}
	shards, periods := listed.Texts(), catalog.Periods{From: &r.from, Until: &r.until}
	history := m.table.Edit()
	for j, column := range history.Columns {
		switch {
		case j == history.Live[history.ShardIndex()]:
		case slices.Contains(in.sql.Given, j):
			ref.RemoveAbsence(in.tx, column.Number, periods, shards...)
		default: // a later version may now reach back over these days
			history.Columns[j].Uneven = true
			ref.AddAbsence(in.tx, column.Number, periods, shards...)
		}
	}
	return ref.FindShards(ctx, in.tx, shards)
}
