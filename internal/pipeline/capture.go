package pipeline

import (
	"context"
	"errors"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"cdcd/internal/buffer"
	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/poll"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/status"
)

// captureHalf writes the stream to Kafka whenever no other process does.
type captureHalf struct {
	branch   *branch
	halves   *halves
	capturer *capturer
	goal     *capture.Goal
	// epoch is that of this process's last turn at the topic; 0 before its first.
	epoch uint64
}

func (b *branch) captureToKafka(ctx context.Context, h *halves, edit Edit) error {
	c := &captureHalf{branch: b, halves: h, capturer: b.newCapturer(edit), goal: &capture.Goal{Config: b.config()}}
	return b.retry(ctx, "capture", func(ctx context.Context, working func()) error {
		err := b.untilReload(ctx, nil, func(ctx context.Context) error { return c.takeTurn(ctx, working) })
		if errors.Is(err, buffer.ErrFenced) {
			b.log.Info("another process has taken over capture")
			return errAgain
		}
		return err
	})
}

// takeTurn waits for the lead, claims the topic, and writes to it.
func (c *captureHalf) takeTurn(ctx context.Context, working func()) error {
	b := c.branch
	cfg := b.config()
	// A capture that cannot reach the source must not take the place of one that can.
	if err := capture.Ping(ctx, cfg); err != nil {
		return err
	}
	topic, err := buffer.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer topic.Close()
	tail, err := topic.Tail(ctx)
	if err != nil {
		return err
	}
	if leads, err := b.awaitLead(ctx, c.election(ctx, tail)); !leads {
		return err
	}
	writer, err := tail.Claim(ctx, nil)
	if err != nil {
		return err
	}
	c.epoch = writer.Epoch()
	c.capturer.options.Lanes = topic.Partitions
	if err := c.write(ctx, cfg, writer, working); err != nil {
		return err
	}
	c.halves.goal.Store(&buffer.Mark{Stream: writer.Marks[0].Stream, Batch: writer.Batch})
	left, err := capture.LeftBehind(writer.State)
	b.daemon.noteLeftBehind(b.name, left)
	return err
}

// election is won when the topic shows no other writer.
func (c *captureHalf) election(ctx context.Context, tail *buffer.Tail) election {
	return election{
		part:         "capture",
		announce:     func() { c.branch.log.Info("another process captures this pipeline; waiting as a standby") },
		graceRounds:  1,
		longestPause: time.Millisecond, // each round reads the topic for a moment
		won: func() (bool, error) {
			// An edit takes the lead. So does a process that has just started, and whose other half holds the lease.
			if c.capturer.edit != nil || c.epoch == 0 && c.halves.applyLeads.Load() {
				return true, nil
			}
			return tail.Vacant(ctx, c.epoch)
		},
		finished: func() (bool, error) {
			if tail.State == nil {
				return false, nil
			}
			reached, err := c.goal.Reached(ctx, tail.State)
			if reached {
				c.halves.goal.Store(&buffer.Mark{Stream: tail.Stream(), Batch: tail.Batch})
			}
			return reached, err
		},
	}
}

// write captures into the topic, and closes the writer.
func (c *captureHalf) write(ctx context.Context, cfg *config.Config, writer *buffer.Writer, working func()) error {
	defer writer.Close()
	store := func(batch *change.Batch) error { return writer.Write(ctx, batch) }
	if err := c.capturer.storeEdit(writer.State, store); err != nil {
		return err
	}
	consume := func(ctx context.Context, batches <-chan *change.Batch) error {
		for batch := range batches {
			if err := writer.Write(ctx, batch); err != nil {
				return err
			}
			if !batch.More {
				c.capturer.accepted(cfg)
			}
			working()
			var written status.Traffic
			written.Add(batch)
			c.branch.observer.Captured(written)
		}
		return nil
	}
	group, groupCtx := errgroup.WithContext(ctx)
	capturing, done := context.WithCancel(groupCtx)
	group.Go(func() error { return writer.KeepAlive(capturing) })
	group.Go(func() error {
		defer done()
		return c.capturer.pump(groupCtx, cfg, maps.Clone(writer.State), consume)
	})
	return group.Wait()
}

// Submit writes one batch to a branch's topic that an edit makes of capture's state. A running capture goes on after
// it.
func Submit(
	ctx context.Context, cfg *config.Config, to catalog.Branch, edit func(change.State) (*change.Batch, error),
) error {
	topic, err := buffer.Open(ctx, buffer.InSlot(cfg, to.Slot()))
	if err != nil {
		return err
	}
	defer topic.Close()
	// A capture that is just starting may claim the topic at the same moment, which makes the batch void.
	return poll.Until(ctx, 50*time.Millisecond, time.Second, func() (bool, error) {
		if err := submitOnce(ctx, topic, edit); !errors.Is(err, buffer.ErrFenced) {
			return true, err
		}
		return false, nil
	})
}

func submitOnce(ctx context.Context, topic *buffer.Topic, edit func(change.State) (*change.Batch, error)) error {
	tail, err := topic.Tail(ctx)
	if err != nil {
		return err
	}
	writer, err := tail.Claim(ctx, nil)
	if err != nil {
		return err
	}
	defer writer.Close()
	batch, err := edit(writer.State)
	if err != nil {
		return err
	}
	return writer.Write(ctx, batch)
}
