package sink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"cdcd/internal/change"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// Applier writes one lane's batches. Rows and checkpoint commit together, behind the fence that
// catalog.Branch.RaiseFence describes. After a failed step, Rollback is enough. After a failed commit or
// catalog.ErrFenced, the only way on is a new Applier.
//
// One that works aside writes some parked feeds instead, behind their tickets (aside.go).
type Applier struct {
	conn   *pg.Conn
	branch catalog.Branch
	// lane is the checkpoint as last committed, but with the state that the applier began with.
	lane  catalog.Lane
	feeds map[change.FeedID]*feed
	// tables holds those of the feeds, each with all the feeds that write it.
	tables map[catalog.HistoryKey][]*feed
	// aside holds the tickets of the feeds, if it works aside.
	aside catalog.Tickets
	// open is nil between transactions.
	open *transaction
	// committed is set once any transaction has ended well, and rollbacks counts those that have not.
	committed bool
	rollbacks int
	// minPipelined is the least bytes of rows that are worth a pipelined transaction.
	minPipelined int
	inspector    inspector

	Parking Parking
	// Pace may change between transactions.
	Pace Pace
	// MustApply lifts its hurry for the work that steps bring.
	MustApply bool
	// Contradicted, if set, is told of each feed that a committed transaction has contradicted.
	Contradicted func(catalog.Contradiction)
	// Withheld is set if the steps come from Kafka.
	Withheld Withholder
}

// transaction is what an applier knows of the one that it has open.
type transaction struct {
	tx *pg.Tx
	// fenced is set once it has raised the fence, which a pipelined one does late. inspected is set once it has seen to
	// any inspection that is due, and tidiesAll if there was one.
	fenced, inspected, tidiesAll bool
	// advanced is set once it has applied a step, and last if it uses up the tickets of an applier that works aside.
	advanced, last bool
	// mark is where it began in Kafka; nil without Kafka.
	mark    json.RawMessage
	books   books
	waiting waitingRows
	// begun holds the steps of which it applied a part before its turn.
	begun          map[*change.Step]*splitStep
	contradictions []catalog.Contradiction
}

// NewApplier takes over a lane: it ends any writer that is left, and reads the checkpoint. The parked feeds with some
// tickets stay with whoever is retrying them. The connection becomes the applier's, which closes it even on an error.
func NewApplier(
	ctx context.Context, conn *pg.Conn, branch catalog.Branch, lane int, kept catalog.Tickets,
) (*Applier, error) {
	a := newApplier(conn, branch, laneLockWait)
	a.minPipelined = minPipelined
	if err := a.takeLane(ctx, conn.Begin(pg.ReadCommitted), lane, kept); err != nil {
		conn.Close()
		return nil, fmt.Errorf("sink: %w", err)
	}
	return a, nil
}

func newApplier(conn *pg.Conn, branch catalog.Branch, queueing time.Duration) *Applier {
	a := &Applier{conn: conn, branch: branch, Pace: Pace{Queueing: queueing}}
	a.inspector, a.Parking = inspector{applier: a}, Parking{applier: a}
	return a
}

func (a *Applier) takeLane(ctx context.Context, tx *pg.Tx, number int, kept catalog.Tickets) (err error) {
	a.lane, err = a.branch.TakeLane(ctx, tx, number, kept)
	if err != nil {
		return err
	}
	if err := a.readFeeds(ctx, tx); err != nil {
		return err
	}
	copies, err := a.branch.Copies(ctx, tx, number)
	if err != nil {
		return err
	}
	for _, c := range copies {
		_, err := tx.TryWithin(ctx, time.Millisecond, "LOCK "+c.History+" IN ROW EXCLUSIVE MODE", "DROP TABLE "+c.Table)
		if err != nil {
			return err
		}
	}
	return tx.Commit(ctx)
}

