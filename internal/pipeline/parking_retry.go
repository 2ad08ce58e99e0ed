package pipeline

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"cdcd/internal/change"
	"cdcd/internal/poll"
	"cdcd/internal/sink"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// retryAttempt is one try at a group's backlog.
type retryAttempt struct {
	parking *parking
	tickets catalog.Tickets
	// cause is why the lane has just parked the group; nil in later attempts.
	cause *change.FeedError
	conn  *pg.Conn
	// applied is set if it has got past any step.
	applied bool
	// failedInLane is set if it only reports the lane's own try, which has delayed the other feeds.
	failedInLane bool
}

// trouble is what is remembered of a feed's failures, also while the lane has it back for another try.
type trouble struct {
	last change.FeedError
	// since is its first failure, until the end of its last pause, and handedBack when the lane last got it back.
	since, until, handedBack time.Time
	pauses                   *poll.Backoff
}

const (
	firstPause = 200 * time.Millisecond
	// The longest pauses: a lock may go at any moment, and a fault needs a person.
	longestWait, longestStop = 5 * time.Second, 30 * time.Second
	// pausePerAttempt keeps the tries that fail late, as in a large table, from weighing on the sink, up to slowestRetry.
	pausePerAttempt = 10
	slowestRetry    = 10 * time.Minute
	// forgetAfter is how long after a pause another failure counts as a new trouble.
	forgetAfter = 10 * time.Minute
)

func (t *trouble) stops() bool { return t != nil && t.last.Trouble.Stops() }

func (t *trouble) resetPauses() {
	if t != nil {
		t.pauses.Reset()
	}
}

// work retries a group until the lane can take it back, or it has joined another.
func (p *parking) work(ctx context.Context, g *group) {
	for {
		p.mu.Lock()
		drain(g.wake)
		attempt := &retryAttempt{parking: p, tickets: maps.Clone(g.tickets), cause: g.cause}
		g.cause = nil
		p.mu.Unlock()

		pause, ended := p.try(ctx, g, attempt)
		if ended {
			return
		}
		var timeout <-chan time.Time
		if pause >= 0 {
			timeout = time.After(pause)
		}
		select {
		case <-timeout:
		case <-g.wake:
		case <-ctx.Done():
			return
		}
	}
}

// try makes an attempt, and returns the pause before the next; a negative one lasts until the group is woken.
func (p *parking) try(ctx context.Context, g *group, attempt *retryAttempt) (pause time.Duration, ended bool) {
	if p.slots.Acquire(ctx, 1) != nil {
		return 0, true
	}
	defer p.slots.Release(1)
	began := time.Now()
	err := attempt.run(ctx)
	defer attempt.close()
	if refusal, ok := errors.AsType[change.Refusal](err); ok {
		err = &change.FeedError{Feed: slices.Min(attempt.feeds()), Reason: refusal.Error()}
	}
	failure, failed := errors.AsType[*change.FeedError](err)
	switch {
	case ctx.Err() != nil:
		return 0, true
	case err == nil:
		return 0, p.succeed(g, attempt)
	case errors.Is(err, errAgain):
		return 0, false
	case failed && failure.Trouble.Stops() && len(g.wake) > 0: // the cause may have gone during the attempt
		return 0, false
	case errors.Is(err, catalog.ErrFenced): // the lane finds the ticket void, and drops the group
		p.restartLane()
		return longestWait, false
	case !failed: // an outage, or the server has no connection to spare
		failure = &change.FeedError{Feed: slices.Min(attempt.feeds()), Trouble: change.Blocked, Reason: err.Error()}
		attempt.report(ctx, failure)
		return p.fail(g, failure, 0, false)
	}
	cost := p.costOf(attempt, failure, began)
	attempt.report(ctx, failure)
	return p.fail(g, failure, cost, true)
}

// costOf returns for how long a failed try has kept the sink or the lane busy in vain. A wait for a lock is free.
func (p *parking) costOf(attempt *retryAttempt, failure *change.FeedError, began time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch t := p.troubles[failure.Feed]; {
	case attempt.failedInLane && t != nil && !t.handedBack.IsZero():
		return time.Since(t.handedBack)
	case failure.Trouble.Stops():
		return time.Since(began)
	}
	return 0
}

// succeed hands a group to the lane, unless it has grown during the attempt.
func (p *parking) succeed(g *group, attempt *retryAttempt) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(g.tickets) > len(attempt.tickets) {
		return false
	}
	g.ready = true
	for feed := range g.tickets {
		switch t := p.troubles[feed]; {
		case t == nil:
		case attempt.applied:
			p.endTrouble(feed)
		default:
			t.handedBack = time.Now()
		}
	}
	p.backlog.ready(attempt.feeds())
	return true
}

// noteCaughtUp is for a feed that the lane has committed at its own position.
func (p *parking) noteCaughtUp(feed change.FeedID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.troubles[feed] != nil && p.groups[feed] == nil {
		p.endTrouble(feed)
	}
}

