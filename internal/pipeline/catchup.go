package pipeline

import (
	"context"

	"cdcd/internal/buffer"
	"cdcd/internal/change"
	"cdcd/internal/sink"
	"cdcd/internal/sink/catalog"
)

// With Kafka, capture goes on with a feed that the sink has parked or rewound. The feed falls behind its lane, and its
// steps wait in the topic.
//
// Invariant: a feed has applied exactly its steps before its own mark. That is the lane's checkpoint, unless the feed
// is stored as behind, with a mark of its own. A mark moves only in the transaction that applies the steps before it.
//
// Order:
//  1. A feed is parked at the beginning of the transaction that failed (park). A rewind stores it as behind at the mark
//     of its day, and the next applier parks it there.
//  2. A retry reads from its mark to the lane's checkpoint, again and again until that takes only a moment (replay).
//  3. The lane then goes back to the feed's mark. Up to the checkpoint only such feeds take steps, and each commit
//     moves their marks, and leaves the checkpoint where it is (advanceStragglers). There they are no longer behind.
//
// Reason: a retry could chase the checkpoint for ever, and must not pass it, since the checkpoint also carries
// capture's state. A rewound feed also has a first day, because the transaction at its mark may begin with steps
// of the day before, which the rewind has not undone.

// catchingUp reports whether the applier is reading what the lane has passed already.
func (p *partitionApplier) catchingUp() bool { return p.at.Offset < p.checkpoint.Offset }

// park leaves a feed, with its siblings, behind at the last commit, or at its own mark if that has not been reached
// yet.
func (p *partitionApplier) park(ctx context.Context, cause *change.FeedError) error {
	if err := p.applier.Rollback(ctx); err != nil {
		return err
	}
	places := places{}
	for _, feed := range cause.Feeds() {
		switch was, behind := p.behind[feed]; {
		case behind && DecodeMark(was.Mark).Offset > p.at.Offset:
			places.add(feed, DecodeMark(was.Mark), was.Day)
		case !behind && p.catchingUp(): // an inspection has found something
			places.add(feed, p.checkpoint, 0)
		default:
			places.add(feed, p.at, was.Day)
		}
	}
	if err := places.store(ctx, p.applier); err != nil {
		return err
	}
	return p.parkAll(ctx, newTickets(cause.Feeds()...), cause)
}

// places holds feeds by where they go on, so that all the shards of a history take one statement.
type places map[place][]change.FeedID

// place is a catalog.Behind. Its zero value is for the feeds that have caught up.
type place struct {
	behind bool
	mark   buffer.Mark
	day    change.Period
}

func (all places) add(feed change.FeedID, mark buffer.Mark, day change.Period) {
	at := place{behind: true, mark: mark, day: day}
	all[at] = append(all[at], feed)
}

func (all places) store(ctx context.Context, applier *sink.Applier) error {
	for at, feeds := range all {
		var behind *catalog.Behind
		if at.behind {
			behind = &catalog.Behind{Mark: encodeMark(at.mark), Day: at.day}
		}
		if err := applier.Parking.SetBehind(ctx, behind, feeds...); err != nil {
			return err
		}
	}
	return nil
}

func (p *partitionApplier) parkAll(ctx context.Context, tickets catalog.Tickets, cause *change.FeedError) error {
	if err := p.parking.store(ctx, p.applier, tickets, cause, p.uncommitted.Statuses); err != nil {
		return err
	}
	if err := p.commitInPlace(ctx, &change.Batch{}); err != nil {
		return err
	}
	if len(tickets) > 0 {
		p.parking.add(tickets, cause)
	}
	return nil
}

// beginCatchUp takes back the feeds that are ready, and parks any others that are behind and not being retried.
func (p *partitionApplier) beginCatchUp(ctx context.Context, ready []change.FeedID) error {
	stragglers, err := p.applier.Parking.Stragglers(ctx)
	if err != nil || len(stragglers) == 0 {
		return err
	}
	var found, resumed []change.FeedID
	isReady, places := setOf(ready), places{}
	for _, straggler := range stragglers {
		switch name := straggler.Name; {
		case p.parking.has(name):
		case !isReady[name]:
			found = append(found, name)
		default:
			p.follow(straggler)
			p.move(places, straggler, DecodeMark(straggler.Mark))
			resumed = append(resumed, name)
		}
	}
	if err := p.applier.Parking.Unpark(ctx, resumed...); err != nil {
		return err
	}
	if err := places.store(ctx, p.applier); err != nil {
		return err
	}
	return p.parkAll(ctx, newTickets(found...), nil)
}

