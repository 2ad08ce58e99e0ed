package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"cdcd/internal/change"
	"cdcd/internal/config"
)

// errAgain asks for a new attempt at once, with no complaint.
var errAgain = errors.New("again")

// oncePatience is how long a run that is meant to end keeps trying a server.
const oncePatience = 20 * time.Second

// retry repeats an attempt until it succeeds, is refused, or ctx ends. Attempts start
// from the stored checkpoint, so any other error is only a delay. An attempt calls
// working when it has made progress.
func (p *Pipeline) retry(ctx context.Context, part string, attempt func(ctx context.Context, working func()) error) error {
	pause := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, MaxInterval: 5 * time.Second, Multiplier: 2, RandomizationFactor: 0.2}
	o := outage{log: p.Log.With("part", part)}
	for {
		var mu sync.Mutex // lanes work side by side
		err := attempt(ctx, func() {
			mu.Lock()
			defer mu.Unlock()
			if o.end() {
				pause.Reset()
				p.Observer.Outage(part, nil)
			}
		})
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errAgain):
			continue
		case errors.As(err, new(change.Refusal)), errors.As(err, new(config.Error)):
			return err
		}
		p.Observer.Outage(part, err)
		if o.fail(err); p.Once && time.Since(o.began) > oncePatience {
			return err
		}
		if err := sleep(ctx, pause.NextBackOff()); err != nil {
			return err
		}
	}
}

// outage logs a run of failures as its beginning, a line a minute, and its end.
type outage struct {
	log           *slog.Logger
	began, logged time.Time
}

func (o *outage) fail(err error) {
	if o.began.IsZero() {
		o.began, o.logged = time.Now(), time.Now()
		o.log.Warn("interrupted; trying again", "error", err)
	} else if time.Since(o.logged) > time.Minute {
		o.logged = time.Now()
		o.log.Warn("still interrupted", "for", time.Since(o.began).Round(time.Second), "error", err)
	}
}

func (o *outage) end() bool {
	if o.began.IsZero() {
		return false
	}
	o.log.Info("resumed", "after", time.Since(o.began).Round(time.Millisecond))
	o.began = time.Time{}
	return true
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
