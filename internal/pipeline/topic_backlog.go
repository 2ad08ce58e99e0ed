package pipeline

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"cdcd/internal/buffer"
	"cdcd/internal/change"
	"cdcd/internal/poll"
	"cdcd/internal/sink/catalog"
)

// topicBacklog is the backlog of the parked feeds of one Kafka partition.
type topicBacklog struct {
	half    *applyHalf
	parking *parking

	mu sync.Mutex
	// searched holds how far the topic is known to have no fresh start for each feed that is stuck.
	searched map[change.FeedID]buffer.Mark
	// lacksLoad holds the feeds that keep events, and whose new options came too late for their first load.
	lacksLoad sync.Map
}

func (*topicBacklog) keepsSteps() bool { return true }

func (*topicBacklog) stopped(change.FeedID) {}

func (b *topicBacklog) ready([]change.FeedID) { b.parking.restartLane() }

// briefPass is how quick a pass over the backlog must be for the lane to do the next.
const briefPass = 250 * time.Millisecond

func (b *topicBacklog) replay(ctx context.Context, attempt *retryAttempt) error {
	for {
		began := time.Now()
		p, err := b.open(ctx, attempt)
		if err != nil {
			return err
		}
		err = p.replay(ctx)
		if failure, ok := errors.AsType[*change.FeedError](err); ok && failure.Trouble.Stops() {
			return b.skipAhead(ctx, p, failure)
		}
		if err != nil || time.Since(began) < briefPass || p.commits <= 1 {
			return err
		}
	}
}

// open returns an applier for one pass, from the feeds' marks to the lane's checkpoint.
func (b *topicBacklog) open(ctx context.Context, attempt *retryAttempt) (*partitionApplier, error) {
	applier, err := attempt.newApplier(ctx)
	if err != nil {
		return nil, err
	}
	p, err := b.half.newPartitionApplier(ctx, applier, b.parking)
	if err != nil {
		return nil, err
	}
	p.retry = attempt
	stragglers, err := applier.Parking.Stragglers(ctx)
	if err != nil {
		return nil, err
	}
	p.at.Offset = math.MaxInt64
	for _, straggler := range stragglers {
		p.stragglers[straggler.Name] = true
		if attempt.tickets[straggler.Name] != 0 {
			p.follow(straggler)
		}
	}
	// A feed that has just failed must get to the same step again, which the lane may not have passed yet.
	deadline := time.Now().Add(silenceTimeout)
	err = poll.Until(ctx, 5*time.Millisecond, 100*time.Millisecond, func() (bool, error) {
		lanes, err := b.half.branch.catalog.LanesWithoutState(ctx, attempt.conn.Autocommit())
		if i := slices.IndexFunc(lanes, func(l catalog.Lane) bool { return l.Number == b.parking.lane }); i >= 0 {
			p.checkpoint = DecodeMark(lanes[i].Mark)
		}
		return attempt.cause == nil || p.catchingUp() || time.Now().After(deadline), err
	})
	attempt.cause = nil
	return p, err
}

// replay makes a pass.
func (p *partitionApplier) replay(ctx context.Context) error {
	if !p.catchingUp() {
		return p.applier.Inspect(ctx)
	}
	oldest, _, err := p.half.topic.Bounds(ctx, p.parking.lane)
	if err != nil {
		return err
	}
	for name, straggler := range p.behind {
		if DecodeMark(straggler.Mark).Offset < oldest {
			reason := "its changes in Kafka " + buffer.ErrExpired.Error() + "; " + buffer.ReseedAdvice
			return &change.FeedError{Feed: name, Reason: reason}
		}
	}
	if err := p.consume(ctx); !errors.Is(err, errPassEnded) {
		return err
	}
	return nil
}

// skipAhead moves a feed that has failed to the next step from which it can start afresh, if there is one. Otherwise
// it returns the failure.
func (b *topicBacklog) skipAhead(ctx context.Context, p *partitionApplier, failure *change.FeedError) error {
	if err := p.applier.Rollback(ctx); err != nil {
		return err
	}
	straggler := p.behind[failure.Feed]
	step, mark, err := b.findFreshStart(ctx, p, failure)
	if step == nil || err != nil {
		if _, lacks := b.lacksLoad.Load(failure.Feed); lacks {
			failure.Reason = "its first load was captured with options that did not work; run cdcd verify --repair"
		}
		return failure // a topic that cannot be searched cannot be replayed either
	}
	b.lacksLoad.Delete(failure.Feed)
	skipping := []change.FeedID{failure.Feed}
	if step.Kind == change.KindForget { // all the shards of a history are forgotten together
		skipping = failure.Feeds()
	}
	for _, feed := range skipping {
		if err := p.applier.Parking.SkipSteps(ctx, feed, p.gapBefore(step, straggler)); err != nil {
			return err
		}
	}
	if err := p.applier.Parking.SetBehind(ctx, &catalog.Behind{Mark: encodeMark(mark)}, skipping...); err != nil {
		return err
	}
	return cmp.Or(p.commitInPlace(ctx, &change.Batch{}), errAgain)
}

// gapBefore returns the days that a feed loses by going on from a step, or nil.
func (p *partitionApplier) gapBefore(step *change.Step, straggler catalog.Straggler) *change.Gap {
	var gap change.Gap
	switch {
	case step.Gap != nil:
		gap = *step.Gap
	case step.Kind == change.KindSnapshotBegin:
		gap = change.Gap{Last: p.applier.Day(step.Feed, step.Period-1).Date(), Reason: "it did not fit its history"}
	default:
		return nil
	}
	if straggler.FirstOpen != 0 {
		gap.First = straggler.FirstOpen.Date()
	}
	if gap.First == "" { // it has never held a day
		return nil
	}
	return &gap
}

// findFreshStart searches from the transaction that failed to the checkpoint. It returns the step, if it finds one in
// a later transaction, and the beginning of that.
func (b *topicBacklog) findFreshStart(
	ctx context.Context, p *partitionApplier, failure *change.FeedError,
) (*change.Step, buffer.Mark, error) {
	b.mu.Lock()
	at := b.searched[failure.Feed]
	b.mu.Unlock()
	failed := p.at
	if own := DecodeMark(p.behind[failure.Feed].Mark); own.Offset > failed.Offset {
		failed = own
	}
	if at.Offset < failed.Offset || at.Stream != failed.Stream && failed.Stream != 0 {
		at = failed
	}
	// Other options are no cure for a fault that lies in PostgreSQL, and would cost the days in between.
	startsAfresh := func(step change.Step) bool {
		if step.Feed != failure.Feed {
			return false
		}
		misfit := failure.Trouble == change.Misfit
		if misfit && step.Kind == change.KindSnapshotBegin { // the DDL that mends its key has it read again
			return true
		}
		restates := step.Kind == change.KindRestate && (failure.Trouble == change.BadStep || misfit)
		if restates && step.DefinitionOnly && p.applier.Schema(step.Feed) == nil {
			b.lacksLoad.Store(step.Feed, true)
			return false
		}
		return restates || step.Kind == change.KindForget
	}
	for reader := p.half.topic.Read(p.parking.lane, at); at.Offset < p.checkpoint.Offset; {
		delivery, err := reader.Next(ctx)
		if err != nil {
			return nil, at, err
		}
		batch := delivery.Batch
		if batch == nil {
			continue
		}
		if i := slices.IndexFunc(batch.Steps, startsAfresh); i >= 0 && at.Offset > failed.Offset {
			return &batch.Steps[i], at, nil
		}
		if !batch.More {
			at = delivery.Mark
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.searched[failure.Feed] = at
	return nil, at, nil
}