// follow has the applier catch a feed up.
func (p *partitionApplier) follow(straggler catalog.Straggler) {
	p.behind[straggler.Name] = straggler
	if mark := DecodeMark(straggler.Mark); mark.Offset < p.at.Offset {
		p.at = mark
	}
}

// advanceStragglers moves the marks of the feeds that have taken the open transaction, which ends at next.
func (p *partitionApplier) advanceStragglers(ctx context.Context, next buffer.Mark) error {
	places := places{}
	for _, straggler := range p.behind {
		if next.Offset >= DecodeMark(straggler.Mark).Offset {
			p.move(places, straggler, next)
		}
	}
	return places.store(ctx, p.applier)
}

// move adds that a feed goes on from a mark, or has caught up.
func (p *partitionApplier) move(places places, straggler catalog.Straggler, to buffer.Mark) {
	if to.Offset >= p.checkpoint.Offset && p.retry == nil {
		places[place{}] = append(places[place{}], straggler.Name)
	} else {
		places.add(straggler.Name, to, straggler.Day)
	}
}

// takes reports whether a feed is to apply a step of the open transaction.
func (p *partitionApplier) takes(feed change.FeedID, step *change.Step) bool {
	straggler, behind := p.behind[feed]
	switch {
	case !behind:
		return !p.catchingUp() && !p.parking.has(feed)
	case p.at.Offset < DecodeMark(straggler.Mark).Offset:
		return false
	}
	undated := step.Kind == change.KindSetStatus || step.Kind == change.KindForget
	return undated || p.applier.Day(feed, step.Period) >= straggler.Day
}

// applySteps applies those of a batch that are taken.
func (p *partitionApplier) applySteps(ctx context.Context, batch *change.Batch) (err error) {
	var steps []*change.Step
	for i := range batch.Steps {
		step := &batch.Steps[i]
		takes := func(feed change.FeedID) bool { return p.takes(feed, step) }
		if p.retry != nil && step.Patch != nil {
			if step, err = p.withoutDeparted(step, takes); err != nil {
				return err
			}
		}
		taken, err := isTaken(step, takes)
		if taken {
			steps = append(steps, step)
		} else if err == nil {
			err = p.passOver(ctx, step)
		}
		if err != nil {
			return err
		}
	}
	if p.retry != nil && steps != nil {
		p.retry.applied = true
	}
	return p.applier.Steps(ctx, steps, encodeMark(p.at))
}

// passOver takes from a step of a parked feed what cannot wait for its retry.
func (p *partitionApplier) passOver(ctx context.Context, step *change.Step) error {
	switch {
	case p.retry != nil || !p.parking.has(step.Feed):
	case step.Kind == change.KindSetStatus:
		return p.applier.Parking.Introduce(ctx, step.Feed, step.Status)
	case step.Kind == change.KindSnapshotBegin && step.Shard != nil:
		p.hasFreshStart = true
	case step.Kind == change.KindRestate || step.Kind == change.KindForget:
		// A stopped feed may go on from here. Whoever has asked for that must not take it for stopped meanwhile.
		p.hasFreshStart = true
		return p.applier.Parking.SetBusy(ctx, p.parking.stoppedTickets(step.Feed))
	}
	return nil
}

// withoutDeparted returns a patch without its links into feeds that have skipped it, or been forgotten. A feed that
// the patch would only reach through such a one cannot go on.
func (p *partitionApplier) withoutDeparted(step *change.Step, takes func(change.FeedID) bool) (*change.Step, error) {
	departed := func(feed change.FeedID) bool {
		if _, retried := p.behind[feed]; retried {
			return !takes(feed)
		}
		return !p.stragglers[feed] && !p.parking.has(feed)
	}
	patch := *step.Patch
	patch.Links = nil
	for _, link := range step.Patch.Links {
		switch {
		case departed(link.Parent) && takes(link.Child):
			reason := "its cascades come through " + link.Parent + ", which has gone on without it; run cdcd verify --repair"
			return nil, &change.FeedError{Feed: link.Child, Trouble: change.BadStep, Reason: reason}
		case !departed(link.Child):
			patch.Links = append(patch.Links, link)
		}
	}
	pruned := *step
	pruned.Patch = &patch
	return &pruned, nil
}
