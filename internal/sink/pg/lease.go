package pg

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cdcd/internal/poll"
)

const leaseTimeout = 15 * time.Second

// Lease marks one process as a branch's leader. It is an advisory lock in a transaction that holds no snapshot,
// so it goes the moment its holder dies, and within leaseTimeout if the holder hangs.
type Lease struct{ tx *Tx }

// TryLease returns the lease, or nil if another process has it. With force, it takes that one's place.
// The connection can do nothing else while it holds the lease, and closing it gives the lease up.
func (c *Conn) TryLease(ctx context.Context, branch string, force bool) (*Lease, error) {
	lock := Lock{leaseClass, branchKey(branch)}
	tx := &Tx{conn: c}
	tx.Defer("BEGIN ISOLATION LEVEL READ COMMITTED",
		fmt.Sprint("SET LOCAL idle_in_transaction_session_timeout = ", leaseTimeout.Milliseconds()))
	if c.version >= 17 {
		tx.Defer("SET LOCAL transaction_timeout = 0")
	}
	if force {
		tx.Queue(lock.Evict(), lock.Take())
	}
	taken, err := lock.TryTake(ctx, tx)
	switch {
	case err != nil:
		return nil, err
	case !taken:
		return nil, tx.Rollback(ctx)
	}
	return &Lease{tx}, nil
}

// Keep renews the lease until ctx ends or it is lost.
func (l *Lease) Keep(ctx context.Context) error {
	const renewEvery = leaseTimeout / 10
	return poll.Until(ctx, renewEvery, renewEvery, func() (bool, error) {
		ping, cancel := context.WithTimeout(ctx, leaseTimeout)
		defer cancel()
		if err := l.tx.Run(ping, "SELECT"); err != nil && ctx.Err() == nil {
			// Not wrapped, so that a ping's deadline is not taken for the caller's.
			return false, errors.New("sink: the lease was lost: " + err.Error())
		}
		return false, nil
	})
}
