package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"cdcd/internal/poll"
	"cdcd/internal/sink/catalog"
)

// errAgain asks for a new attempt at once, with no complaint.
var errAgain = errors.New("again")

// repeat runs an attempt until it does not ask for another.
func repeat(attempt func() error) error {
	for {
		if err := attempt(); !errors.Is(err, errAgain) {
			return err
		}
	}
}

// onceTimeout is how long a run that is meant to end keeps trying a server, or a lock.
const onceTimeout = 20 * time.Second

// Attempt is work that starts from what is stored, so that it can be repeated. It calls working, from any goroutine,
// whenever it has made progress.
type Attempt func(ctx context.Context, working func()) error

// Retrier outlasts the outages of one part of a process.
type Retrier struct {
	Part     string
	Log      *slog.Logger
	Observer Observer
	// Timeout is the longest outage that it waits out; 0 for any.
	Timeout time.Duration
}

func (b *branch) retry(ctx context.Context, part string, attempt Attempt) error {
	r := Retrier{Part: part, Log: b.log, Observer: b.observer}
	if b.once {
		r.Timeout = onceTimeout
	}
	return r.Run(ctx, func(ctx context.Context, working func()) error {
		whole := b.daemon.config()
		err := attempt(ctx, working)
		isOutage := err != nil && !isRefusal(err) && !errors.Is(err, errAgain) && !errors.Is(err, catalog.ErrFenced)
		if isOutage && ctx.Err() == nil {
			b.daemon.noteTried(whole, b.name, false)
		}
		return err
	})
}

// Run repeats an attempt until it succeeds, is refused, or ctx ends. Any other error is only a delay.
func (r Retrier) Run(ctx context.Context, attempt Attempt) error {
	pauses := poll.NewBackoff(100*time.Millisecond, 5*time.Second)
	current := outage{log: r.Log.With("part", r.Part)}
	var mu sync.Mutex
	working := func() {
		mu.Lock()
		defer mu.Unlock()
		if current.end() {
			pauses.Reset()
			r.Observer.Outage(r.Part, nil)
		}
	}
	for {
		err := attempt(ctx, working)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errAgain):
			continue
		case isRefusal(err), errors.Is(err, errUnplaced):
			return err
		}
		if errors.Is(err, catalog.ErrFenced) { // an import or a rewind does this on purpose, and no server is down
			current.log.Info("going on from the stored checkpoint", "cause", err)
		} else {
			r.Observer.Outage(r.Part, err)
			current.fail(err)
			if r.Timeout > 0 && time.Since(current.began) > r.Timeout {
				return err
			}
		}
		if err := pauses.Wait(ctx); err != nil {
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
	switch {
	case o.began.IsZero():
		o.began, o.logged = time.Now(), time.Now()
		o.log.Warn("interrupted; trying again", "error", err)
	case time.Since(o.logged) > time.Minute:
		o.logged = time.Now()
		o.log.Warn("still interrupted", "for", time.Since(o.began).Round(time.Second), "error", err)
	}
}

// end reports whether there was an outage.
func (o *outage) end() bool {
	if o.began.IsZero() {
		return false
	}
	o.log.Info("resumed", "after", time.Since(o.began).Round(time.Millisecond))
	o.began = time.Time{}
	return true
}
