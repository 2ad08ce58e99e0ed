package pipeline

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"cdcd/internal/buffer"
	"cdcd/internal/poll"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// applyHalf applies the partitions that fall to this process.
type applyHalf struct {
	branch *branch
	halves *halves
	// parkings holds, by lane, the parking of each that this process is at work on.
	parkings sync.Map
	// reseed is cleared once the new stream has begun.
	reseed bool

	// These belong to the present attempt.
	topic      *buffer.Topic
	exclusions *topicExclusions
	working    func()
}

func (b *branch) applyFromKafka(ctx context.Context, h *halves) error {
	a := &applyHalf{branch: b, halves: h, reseed: b.reseed}
	return b.retry(ctx, "apply", a.attempt)
}

// errGoalReached ends the partitions of a run that is meant to end.
var errGoalReached = errors.New("finished")

func (a *applyHalf) attempt(ctx context.Context, working func()) error {
	topic, err := buffer.Open(ctx, a.branch.config())
	if err != nil {
		return err
	}
	defer topic.Close()
	a.topic, a.exclusions = topic, &topicExclusions{branch: a.branch}
	a.working = func() {
		working()
		if !a.branch.bothHalves() { // otherwise capture has the last word on a configuration
			a.branch.accept(a.branch.config())
		}
	}
	if err := a.prepare(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return a.lead(ctx) })
	if a.branch.once {
		group.Go(func() error { return cmp.Or(a.awaitGoal(ctx), errGoalReached) })
	}
	if err := group.Wait(); !errors.Is(err, errGoalReached) {
		return err
	}
	return nil
}

// prepare makes sure that the topic continues the history.
func (a *applyHalf) prepare(ctx context.Context) error {
	b := a.branch
	if err := b.seedTopic(ctx, a.topic, a.reseed); err != nil {
		return err
	}
	a.reseed = false
	if b.once && !b.bothHalves() && a.halves.goal.Load() == nil {
		// With no capture to name a goal, it is the end of the topic.
		tail, err := a.topic.Tail(ctx)
		if err != nil {
			return err
		}
		a.halves.goal.Store(&buffer.Mark{Stream: tail.Stream(), Batch: tail.Batch})
	}
	return nil
}

// isShared reports whether the pipeline has more than one partition, in all its topics.
func (a *applyHalf) isShared() bool {
	return a.topic.Partitions > 1 || len(a.branch.config().Sources) > 1
}

// lead applies this process's share of several partitions, or a single one while it holds the lease.
func (a *applyHalf) lead(ctx context.Context) error {
	if a.isShared() {
		a.halves.markSeeded()
		turn := max(0, slices.Index(a.branch.config().SourceNames(), a.branch.name))
		return a.topic.Share(ctx, turn, a.applyPartitions)
	}
	// A run that is meant to end does so by awaitGoal. Its capture need not wait for this standby.
	standby := func(*pg.Conn) (bool, error) {
		a.halves.markSeeded()
		return false, nil
	}
	return a.branch.withLease(ctx, leaseBid{part: "apply", finished: standby}, func(ctx context.Context) error {
		a.halves.applyLeads.Store(true)
		defer a.halves.applyLeads.Store(false)
		a.halves.markSeeded()
		return a.applyPartitions(ctx, []int{0})
	})
}

func (a *applyHalf) applyPartitions(ctx context.Context, numbers []int) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, number := range numbers {
		group.Go(func() error { return a.applyPartition(ctx, number) })
	}
	return group.Wait()
}

// awaitGoal returns when every lane has applied the goal, whichever process did it.
func (a *applyHalf) awaitGoal(ctx context.Context) error {
	conn, err := a.branch.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	const firstPause, longestPause = 5 * time.Millisecond, 50 * time.Millisecond
	known := func() (bool, error) { return a.halves.goal.Load() != nil, nil }
	if err := poll.Until(ctx, firstPause, firstPause, known); err != nil {
		return err
	}
	tx := conn.Autocommit()
	reached := func() (bool, error) { return a.lanesReached(ctx, tx) }
	if err := poll.Until(ctx, firstPause, longestPause, reached); err != nil {
		return err
	}
	// What capture has written meanwhile may get a stopped feed going.
	a.parkings.Range(func(_, p any) bool {
		p.(*parking).hurry()
		return true
	})
	began := time.Now()
	return poll.Until(ctx, firstPause, longestPause, func() (bool, error) { return a.stragglersSettled(ctx, tx, began) })
}

func (a *applyHalf) lanesReached(ctx context.Context, tx *pg.Tx) (bool, error) {
	goal := a.halves.goal.Load()
	if goal.Stream == 0 { // the topic is empty
		return true, nil
	}
	lanes, err := a.branch.catalog.LanesWithoutState(ctx, tx)
	short := slices.ContainsFunc(lanes, func(lane catalog.Lane) bool {
		mark := DecodeMark(lane.Mark)
		return mark.Stream != goal.Stream || mark.Batch < goal.Batch
	})
	return !short && len(lanes) == a.topic.Partitions, err
}

// stragglersSettled reports whether every feed that is behind has come as far as a single run can take it.
func (a *applyHalf) stragglersSettled(ctx context.Context, tx *pg.Tx, began time.Time) (bool, error) {
	stragglers, err := a.branch.catalog.Stragglers(ctx, tx)
	mayGetOn := func(s catalog.Straggler) bool {
		if found, ours := a.parkings.Load(s.Lane); ours {
			settled, anyReady := found.(*parking).state()
			return !settled || anyReady || !found.(*parking).has(s.Name)
		}
		// Its lane is another process's, unless this one is about to take it.
		mayTake := a.halves.applyLeads.Load() || a.isShared() && time.Since(began) < onceTimeout
		// That process may still be at a retry from before the goal, whose verdict is then replaced at once.
		justReached := time.Since(began) < time.Second
		return mayTake || justReached || s.Halted == "" && (!s.Blocked || time.Since(began) < onceTimeout)
	}
	return !slices.ContainsFunc(stragglers, mayGetOn), err
}
