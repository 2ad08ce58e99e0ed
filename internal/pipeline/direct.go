package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/poll"
	"cdcd/internal/sink"
	"cdcd/internal/sink/pg"
	"cdcd/internal/status"
)

// runDirect runs without Kafka.
func (b *branch) runDirect(ctx context.Context, edit Edit) error {
	c := b.newCapturer(edit)
	goal := &capture.Goal{Config: b.config()}
	parking, held := b.newParking(ctx, 0), newHeldSteps(b)
	parking.backlog = held
	defer parking.close()
	return b.retry(ctx, "run", func(ctx context.Context, working func()) error {
		claim := leaseBid{
			part:     "run",
			force:    c.edit != nil,
			finished: func(conn *pg.Conn) (bool, error) { return Reached(ctx, conn, b.catalog, goal) },
		}
		return b.withLease(ctx, claim, func(ctx context.Context) error {
			return repeat(func() error {
				lane := &directLane{branch: b, capturer: c, parking: parking, held: held, working: working}
				lane.resuming = map[change.FeedID]bool{}
				return parking.run(ctx, lane.run)
			})
		})
	})
}

// directLane is one attempt at capturing and applying from the stored checkpoint.
type directLane struct {
	branch   *branch
	capturer *capturer
	parking  *parking
	held     *heldSteps
	working  func()

	config  *config.Config
	applier *sink.Applier
	// state is capture's as last committed.
	state change.State
	// resuming holds the parked feeds that the open transaction, or the next, takes back.
	resuming map[change.FeedID]bool
	// uncommitted sums up the batches of the open transaction.
	uncommitted status.Traffic
}

func (l *directLane) run(ctx context.Context) error {
	l.config = l.branch.config()
	conn, err := l.branch.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := l.branch.leaveKafka(ctx, conn); err != nil {
		return err
	}
	if l.applier, _, err = l.parking.takeLane(ctx, conn, 1); err != nil {
		return err
	}
	defer l.applier.Close()
	l.state = l.applier.Lane().State
	parked := l.parking.all()
	l.held.keepOnly(parked)
	for feed := range l.applier.Lane().Parked {
		if !l.parking.has(feed) {
			l.resuming[feed] = true
		}
	}
	err = l.capturer.storeEdit(l.state, func(batch *change.Batch) error {
		l.state.Update(batch.State)
		return l.applier.Commit(ctx, batch, nil)
	})
	if err != nil {
		return err
	}
	if err := l.branch.watchContradictions(ctx, l.applier); err != nil {
		return err
	}
	if err := l.pump(ctx, parked); err != nil {
		return err
	}
	return l.awaitRetries(ctx)
}

func (l *directLane) pump(ctx context.Context, parked map[change.FeedID]change.Trouble) error {
	handovers := make(chan capture.Handover)
	forwarding, stopForwarding := context.WithCancel(ctx)
	var forwarder sync.WaitGroup
	forwarder.Go(func() { l.held.forward(forwarding, handovers) })
	defer forwarder.Wait()
	defer stopForwarding()

	options := &l.capturer.options
	options.Parked, options.Handovers = parked, handovers
	options.Redefined = func(feed change.FeedID) {
		l.held.discard(feed)
		l.parking.wake(feed)
	}
	applyAll := func(ctx context.Context, batches <-chan *change.Batch) error {
		apply := func(batch *change.Batch) error { return l.apply(ctx, batch) }
		return sink.ApplyAll(ctx, l.applier, batches, l.parking.unchanged, apply)
	}
	err := l.capturer.pump(ctx, l.config, maps.Clone(l.state), applyAll)
	// If DDL did not do what capture took it to do, capture goes back to the checkpoint and reads that table again.
	if wrong, ok := errors.AsType[change.Misprediction](err); ok && !options.Mispredicted[wrong] {
		options.Mispredicted[wrong] = true
		return errAgain
	}
	return err
}

// awaitRetries ends a single run. The feeds that a retry gets any further need another turn of capture.
func (l *directLane) awaitRetries(ctx context.Context) error {
	const pause = 10 * time.Millisecond
	return poll.Until(ctx, pause, pause, func() (bool, error) {
		settled, anyReady := l.parking.state()
		if anyReady {
			return false, errAgain
		}
		return settled, nil
	})
}

func (l *directLane) isParked(feed change.FeedID) bool {
	return l.parking.has(feed) && !l.resuming[feed]
}

// apply takes a batch, and parks the feeds that keep it from committing.
func (l *directLane) apply(ctx context.Context, batch *change.Batch) error {
	for _, feed := range batch.Resumes {
		l.resuming[feed] = true
		if position := l.held.position(feed); position != nil {
			l.state.Update(position.Entry)
		}
	}
	for {
		begins := l.uncommitted.Batches == 0
		err := l.try(ctx, batch, begins)
		cause, ok := errors.AsType[*change.FeedError](err)
		if !ok || l.isParked(cause.Feed) {
			return err
		}
		if err := l.park(ctx, batch, cause, begins && !batch.More); err != nil {
			return err
		}
		if !begins { // the earlier batches of its transaction are gone
			return errAgain
		}
	}
}

