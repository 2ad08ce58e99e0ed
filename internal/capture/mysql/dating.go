package mysql

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"cdcd/internal/binlog"
	"cdcd/internal/binlog/schema"
	"cdcd/internal/chain"
	"cdcd/internal/config"
)

// maxLead is how far the source's clock may be ahead of cdcd's. cdcd's clock never decides a date. It only vetoes
// the source's, since a day that has completed early cannot be taken back.
const maxLead = 10 * time.Minute

// Ahead reports whether a time that the source gives is too far in the future to be believed.
func Ahead(t time.Time) bool { return t.After(time.Now().Add(maxLead)) }

// ClockAhead says what to do about such a time.
const ClockAhead = "the source's clock is over ten minutes ahead of cdcd's; correct whichever is wrong"

// ErrClockAhead is ClockAhead where nothing can begin until it is mended.
var ErrClockAhead = errors.New("source: " + ClockAhead)

// Dating says what time a transaction counts for.
type Dating struct {
	// Time is never before that of the cursor.
	Time time.Time
	// Undated is set if the transaction's own time was Ahead, so that it may belong to a later period.
	Undated bool
	// Due is its own time if it comes from another server. That may be earlier than Time.
	Due time.Time
}

// dater dates transactions. The stream and the snapshots share it.
type dater struct {
	server *binlog.Server
	config *config.Config
	// clock is the source's time when last read, in Unix microseconds.
	clock atomic.Int64
	// replica is set while the source takes commits from other servers.
	replica atomic.Bool
}

func (d *dater) observe(tick Tick) {
	d.clock.Store(tick.Clock.UnixMicro())
	d.replica.Store(tick.Replica)
}

func (d *dater) date(ctx context.Context, c *Cursor, t *Transaction, move *Move) (Dating, error) {
	if !t.Commits {
		return Dating{Time: c.Time}, nil
	}
	// A replica's own statement does not show that its source's earlier commits have arrived.
	if !t.Replicated && d.replica.Load() && !d.selectsAny(move.ChangedTables(t)) {
		return Dating{Time: c.Time}, nil
	}
	latest, err := d.latestPossible(ctx, t)
	if err != nil {
		return Dating{}, err
	}
	claimed := t.Committed
	if t.Replicated && chain.Future(claimed, latest) { // its source's clock is ahead of the replica's
		claimed = latest
	}
	dating := Dating{Time: chain.CommitTime(c.Time, claimed, latest)}
	if dating.Time.After(c.Time) && Ahead(dating.Time) {
		return Dating{Time: c.Time, Undated: true}, nil
	}
	if !t.Replicated {
		return dating, nil
	}
	dating.Due = claimed
	// Before MySQL 8 the binlog has the time at which the statement began. It committed after the one before it.
	if t.Logged.IsZero() && t.Origin == c.Origin && claimed.Before(c.OriginTime) {
		dating.Due = c.OriginTime
	}
	return dating, nil
}

// latestPossible returns a time that a transaction cannot have committed after.
func (d *dater) latestPossible(ctx context.Context, t *Transaction) (time.Time, error) {
	if !t.Logged.IsZero() {
		return t.Logged, nil
	}
	if last := time.UnixMicro(d.clock.Load()); !chain.Future(t.Committed, last) {
		return last, nil
	}
	now, err := d.server.Now(ctx)
	if err == nil {
		d.clock.Store(now.UnixMicro())
	}
	return now, err
}

func (d *dater) selectsAny(tables []schema.Name) bool {
	return slices.ContainsFunc(tables, func(name schema.Name) bool {
		return d.config.Matches(name.Database, name.Table)
	})
}
