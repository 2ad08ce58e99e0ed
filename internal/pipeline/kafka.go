package pipeline

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"cdcd/internal/buffer"
	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/sink"
	"cdcd/internal/sink/pg"
)

// halves is what the two halves of one process tell each other.
type halves struct {
	// seeded is closed, by markSeeded, once the sink is known to follow the topic.
	seeded     chan struct{}
	markSeeded func()
	// applyLeads is set while apply holds the lease, so that no other process is running both halves.
	applyLeads atomic.Bool
	// goal is the batch with which a run that is meant to end does so, once known.
	goal atomic.Pointer[buffer.Mark]
}

func newHalves() *halves {
	seeded := make(chan struct{})
	return &halves{seeded: seeded, markSeeded: sync.OnceFunc(func() { close(seeded) })}
}

// seedTimeout is how long capture waits to hear whether apply has to begin a new stream.
const seedTimeout = 3 * time.Second

// runThroughKafka runs both halves. Each outlasts the other's outages.
func (b *branch) runThroughKafka(ctx context.Context, edit Edit) error {
	h := newHalves()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return b.applyFromKafka(ctx, h) })
	group.Go(func() error {
		// If apply cannot reach the sink, capture goes on with the old stream, unless the user needs a new one.
		var timeout <-chan time.Time
		if !b.reseed && edit == nil {
			timeout = time.After(seedTimeout)
		}
		select {
		case <-h.seeded:
		case <-timeout:
		case <-ctx.Done():
		}
		return b.captureToKafka(ctx, h, edit)
	})
	return group.Wait()
}

// seedTopic begins a new stream from the sink's checkpoint, if asked to or if the pipeline last ran without Kafka.
func (b *branch) seedTopic(ctx context.Context, topic *buffer.Topic, reseed bool) error {
	conn, err := b.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := sink.Install(ctx, conn); err != nil {
		return err
	}
	if needed, err := b.needsSeed(ctx, conn, topic, reseed); !needed || err != nil {
		return err
	}
	return b.withLease(ctx, leaseBid{part: "apply", force: reseed}, func(ctx context.Context) error {
		// The last leader may have done it meanwhile.
		if needed, err := b.needsSeed(ctx, conn, topic, reseed); !needed || err != nil {
			return err
		}
		return b.beginStream(ctx, conn, topic)
	})
}

func (b *branch) needsSeed(ctx context.Context, conn *pg.Conn, topic *buffer.Topic, reseed bool) (bool, error) {
	if reseed {
		return true, nil
	}
	lanes, err := b.catalog.ConsistentLanes(ctx, conn)
	if len(lanes) > topic.Partitions {
		return false, change.Refuse("kafka: the history was applied from %d partitions, and the topic has %d; %s",
			len(lanes), topic.Partitions, buffer.ReseedAdvice)
	}
	return len(lanes) > 0 && ranDirect(lanes[0]), err
}

func (b *branch) beginStream(ctx context.Context, conn *pg.Conn, topic *buffer.Topic) error {
	b.log.Info("beginning a new stream in Kafka, from the position in PostgreSQL")
	lanes, state, err := b.joinLanes(ctx, conn)
	if err != nil {
		return err
	}
	tail, err := topic.Tail(ctx)
	if err != nil {
		return err
	}
	writer, err := tail.Claim(ctx, state)
	if err != nil {
		return err
	}
	defer writer.Close()
	var marks []json.RawMessage
	for _, mark := range writer.Marks {
		marks = append(marks, encodeMark(mark))
	}
	groups, err := capture.Groups(state)
	if err != nil {
		return err
	}
	return b.catalog.ReplaceLanes(ctx, conn, lanes, state, marks, groups)
}