// try applies the steps of the feeds that are not parked, and commits unless there is more to the transaction.
func (l *directLane) try(ctx context.Context, batch *change.Batch, begins bool) error {
	resuming := slices.Collect(maps.Keys(l.resuming))
	if begins {
		if err := l.applier.Parking.Unpark(ctx, resuming...); err != nil {
			return err
		}
	}
	// Part of a transaction cannot be held, so slow work in its steps cannot be left to a retry.
	l.applier.MustApply = !begins || batch.More
	taken := &change.Batch{Time: batch.Time, Lag: batch.Lag, Expires: batch.Expires, Listed: batch.Listed}
	var steps []*change.Step
	for i := range batch.Steps {
		step := &batch.Steps[i]
		takes, err := isTaken(step, func(feed change.FeedID) bool { return !l.isParked(feed) })
		if err != nil {
			return err
		}
		if takes {
			steps, taken.Steps = append(steps, step), append(taken.Steps, *step)
		}
	}
	if err := l.applier.Steps(ctx, steps, nil); err != nil {
		return err
	}
	if batch.More {
		l.uncommitted.Add(taken)
		return nil
	}
	taken.State = l.held.spare(batch.State, l.resuming)
	if err := l.applier.Commit(ctx, taken, nil); err != nil {
		return err
	}
	l.state.Update(taken.State)
	l.parking.release(resuming...)
	l.held.release(resuming)
	l.uncommitted.Add(taken)
	for feed, status := range l.uncommitted.Statuses {
		if status.At == 0 {
			l.parking.noteCaughtUp(feed)
		}
	}
	l.branch.observer.Applied(l.uncommitted)
	clear(l.resuming)
	l.uncommitted = status.Traffic{}
	l.capturer.accepted(l.config)
	l.working()
	return nil
}

// park stores a feed, and those that share a step of the batch with it, at their positions before the transaction.
// If the batch is all of that, their steps are held.
func (l *directLane) park(ctx context.Context, batch *change.Batch, cause *change.FeedError, whole bool) error {
	if err := l.applier.Rollback(ctx); err != nil {
		return err
	}
	feeds, steps := tiedSteps(batch, cause.Feeds())
	if i := slices.IndexFunc(feeds, l.isParked); i >= 0 {
		siblings := cause.Siblings
		cause, whole = tiedTo(cause.Feed, feeds[i]), false
		cause.Siblings = siblings
		feeds = slices.DeleteFunc(feeds, l.isParked)
	}
	before, entries, err := positionsIn(l.state, batch.State, feeds)
	if err != nil {
		return err
	}
	var held *share
	if whole {
		after := maps.Clone(l.state)
		after.Update(batch.State)
		own := &change.Batch{Steps: steps, Time: batch.Time, Lag: batch.Lag, Expires: batch.Expires}
		held = &share{batch: own, config: l.config}
		if held.after, held.batch.State, err = positionsIn(after, nil, feeds); err != nil {
			return err
		}
		// The retry may commit before the lane does, and must find the catalogs of those positions stored.
		for _, position := range held.after {
			if position == nil {
				continue
			}
			for key, value := range position.Catalog {
				if l.state[key] == nil {
					entries[key] = value
				}
			}
			for key, value := range position.Entry {
				if l.state[key] == nil && entries[key] == nil {
					entries[key] = value
				}
			}
		}
	}

	tickets := newTickets(feeds...)
	var traffic status.Traffic
	traffic.Add(batch)
	if err := l.parking.store(ctx, l.applier, tickets, cause, traffic.Statuses); err != nil {
		return err
	}
	if err := l.applier.Commit(ctx, &change.Batch{State: entries}, nil); err != nil {
		return err
	}
	l.state.Update(entries)
	for _, feed := range feeds {
		delete(l.resuming, feed)
	}
	l.held.hold(before, held, cause.Trouble)
	l.parking.add(tickets, cause)
	for _, position := range before {
		if position == nil { // a feed without a record can only be parked by a capture that knows from its start
			return errAgain
		}
	}
	return nil
}

// positionsIn returns those of some feeds in a state, and the entries that store them.
func positionsIn(state, later change.State, feeds []change.FeedID) (positions, change.State, error) {
	found, err := capture.Park(state, later, feeds)
	entries := change.State{}
	for _, position := range found {
		if position != nil {
			maps.Copy(entries, position.Entry)
		}
	}
	return found, entries, err
}

// tiedSteps returns some feeds with those that a batch ties to them, directly or not, and the steps of them all.
func tiedSteps(batch *change.Batch, first []change.FeedID) (feeds []change.FeedID, steps []change.Step) {
	tied := setOf(first)
	isTied := func(other change.FeedID) bool { return tied[other] }
	for found := 0; found < len(tied); {
		found, steps = len(tied), nil
		for _, step := range batch.Steps {
			if slices.ContainsFunc(step.Feeds(), isTied) {
				steps = append(steps, step)
				maps.Copy(tied, setOf(step.Feeds()))
			}
		}
	}
	return slices.Sorted(maps.Keys(tied)), steps
}

// leaveKafka makes one lane of Kafka's, if that is how the pipeline last ran.
func (b *branch) leaveKafka(ctx context.Context, conn *pg.Conn) error {
	lanes, err := b.catalog.LanesWithoutState(ctx, conn.Autocommit())
	if err != nil || len(lanes) == 0 || len(lanes) == 1 && lanes[0].Mark == nil {
		return err
	}
	b.log.Info("going on without Kafka, from the position in PostgreSQL")
	lanes, state, err := b.joinLanes(ctx, conn)
	if err != nil {
		return err
	}
	return b.catalog.ReplaceLanes(ctx, conn, lanes, state, []json.RawMessage{nil}, nil)
}
