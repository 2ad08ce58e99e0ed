package pipeline

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/sink"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// parking holds the feeds that one lane has parked, and retries them.
//
// Invariant: at any moment a feed is written either by its lane or by one retry, and each of its steps is applied once.
//
// Order:
//  1. A step fails for one feed alone: it has a fault, a lock is in its way, or it has work that takes long. The lane
//     rolls back, stores the feed as parked at its own position, and goes on without its steps.
//  2. A retry applies the feed's backlog on another connection, behind the feed's ticket (sink/catalog/parked.go). It
//     is repeated with growing pauses, and each failure is stored as the feed's reason.
//  3. When that succeeds, the lane takes the feed back, and what is left of its backlog.
//
// Reason: the lane's checkpoint stands for all the other feeds, so it must neither wait nor go back. Only the backlog
// differs with the route. With Kafka it is in the topic (catchup.go), and without it in the binlog (held.go).
//
// Feeds that one step concerns, as a cascade through several tables does, are parked and retried as a group. So are all
// the shards of a history that is itself the cause.
type parking struct {
	branch  *branch
	lane    int
	backlog backlog
	// restarts asks the lane to begin again from what is stored.
	restarts chan struct{}

	// ctx lasts as long as the process has the lane, so that a long retry outlasts the lane's restarts.
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	// slots bounds the retries that run at once.
	slots *semaphore.Weighted

	mu       sync.Mutex
	groups   map[change.FeedID]*group
	troubles map[change.FeedID]*trouble
}

const maxRetries = 4

// backlog is where parked feeds get their steps from.
type backlog interface {
	// replay applies some of it, through an applier that works aside. It returns nil if the lane can do the rest.
	replay(ctx context.Context, attempt *retryAttempt) error
	// keepsSteps reports whether it has the very steps that a feed has missed. Feeds that share one can then only take
	// it together, and find each other again there. Otherwise capture makes them anew, and can do without a stopped feed.
	keepsSteps() bool
	// stopped is told of a feed with a fault, and ready of the feeds that the lane can take back.
	stopped(change.FeedID)
	ready([]change.FeedID)
}

// group is some feeds that are retried together. The parking's mutex guards it.
type group struct {
	tickets catalog.Tickets
	// cause is why it was parked, until its first retry. It is nil if its feeds were only found behind.
	cause *change.FeedError
	// ready is set once the lane can take it back, and settled once a single run has no more to wait for.
	ready, settled bool
	// wake ends its pause.
	wake   chan struct{}
	cancel context.CancelFunc
	ended  chan struct{}
}

func (b *branch) newParking(ctx context.Context, lane int) *parking {
	p := &parking{
		branch:   b,
		lane:     lane,
		restarts: make(chan struct{}, 1),
		slots:    semaphore.NewWeighted(maxRetries),
		groups:   map[change.FeedID]*group{},
		troubles: map[change.FeedID]*trouble{},
	}
	p.ctx, p.cancel = context.WithCancel(ctx)
	return p
}

// close ends the retries. Their feeds stay parked for the next process.
func (p *parking) close() {
	p.cancel()
	p.workers.Wait()
}

func (p *parking) has(feed change.FeedID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.groups[feed] != nil
}

// all returns the parked feeds, each with its last trouble.
func (p *parking) all() map[change.FeedID]change.Trouble {
	p.mu.Lock()
	defer p.mu.Unlock()
	parked := map[change.FeedID]change.Trouble{}
	for feed := range p.groups {
		parked[feed] = change.Blocked
		if p.troubles[feed].stops() {
			parked[feed] = change.Fault
		}
	}
	return parked
}

// stoppedTickets returns a feed's ticket if it has a fault, and otherwise none.
func (p *parking) stoppedTickets(feed change.FeedID) catalog.Tickets {
	p.mu.Lock()
	defer p.mu.Unlock()
	if g := p.groups[feed]; g != nil && p.troubles[feed].stops() {
		return catalog.Tickets{feed: g.tickets[feed]}
	}
	return nil
}

// unchanged returns a batch if the lane's applier is going to get all of it.
func (p *parking) unchanged(batch *change.Batch) *change.Batch {
	concernsParked := func(step change.Step) bool { return slices.ContainsFunc(step.Feeds(), p.has) }
	if batch.Resumes != nil || slices.ContainsFunc(batch.Steps, concernsParked) {
		return nil
	}
	return batch
}

// newTickets returns tickets for some feeds, which are never 0.
func newTickets(feeds ...change.FeedID) catalog.Tickets {
	tickets := catalog.Tickets{}
	for _, feed := range feeds {
		tickets[feed] = 1 + rand.Int64N(math.MaxInt64-1)
	}
	return tickets
}

// store has the lane's applier park some feeds. The cause is that of one of them and its siblings, and the others are
// tied to that. statuses holds any that the feeds have had in the batch.
func (p *parking) store(
	ctx context.Context, applier *sink.Applier, tickets catalog.Tickets, cause *change.FeedError,
	statuses map[change.FeedID]change.Status,
) error {
	if len(tickets) == 0 {
		return nil
	}
	causeOf := func(change.FeedID) *change.FeedError { return nil }
	if cause != nil {
		own, tied := setOf(cause.Feeds()), tiedTo("", cause.Feed)
		causeOf = func(feed change.FeedID) *change.FeedError {
			if own[feed] {
				return cause
			}
			return tied
		}
	}
	if err := applier.Parking.Park(ctx, tickets, causeOf); err != nil {
		return err
	}
	for feed := range tickets {
		known := statuses[feed]
		if known.Source == "" {
			known.Source = capture.TableOf(p.branch.config(), feed).String()
		}
		if err := applier.Parking.Introduce(ctx, feed, &known); err != nil {
			return err
		}
	}
	return nil
}