func (a *Applier) readFeeds(ctx context.Context, tx *pg.Tx) error {
	entries, err := a.branch.Entries(ctx, tx, slices.Collect(maps.Keys(a.aside))...)
	before := a.feeds
	a.feeds, a.tables = map[change.FeedID]*feed{}, map[catalog.HistoryKey][]*feed{}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		a.enlist(entries[name], tx.Version()).table.probed = before[name] != nil && before[name].table.probed
	}
	return err
}

// enlist gives the applier the feed of an entry, in place of any that it has under that name.
func (a *Applier) enlist(entry *catalog.Entry, version int) *feed {
	key, f := entry.Feed.HistoryKey, a.feeds[entry.Feed.Name]
	if f == nil {
		f = &feed{}
		a.feeds[entry.Feed.Name], a.tables[key] = f, append(a.tables[key], f)
	}
	if shared := a.tables[key][0].table; shared != nil && shared.sharing != nil {
		*f = feed{stored: entry.Feed, table: shared}
	} else {
		*f = *newFeed(entry, version, &a.Pace)
	}
	return f
}

// writes reports whether a feed is this applier's to write.
func (a *Applier) writes(f *feed) bool {
	return a.aside != nil || f.stored.Lane == a.lane.Number && !f.stored.Parked
}

// writerOf returns the first of a table's feeds that is this applier's to write, or nil.
func (a *Applier) writerOf(t *Table) *feed {
	if i := slices.IndexFunc(a.tables[t.key], a.writes); i >= 0 {
		return a.tables[t.key][i]
	}
	return nil
}

// writers returns one such feed for each table that has any.
func (a *Applier) writers() (writers []*feed) {
	for _, feeds := range a.tables {
		if f := a.writerOf(feeds[0].table); f != nil {
			writers = append(writers, f)
		}
	}
	return writers
}

// Close disconnects, which rolls back anything unfinished.
func (a *Applier) Close() { a.conn.Close() }

// Lane returns the checkpoint as last committed. Its State is the one that the applier began with.
func (a *Applier) Lane() catalog.Lane { return a.lane }

// Schema returns that of a feed's changes, or nil if it cannot take any yet.
func (a *Applier) Schema(name change.FeedID) *change.Schema {
	if f := a.feeds[name]; f != nil && f.loaded() {
		return f.schema()
	}
	return nil
}

// Day returns the day of one of a feed's periods.
func (a *Applier) Day(name change.FeedID, period change.Period) change.Period {
	if f := a.feeds[name]; f != nil && f.table.history.Schema != nil {
		return f.table.history.Calendar().Day(period)
	}
	return period
}

// Contradictions lists the lane's feeds that have been contradicted, and not checked since.
func (a *Applier) Contradictions(ctx context.Context) ([]catalog.Contradiction, error) {
	return a.branch.Contradictions(ctx, a.conn.Autocommit(), a.lane.Number)
}

// prepareWrite gives a new transaction the settings and the lock of those that write the lane.
func prepareWrite(tx *pg.Tx, branch catalog.Branch, lane int) *pg.Tx {
	tx.SetPlan(pg.ByIndex)
	tx.WaitAtMost(laneLockWait)
	tx.Defer(pg.WriteLock(string(branch), lane).Share())
	return tx
}

func newTransaction(tx *pg.Tx) *transaction {
	return &transaction{tx: tx, books: books{touched: map[*feed]bool{}}}
}

// fence returns the open transaction, or a new one. Either has raised the fence.
func (a *Applier) fence(ctx context.Context) (*pg.Tx, error) {
	if a.aside != nil {
		return a.fenceAside(ctx)
	}
	if a.open == nil {
		a.open = newTransaction(prepareWrite(a.conn.Begin(pg.ReadCommitted), a.branch, a.lane.Number))
	}
	tx := a.open.tx
	if a.open.fenced {
		return tx, nil
	}
	tx.WaitAtMost(catalogLockWait)
	if err := a.branch.RaiseFence(ctx, tx, &a.lane); err != nil {
		return nil, fmt.Errorf("sink: %w", err)
	}
	tx.WaitAtMost(laneLockWait)
	a.open.fenced = true
	return tx, nil
}

// catalogLockWait is how long the checkpoint, which all feeds need, is waited for.
const catalogLockWait = 5 * time.Second

