package sink

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"cdcd/internal/chain"
	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
	"cdcd/internal/poll"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// Pace says how much time the work on a history may take.
type Pace struct {
	// Hurried leaves work that goes with the size of a table undone, and fails with change.Slow instead.
	Hurried bool
	// Queueing is how long new readers may be kept waiting by one try for a table's exclusive lock; 0 is for ever.
	Queueing time.Duration
	// Waiting, if set, allows more tries where giving up would waste much. It is told what is being waited for.
	Waiting func(feed change.FeedID, trouble change.Trouble, reason string)
}

const (
	// laneLockWait is how long a lane's applier waits for a lock on one history, with all the others behind it.
	laneLockWait = 100 * time.Millisecond
	// maxQueueing leaves time, within half a second, for the change itself.
	maxQueueing = 350 * time.Millisecond
	// A table of this size takes a few tenths of a second to read or rewrite.
	slowBytes = 8 << 20
	slowRows  = 50_000
)

var errBlocked = errors.New("waits for a lock on its history")

// slowWork describes work that a hurried applier leaves undone.
type slowWork string

func (w slowWork) Error() string { return string(w) }

// unlessSlow refuses some work on the whole table if it is large, and the pace hurried.
func (t *Table) unlessSlow(ctx context.Context, tx *pg.Tx, work slowWork) error {
	if !t.pace.Hurried {
		return nil
	}
	var names []string
	for _, s := range storesOf(&t.history) {
		names = append(names, s.name)
	}
	size, err := tx.Exec(ctx, fmt.Sprintf(
		"SELECT sum(pg_table_size(to_regclass(name))) FROM unnest(ARRAY[%s]::text[]) name", quote.Texts(names)))
	if err == nil && size.Int(0) > slowBytes {
		return work
	}
	return err
}

// unlessSlow is the table's, for work on the feed's rows alone.
func (f *feed) unlessSlow(ctx context.Context, tx *pg.Tx, work slowWork) error {
	if !f.isShard() {
		return f.table.unlessSlow(ctx, tx, work)
	}
	if !f.table.pace.Hurried || !f.loaded() || f.table.history.Appends() {
		return nil
	}
	rows, err := tx.Exec(ctx, f.rows(0).Count(slowRows))
	if err == nil && rows.Int(0) == slowRows {
		return work
	}
	return err
}

// tableLock takes the locks on a table, at its pace.
type tableLock struct{ table *Table }

func lockOf(table *Table) tableLock { return tableLock{table} }

// lockOutWriters keeps everyone but readers away from the table. Waiting for that holds up no reader, and makes an
// autovacuum give way.
func (l tableLock) lockOutWriters(tx *pg.Tx) {
	tx.Queue("LOCK " + l.table.Terms().Table + " IN SHARE ROW EXCLUSIVE MODE")
}

// lockOutReaders takes the exclusive lock on the table and its views, in the order in which readers take theirs.
// If the pace allows, it keeps trying for some time.
func (l tableLock) lockOutReaders(ctx context.Context, tx *pg.Tx, patience time.Duration) error {
	t := l.table
	l.lockOutWriters(tx)
	if t.pace.Queueing == 0 {
		const warning = "; its position would soon be lost, so it now waits in the queue, with new readers behind it"
		if err := l.reportBlockers(ctx, tx, warning); err != nil {
			return err
		}
	}
	deadline := time.Now().Add(patience)
	return poll.Until(ctx, time.Second, 5*time.Second, func() (bool, error) {
		locked, err := tx.TryLock(ctx, t.pace.Queueing, t.Terms().Views(), t.Terms().Table)
		switch {
		case locked || err != nil:
			return true, err
		case t.pace.Waiting == nil || time.Now().After(deadline):
			return false, errBlocked
		}
		return false, l.reportBlockers(ctx, tx, "")
	})
}

// reportBlockers tells the pace who is in a transaction's way.
func (l tableLock) reportBlockers(ctx context.Context, tx *pg.Tx, remark string) error {
	t := l.table
	own, err := tx.ProcessID(ctx)
	if err != nil {
		return err
	}
	conn, err := tx.ConnectAgain(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	reason, err := describeBlockers(ctx, conn, &t.history, own)
	t.pace.Waiting(t.name, change.Blocked, reason+remark)
	return err
}

// WaitsForLock reports whether Blockers can add to a feed's trouble.
func WaitsForLock(cause *change.FeedError) bool { return cause.Reason == errBlocked.Error() }

// Blockers says which sessions a feed is likely to be waiting for.
func Blockers(ctx context.Context, conn *pg.Conn, branch catalog.Branch, name change.FeedID) (string, error) {
	entries, err := branch.Entries(ctx, conn.Autocommit(), name)
	if entry := entries[name]; entry != nil && entry.Layout.Schema != nil {
		return describeBlockers(ctx, conn, &entry.Layout, 0)
	}
	return errBlocked.Error(), err
}

func describeBlockers(ctx context.Context, conn *pg.Conn, history *chain.History, except int) (string, error) {
	const most = 3
	relations := []string{chain.TableName(history.Schema.Options), history.Internal("read")}
	for _, s := range storesOf(history) {
		relations = append(relations, s.name)
	}
	sessions, err := pg.LastingHolders(ctx, conn.Autocommit(), relations, except)
	if len(sessions) == 0 {
		return errBlocked.Error(), err
	}
	var names []string
	for _, session := range sessions[:min(len(sessions), most)] {
		names = append(names, session.String())
	}
	return fmt.Sprintf("%v, held by %s", errBlocked, strings.Join(names, " and ")), nil
}
