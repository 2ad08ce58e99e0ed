package capture

import (
	"context"

	"golang.org/x/sync/semaphore"

	"cdcd/internal/binlog"
)

// stream is a scan of the binlog on a goroutine of its own, bounded in bytes.
type stream struct {
	transactions chan *binlog.Transaction
	room         *semaphore.Weighted
	cancel       context.CancelFunc
	// heard is set once the server has accepted the position.
	heard bool
}

func weight(t *binlog.Transaction) int64 {
	if t.Large() {
		return queueSize
	}
	return min(int64(t.Size), queueSize)
}

func (c *Capture) restart(ctx context.Context, from *cursor) {
	if c.stream != nil {
		c.stream.cancel()
	}
	s := &stream{transactions: make(chan *binlog.Transaction, 4096), room: semaphore.NewWeighted(queueSize)}
	ctx, s.cancel = context.WithCancel(ctx)
	position := from.Position.Clone()
	c.stream = s
	c.group.Go(func() error {
		err := c.server.Scan(ctx, position, nil, func(t *binlog.Transaction) error {
			if err := s.room.Acquire(ctx, weight(t)); err != nil {
				return err
			}
			if err := send(ctx, s.transactions, t); err != nil || !t.Large() {
				return err
			}
			// It is fetched again, and reading on meanwhile could hold two huge rows at once.
			err := s.room.Acquire(ctx, 1)
			if err == nil {
				s.room.Release(1)
			}
			return err
		})
		if ctx.Err() != nil {
			return nil //nolint:nilerr // a stream that was told to stop has not failed
		}
		return err
	})
}
