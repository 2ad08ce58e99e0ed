package pipeline

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"cdcd/internal/buffer"
	"cdcd/internal/config"
)

// halves is what the two halves of one process tell each other.
type halves struct {
	// leading is set while apply holds the lease, so that no other run is capturing.
	leading atomic.Bool
	// goal is the batch with which a run that is meant to end does so, once known.
	goal atomic.Pointer[buffer.Mark]
}

// buffered runs both halves. Each outlasts the other's outages.
func (p *Pipeline) buffered(ctx context.Context, first edit) error {
	h := &halves{}
	seated := make(chan struct{})
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return p.apply(ctx, h, seated) })
	g.Go(func() error {
		// Apply may have to begin a new stream first. If it cannot say, capture goes on with the old one.
		patience := time.After(3 * time.Second)
		if p.Reseed || first != nil {
			patience = nil
		}
		select {
		case <-seated:
		case <-patience:
		case <-ctx.Done():
		}
		return p.capture(ctx, h, first)
	})
	return g.Wait()
}

// Capture writes the stream to Kafka.
func (p *Pipeline) Capture(ctx context.Context) error {
	if p.Config.Kafka == nil {
		return errNoKafka
	}
	return p.capture(ctx, &halves{}, nil)
}

// Apply reads the stream from Kafka.
func (p *Pipeline) Apply(ctx context.Context) error {
	if p.Config.Kafka == nil {
		return errNoKafka
	}
	return p.apply(ctx, nil, make(chan struct{}))
}

var errNoKafka = config.Errorf("capture and apply need a \"kafka:\" block between them; without one, use cdcd run")