func setOf(feeds []change.FeedID) map[change.FeedID]bool {
	set := map[change.FeedID]bool{}
	for _, feed := range feeds {
		set[feed] = true
	}
	return set
}

func tiedTo(feed, other change.FeedID) *change.FeedError {
	reason := "it shares a cascade with " + other + ", and goes on when that does"
	return &change.FeedError{Feed: feed, Trouble: change.Tied, Reason: reason, With: other}
}

// add begins to retry some feeds that have been stored as parked.
func (p *parking) add(tickets catalog.Tickets, cause *change.FeedError) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if cause != nil && cause.Trouble.Stops() {
		p.backlog.stopped(cause.Feed)
	}
	if cause == nil || cause.Trouble != change.Tied || !p.join(tickets, cause.With) {
		p.start(tickets, cause)
	}
}

// join adds feeds to the group of another, unless that would only leave them behind again.
func (p *parking) join(tickets catalog.Tickets, other change.FeedID) bool {
	g := p.groups[other]
	if g == nil || g.ready || p.troubles[other].stops() && !p.backlog.keepsSteps() {
		return false
	}
	for feed, ticket := range tickets {
		g.tickets[feed], p.groups[feed] = ticket, g
	}
	return true
}

func (p *parking) start(tickets catalog.Tickets, cause *change.FeedError) {
	ctx, cancel := context.WithCancel(p.ctx)
	g := &group{tickets: tickets, cause: cause, wake: make(chan struct{}, 1), cancel: cancel, ended: make(chan struct{})}
	for feed := range tickets {
		p.groups[feed] = g
	}
	p.workers.Go(func() {
		defer close(g.ended)
		defer cancel()
		p.work(ctx, g)
	})
}

// release forgets feeds that the lane has taken back.
func (p *parking) release(feeds ...change.FeedID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, feed := range feeds {
		delete(p.groups, feed)
	}
}

// takeLane returns a new applier for the lane, which is one of so many. The feeds that are still being retried stay
// parked. ready lists those that were waiting to be taken back.
func (p *parking) takeLane(
	ctx context.Context, conn *pg.Conn, lanes int,
) (applier *sink.Applier, ready []change.FeedID, err error) {
	if err := p.branch.catalog.Register(ctx, conn, p.branch.config(), p.branch.name, lanes); err != nil {
		conn.Close()
		return nil, nil, fmt.Errorf("sink: %w", err)
	}
	kept := catalog.Tickets{}
	p.mu.Lock()
	for feed, g := range p.groups {
		if g.ready {
			ready = append(ready, feed)
			delete(p.groups, feed)
		} else {
			kept[feed] = g.tickets[feed]
		}
	}
	p.mu.Unlock()
	applier, err = sink.NewApplier(ctx, conn, p.branch.catalog, p.lane, kept)
	if err != nil {
		return nil, nil, err
	}
	applier.Pace.Hurried = !p.branch.once
	for feed, ticket := range kept {
		if applier.Lane().Parked[feed] != ticket { // something has taken the feed over, or its retry has just ended
			applier.Close()
			p.abandon(feed)
			return nil, nil, errAgain
		}
	}
	return applier, ready, nil
}

// abandon ends the retries of a feed's group, so that its feeds go on from what is stored.
func (p *parking) abandon(feed change.FeedID) {
	p.mu.Lock()
	g := p.groups[feed]
	maps.DeleteFunc(p.groups, func(_ change.FeedID, other *group) bool { return other == g })
	p.mu.Unlock()
	if g != nil {
		g.cancel()
		<-g.ended
	}
}

// run runs an attempt at the lane. It ends with errAgain if the parking or a reload needs another.
func (p *parking) run(ctx context.Context, attempt func(context.Context) error) error {
	before := p.branch.config()
	err := p.branch.untilReload(ctx, p.restarts, attempt)
	if p.branch.config() != before {
		p.hurry()
	}
	return err
}

func (p *parking) restartLane() { signal(p.restarts) }

// hurry ends every pause, since the causes may be gone.
func (p *parking) hurry() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for feed, g := range p.groups {
		p.troubles[feed].resetPauses()
		g.settled = false
		signal(g.wake)
	}
}

// wake ends the pause of one feed's group.
func (p *parking) wake(feed change.FeedID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if g := p.groups[feed]; g != nil {
		p.troubles[feed].resetPauses()
		g.settled = false
		signal(g.wake)
	}
}

// state reports whether every feed has come as far as a single run can take it, and whether the lane is to take
// any back.
func (p *parking) state() (settled, anyReady bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	settled = true
	for _, g := range p.groups {
		settled = settled && (g.settled || g.ready)
		anyReady = anyReady || g.ready
	}
	return settled, anyReady
}

// signal sends on a channel that has room for one, unless a signal is waiting there.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// drain takes the signal that is waiting on a channel, if one is.
func drain(c <-chan struct{}) {
	select {
	case <-c:
	default:
	}
}

// isTaken reports whether all the feeds that a step concerns take it. It is an error if only some do.
func isTaken(step *change.Step, takes func(change.FeedID) bool) (bool, error) {
	feeds := step.Feeds()
	taking := slices.IndexFunc(feeds, takes)
	passing := slices.IndexFunc(feeds, func(feed change.FeedID) bool { return !takes(feed) })
	if taking >= 0 && passing >= 0 {
		return false, tiedTo(feeds[taking], feeds[passing])
	}
	return passing < 0, nil
}
