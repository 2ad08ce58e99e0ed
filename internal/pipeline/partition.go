package pipeline

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"cdcd/internal/buffer"
	"cdcd/internal/chain/collapse"
	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/poll"
	"cdcd/internal/sink"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/status"
)

// partitionApplier takes one partition of the topic into its lane in the sink. catchup.go has the part of it that
// deals with feeds which are behind.
type partitionApplier struct {
	half    *applyHalf
	applier *sink.Applier
	parking *parking
	// retry is set if it works aside. It then ends at the checkpoint, and commits counts how many it has made.
	retry   *retryAttempt
	commits int
	// at is where the open transaction began, and checkpoint is the lane's.
	at, checkpoint buffer.Mark
	// behind holds the feeds that it is catching up.
	behind map[change.FeedID]catalog.Straggler
	// stragglers holds, for one that works aside, all of the lane's feeds that were behind when it began.
	stragglers map[change.FeedID]bool
	// config is what its exclusions come from.
	config *config.Config
	// hasFreshStart is set if the open transaction has a step from which a parked feed can start afresh.
	hasFreshStart bool
	// uncommitted sums up the batches of the open transaction.
	uncommitted status.Traffic
}

func (a *applyHalf) newPartitionApplier(
	ctx context.Context, applier *sink.Applier, parking *parking,
) (*partitionApplier, error) {
	p := &partitionApplier{
		half:       a,
		applier:    applier,
		parking:    parking,
		behind:     map[change.FeedID]catalog.Straggler{},
		stragglers: map[change.FeedID]bool{},
		config:     a.branch.config(),
	}
	exclusions, err := a.exclusions.current(ctx, a.topic)
	if exclusions != nil {
		applier.Withheld = a.branch.withholder(exclusions)
	}
	return p, err
}

func (a *applyHalf) applyPartition(ctx context.Context, number int) error {
	parking := a.branch.newParking(ctx, number)
	parking.backlog = &topicBacklog{half: a, parking: parking, searched: map[change.FeedID]buffer.Mark{}}
	defer parking.close()
	defer a.parkings.Delete(number)
	return repeat(func() error {
		return parking.run(ctx, func(ctx context.Context) error { return a.runLane(ctx, parking) })
	})
}

// runLane applies a partition from the stored checkpoint, until a feed has to be parked.
func (a *applyHalf) runLane(ctx context.Context, parking *parking) error {
	a.parkings.Delete(parking.lane)
	conn, err := a.branch.connect(ctx)
	if err != nil {
		return err
	}
	applier, ready, err := parking.takeLane(ctx, conn, a.topic.Partitions)
	if err != nil {
		return err
	}
	defer applier.Close()
	if ranDirect(applier.Lane()) { // a run without Kafka has come in between, so the topic must be seeded again
		return catalog.ErrFenced
	}
	p, err := a.newPartitionApplier(ctx, applier, parking)
	if err != nil {
		return err
	}
	if err := a.branch.watchContradictions(ctx, applier); err != nil {
		return err
	}
	p.checkpoint = DecodeMark(applier.Lane().Mark)
	p.at = p.checkpoint
	if err := p.beginCatchUp(ctx, ready); err != nil {
		return err
	}
	a.parkings.Store(parking.lane, parking)
	err = p.consume(ctx)
	if cause, ok := errors.AsType[*change.FeedError](err); ok && !parking.has(cause.Feed) {
		return cmp.Or(p.park(ctx, cause), errAgain)
	}
	if errors.As(err, new(change.Refusal)) && p.wasReseeded(ctx) {
		return catalog.ErrFenced
	}
	return err
}

// wasReseeded reports whether another process has moved the lane to a new stream. It writes the beginning of that to
// the topic first, so the lane may take a moment to show it.
func (p *partitionApplier) wasReseeded(ctx context.Context) (moved bool) {
	const moment, pause = 2 * time.Second, 100 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, moment)
	defer cancel()
	conn, err := p.half.branch.connect(ctx)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = poll.Until(ctx, pause, pause, func() (bool, error) { // on any error, the refusal stands
		lanes, err := p.half.branch.catalog.LanesWithoutState(ctx, conn.Autocommit())
		moved = slices.ContainsFunc(lanes, func(lane catalog.Lane) bool {
			return lane.Number == p.parking.lane && DecodeMark(lane.Mark).Stream != p.checkpoint.Stream
		})
		return moved, err
	})
	return moved
}

// silenceTimeout is how long an open transaction waits for a capture that has gone quiet in the middle of it.
const silenceTimeout = 30 * time.Second

// errPassEnded ends an applier that works aside.
var errPassEnded = errors.New("it has reached the checkpoint")