func (p *parking) endTrouble(feed change.FeedID) {
	p.branch.log.Info("table resumed", "table", feed, "after", time.Since(p.troubles[feed].since).Round(time.Second))
	delete(p.troubles, feed)
}

// fail notes a failure of one of a group's feeds. With splits, the others may go on without that one.
func (p *parking) fail(g *group, failure *change.FeedError, cost time.Duration, splits bool) (time.Duration, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	feed := failure.Feed
	if failure.Trouble == change.Tied && p.groups[failure.With] == g { // that one joined during the attempt
		return 0, false
	}
	if failure.Trouble.Stops() {
		p.backlog.stopped(feed)
	}
	own := g.tickets.Of(failure.Feeds())
	if splits && len(g.tickets) > len(own) && (failure.Trouble.Stops() || p.backlog.keepsSteps()) {
		others := g.tickets
		g.tickets = own
		maps.DeleteFunc(others, func(feed change.FeedID, _ int64) bool { return own[feed] != 0 })
		p.start(others, nil)
	}
	if failure.Trouble == change.Tied && p.join(g.tickets, failure.With) {
		return 0, true
	}

	t := p.noteTrouble(failure)
	pause := t.pauses.Next()
	if !t.stops() {
		pause = min(pause, longestWait)
	}
	pause = max(pause, min(pausePerAttempt*cost, slowestRetry))
	t.until = time.Now().Add(pause)
	if p.branch.once && (t.stops() || time.Since(t.since) > onceTimeout) {
		g.settled = true
		return -1, false
	}
	return pause, false
}

// noteTrouble logs a failure unless it is the same as the last. The caller holds the mutex.
func (p *parking) noteTrouble(failure *change.FeedError) *trouble {
	t := p.troubles[failure.Feed]
	if t == nil || time.Since(t.until) > forgetAfter {
		t = &trouble{since: time.Now(), until: time.Now(), pauses: poll.NewBackoff(firstPause, longestStop)}
		p.troubles[failure.Feed] = t
	}
	switch log := p.branch.log.With("table", failure.Feed, "cause", failure.Reason); {
	case failure.Reason == t.last.Reason:
	case failure.Trouble.Stops():
		log.Error("table stopped")
	case failure.Trouble == change.Slow:
		log.Info("table is busy")
	default:
		log.Warn("table waits")
	}
	t.last = *failure
	return t
}

func (a *retryAttempt) feeds() []change.FeedID { return slices.Sorted(maps.Keys(a.tickets)) }

func (a *retryAttempt) run(ctx context.Context) (err error) {
	if a.conn, err = a.parking.branch.connect(ctx); err != nil {
		return err
	}
	return a.parking.backlog.replay(ctx, a)
}

func (a *retryAttempt) close() {
	if a.conn != nil {
		a.conn.Close()
	}
}

// newApplier returns one for the group's feeds.
func (a *retryAttempt) newApplier(ctx context.Context) (*sink.Applier, error) {
	p, b := a.parking, a.parking.branch
	urgent, err := b.catalog.NearExpiry(ctx, a.conn.Autocommit(), a.tickets)
	if err != nil {
		return nil, err
	}
	applier, err := sink.NewAside(ctx, a.conn, b.catalog, p.lane, a.tickets)
	if err != nil {
		return nil, err
	}
	if urgent {
		applier.Pace.Queueing = 0
	}
	applier.Contradicted = b.onContradiction
	applier.Pace.Waiting = func(feed change.FeedID, kind change.Trouble, reason string) {
		cause := &change.FeedError{Feed: feed, Trouble: kind, Reason: reason}
		p.mu.Lock()
		p.noteTrouble(cause)
		p.mu.Unlock()
		if conn, err := b.connect(ctx); err == nil { // the attempt's own is in a transaction
			defer conn.Close()
			a.storeCause(ctx, conn, cause)
		}
	}
	return applier, nil
}

// report stores a failure as its feed's reason, and first adds to it who is in the way.
func (a *retryAttempt) report(ctx context.Context, failure *change.FeedError) {
	if a.conn == nil || a.conn.Autocommit().Rollback(ctx) != nil {
		return
	}
	if sink.WaitsForLock(failure) {
		if reason, err := sink.Blockers(ctx, a.conn, a.parking.branch.catalog, failure.Feed); err == nil {
			failure.Reason = reason
		}
	}
	a.storeCause(ctx, a.conn, failure)
}

// storeCause may fail unnoticed, since that only leaves an earlier reason in place.
func (a *retryAttempt) storeCause(ctx context.Context, conn *pg.Conn, cause *change.FeedError) {
	tx := conn.Begin(pg.ReadCommitted)
	tx.WaitAtMost(time.Second)
	a.parking.branch.catalog.SetCause(tx, a.tickets.Of(cause.Feeds()), cause.Trouble, cause.Reason)
	_ = tx.Commit(ctx)
}