// begin is fence for a transaction that is about to write histories.
func (a *Applier) begin(ctx context.Context) (*pg.Tx, error) {
	tx, err := a.fence(ctx)
	if err != nil || a.open.inspected {
		return tx, err
	}
	a.open.inspected = true
	return tx, a.inspector.inspectIfDue(ctx, tx)
}

// Commit ends the transaction with the checkpoint that a batch brings. Mark is nil without Kafka. A batch without a
// time only moves the checkpoint, as to park a feed. An applier that works aside takes only the batch's state and time.
func (a *Applier) Commit(ctx context.Context, batch *change.Batch, mark json.RawMessage) error {
	tx, err := a.fence(ctx)
	if err != nil {
		return err
	}
	if len(a.open.begun) > 0 {
		return errors.New("sink: a step was begun and then left out")
	}
	a.open.books.store(tx)
	for f := range a.open.books.touched {
		if err := (upkeep{f.table}).dropDiscarded(ctx, tx); err != nil {
			return f.classify(err)
		}
		f.save(tx)
	}
	if !batch.Time.IsZero() {
		if err := a.finishHistories(ctx); err != nil {
			return err
		}
	}
	tx.WaitAtMost(catalogLockWait)
	a.branch.StoreState(tx, a.lane.Number, batch.State)
	if a.aside != nil {
		if err := a.finishAside(ctx, tx, batch); err != nil {
			return err
		}
	} else {
		if !batch.Time.IsZero() {
			a.branch.StoreProgress(tx, a.lane.Number, batch)
		}
		if string(mark) != string(a.lane.Mark) {
			a.branch.StoreMark(tx, a.lane.Number, mark)
		}
	}
	if err := tx.Commit(ctx); err != nil {
		return fmt.Errorf("sink: %w", err)
	}
	if a.Contradicted != nil {
		for _, contradiction := range a.open.contradictions {
			a.Contradicted(contradiction)
		}
	}
	a.lane.Fence++
	a.lane.Mark = mark
	a.open, a.committed = nil, true
	return nil
}

// tidyingTime is how long a hurried applier may tidy before one commit.
const tidyingTime = 200 * time.Millisecond

// finishHistories does what must wait until all of a transaction's steps have been applied.
func (a *Applier) finishHistories(ctx context.Context) error {
	tx, err := a.begin(ctx)
	if err != nil {
		return err
	}
	if err := a.inspector.refuseDamage(ctx, tx); err != nil {
		return err
	}
	feeds := a.touchedWriters()
	if a.open.tidiesAll {
		feeds = a.writers()
	}
	began := time.Now()
	for _, f := range feeds {
		if a.Pace.Hurried && time.Since(began) > tidyingTime {
			break
		}
		upkeep := upkeep{f.table}
		// Finding a merged history's last complete day takes a look at every shard.
		isTime := !f.isShard() || f.table.untidy || a.open.tidiesAll
		f.table.untidy = false
		if !isTime || f.table.damage != "" || !upkeep.isDue(f.stored.Complete) {
			continue
		}
		f.table.name = f.stored.Name
		if err := cmp.Or(upkeep.tidy(ctx, tx, f.stored.Complete), tx.Settle(ctx)); err != nil {
			return f.classify(err)
		}
		f.save(tx)
	}
	return nil
}

// touchedWriters is writers for the tables that the open transaction has served.
func (a *Applier) touchedWriters() (writers []*feed) {
	seen := map[*Table]bool{}
	for f := range a.open.books.touched {
		if !seen[f.table] && a.writes(f) {
			seen[f.table], writers = true, append(writers, f)
		}
	}
	return writers
}

// Rollback undoes the open transaction, and what it has done to the applier.
func (a *Applier) Rollback(ctx context.Context) error {
	a.open, a.inspector.next = nil, time.Time{}
	a.rollbacks++
	tx := a.conn.Autocommit()
	if err := tx.Rollback(ctx); err != nil {
		return err
	}
	return a.readFeeds(ctx, tx)
}