// consume applies the partition. The next transaction is fetched and decoded during the present one.
func (p *partitionApplier) consume(ctx context.Context) error {
	reader := p.half.topic.Read(p.parking.lane, p.at)
	runs := make(chan []buffer.Delivery)
	// A feed that is catching up must be able to begin at its mark, and to end at the checkpoint.
	breaks := map[int64]bool{p.checkpoint.Offset: true}
	for _, straggler := range p.behind {
		breaks[DecodeMark(straggler.Mark).Offset] = true
	}
	fetchCtx, stopFetching := context.WithCancel(ctx)
	var fetcher errgroup.Group
	fetcher.Go(func() error {
		defer close(runs)
		return gather(fetchCtx, reader, breaks, runs)
	})

	checkpoint, aside := p.checkpoint.Offset, p.retry != nil
	unchangedBatch := func(run []buffer.Delivery) *change.Batch {
		if aside || len(run) > 1 || run[0].Batch == nil || run[0].Mark.Offset <= checkpoint {
			return nil
		}
		return p.parking.unchanged(run[0].Batch)
	}
	heard := time.Now()
	// What came before a fault in the topic is still applied.
	applyErr := sink.ApplyAll(ctx, p.applier, runs, unchangedBatch, func(run []buffer.Delivery) error {
		last := run[len(run)-1]
		switch {
		case last.Abort:
			p.uncommitted = status.Traffic{}
			return p.applier.Rollback(ctx)
		case last.Batch != nil:
			err := p.apply(ctx, run)
			heard = time.Now()
			return err
		case p.uncommitted.Batches > 0 && time.Since(heard) > silenceTimeout:
			return errors.New("kafka: capture has gone quiet in the middle of a transaction")
		}
		return nil
	})
	stopFetching()
	if fetchErr := fetcher.Wait(); applyErr == nil {
		return fetchErr
	}
	return applyErr
}

const (
	// joinSize is how much of a backlog of small batches goes into one transaction.
	joinSize = 8 << 20
	// batchOverhead stands for what a batch holds besides its rows.
	batchOverhead = 4 << 10
)

// gather passes deliveries on in runs: several small batches while a backlog lasts, and otherwise one.
// No run reaches across one of some offsets.
func gather(ctx context.Context, reader *buffer.Reader, breaks map[int64]bool, runs chan<- []buffer.Delivery) error {
	var run []buffer.Delivery
	size := 0
	flush := func() {
		if run != nil {
			select {
			case runs <- run:
			case <-ctx.Done():
			}
		}
		run, size = nil, 0
	}
	for {
		delivery, err := reader.Next(ctx)
		if err != nil {
			flush()
			return err
		}
		batch := delivery.Batch
		small := batch != nil && collapse.Joinable(batch) && batch.Size() < joinSize/16
		if small {
			size += batch.Size() + batchOverhead
		} else {
			flush()
		}
		run = append(run, delivery)
		if !small || delivery.Last || size >= joinSize || breaks[delivery.Mark.Offset] {
			flush()
		}
	}
}

// apply takes a run as one batch, and commits unless there is more to its transaction.
func (p *partitionApplier) apply(ctx context.Context, run []buffer.Delivery) error {
	var batches []*change.Batch
	for _, delivery := range run {
		batches = append(batches, delivery.Batch)
	}
	batch, err := collapse.Join(batches, func(feed change.FeedID) *change.Schema {
		if _, behind := p.behind[feed]; !behind && (p.catchingUp() || p.parking.has(feed)) {
			return nil
		}
		return p.applier.Schema(feed)
	})
	if err != nil {
		return err
	}
	if p.retry != nil && p.uncommitted.Batches == 0 {
		taken := slices.DeleteFunc(slices.Clone(batch.Steps), func(s change.Step) bool { return !p.takes(s.Feed, &s) })
		if err := p.applier.DefineAhead(ctx, taken, encodeMark(p.at)); err != nil {
			return err
		}
	}
	p.uncommitted.Add(batch)
	if err := p.applySteps(ctx, batch); err != nil || batch.More {
		return err
	}
	return p.commit(ctx, batch, run[len(run)-1].Mark)
}

// commit ends the transaction, whose last batch ends at a mark.
func (p *partitionApplier) commit(ctx context.Context, last *change.Batch, next buffer.Mark) error {
	if err := p.advanceStragglers(ctx, next); err != nil {
		return err
	}
	switch {
	case p.retry != nil:
		if err := p.commitInPlace(ctx, &change.Batch{Time: last.Time, Expires: last.Expires}); err != nil {
			return err
		}
	case p.catchingUp():
		if err := p.commitInPlace(ctx, &change.Batch{}); err != nil {
			return err
		}
	default:
		if err := p.applier.Commit(ctx, last, encodeMark(next)); err != nil {
			return err
		}
		p.checkpoint = next
		p.half.branch.observer.Applied(p.uncommitted)
	}
	p.at, p.uncommitted = next, status.Traffic{}
	p.commits++
	if p.hasFreshStart {
		p.hasFreshStart = false
		p.parking.hurry()
	}
	switch {
	case p.retry == nil:
		p.half.working()
	case !p.catchingUp():
		return errPassEnded
	case p.config != p.half.branch.config(): // it may exclude more
		return errAgain
	}
	if !p.catchingUp() {
		for feed := range p.behind {
			p.parking.noteCaughtUp(feed)
		}
		clear(p.behind)
	}
	return nil
}

// commitInPlace commits without moving the lane's checkpoint.
func (p *partitionApplier) commitInPlace(ctx context.Context, batch *change.Batch) error {
	return p.applier.Commit(ctx, batch, p.applier.Lane().Mark)
}
