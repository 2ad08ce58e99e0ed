package pipeline

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/status"
)

// heldSteps is the backlog of the parked feeds of a pipeline without Kafka.
//
// A feed's position is a cursor in the binlog (capture/parked.go). Only the steps at which it failed are held in
// memory, so that retrying them costs the source nothing. Once they are applied, capture takes the feed back, and
// catches up from the binlog. If they could not be held, that is the retry.
type heldSteps struct {
	branch *branch

	mu sync.Mutex
	// positions holds each parked feed's, as capture.Park returns it. shares holds its steps, if they are held.
	positions positions
	shares    map[change.FeedID]*share
	// handovers are those that capture has yet to hear of, and news signals one.
	handovers []capture.Handover
	news      chan struct{}
}

type positions = map[change.FeedID]*capture.Parked

// share is the part of one batch that some feeds have yet to apply.
type share struct {
	// batch has their steps.
	batch *change.Batch
	// after holds the positions that they lead to.
	after positions
	// config is what they were captured with.
	config *config.Config
}

// maxHeld bounds the bytes of all shares, but for those that are being applied without a fault.
const maxHeld = 32 << 20

func newHeldSteps(b *branch) *heldSteps {
	return &heldSteps{
		branch:    b,
		positions: positions{},
		shares:    map[change.FeedID]*share{},
		news:      make(chan struct{}, 1),
	}
}

// hold enters the positions of some feeds, and their share if there is one and it fits.
func (h *heldSteps) hold(parked positions, held *share, cause change.Trouble) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if held != nil && cause != change.Slow {
		size := held.batch.Size()
		counted := map[*share]bool{}
		for _, other := range h.shares {
			if !counted[other] {
				counted[other] = true
				size += other.batch.Size()
			}
		}
		if size > maxHeld {
			held = nil
		}
	}
	for feed, position := range parked {
		h.positions[feed] = position
		delete(h.shares, feed)
		if held != nil {
			h.shares[feed] = held
		}
	}
	h.tell(capture.Handover{Feeds: parked, Trouble: cause})
}

// keepOnly forgets the feeds that are no longer parked.
func (h *heldSteps) keepOnly(parked map[change.FeedID]change.Trouble) {
	h.mu.Lock()
	defer h.mu.Unlock()
	isGone := func(feed change.FeedID, _ *capture.Parked) bool {
		_, stays := parked[feed]
		return !stays
	}
	maps.DeleteFunc(h.positions, isGone)
	maps.DeleteFunc(h.shares, func(feed change.FeedID, _ *share) bool { return isGone(feed, nil) })
	h.handovers = slices.DeleteFunc(h.handovers, func(handover capture.Handover) bool {
		maps.DeleteFunc(handover.Feeds, isGone)
		return len(handover.Feeds) == 0
	})
	signal(h.news)
}

func (h *heldSteps) release(feeds []change.FeedID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, feed := range feeds {
		delete(h.positions, feed)
		delete(h.shares, feed)
	}
}

func (h *heldSteps) position(feed change.FeedID) *capture.Parked {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.positions[feed]
}

// spare returns changes to the state without the removals of entries that parked feeds need, but for some.
func (h *heldSteps) spare(changed change.State, except map[change.FeedID]bool) change.State {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.positions) == 0 {
		return changed
	}
	needed := func(key string) bool {
		for feed, position := range h.positions {
			if !except[feed] && (position.Needs(key) || h.shares[feed].needs(feed, key)) {
				return true
			}
		}
		return false
	}
	spared := maps.Clone(changed)
	maps.DeleteFunc(spared, func(key string, value []byte) bool { return value == nil && needed(key) })
	return spared
}

func (s *share) needs(feed change.FeedID, key string) bool {
	return s != nil && s.after[feed].Needs(key)
}

// tell queues a handover. The caller holds the mutex.
func (h *heldSteps) tell(handover capture.Handover) {
	handover.Feeds = maps.Clone(handover.Feeds)
	h.handovers = append(h.handovers, handover)
	signal(h.news)
}

// forward passes the handovers to a running capture, in order, until ctx ends.
func (h *heldSteps) forward(ctx context.Context, to chan<- capture.Handover) {
	for {
		select {
		case <-h.news:
		case <-ctx.Done():
			return
		}
		h.mu.Lock()
		handovers := h.handovers
		h.handovers = nil
		h.mu.Unlock()
		for _, handover := range handovers {
			select {
			case to <- handover:
			case <-ctx.Done(): // the next capture begins from what is stored
				return
			}
		}
	}
}

func (*heldSteps) keepsSteps() bool { return false }

func (h *heldSteps) stopped(feed change.FeedID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if held := h.shares[feed]; held != nil && len(held.after) > 1 {
		h.drop(held)
	}
	h.tell(capture.Handover{Feeds: positions{feed: nil}, Trouble: change.Fault})
}

// discard has a feed's steps captured again, rather than tried as they are.
func (h *heldSteps) discard(feed change.FeedID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.drop(h.shares[feed])
}

// drop lets go of a share. The caller holds the mutex.
func (h *heldSteps) drop(held *share) {
	maps.DeleteFunc(h.shares, func(_ change.FeedID, other *share) bool { return other == held })
}

func (h *heldSteps) ready(feeds []change.FeedID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	back := capture.Handover{Feeds: positions{}, Back: true}
	for _, feed := range feeds {
		back.Feeds[feed] = h.positions[feed]
	}
	h.tell(back)
}

// shareOf returns what is held for some feeds. Steps that were captured with other options are no use.
func (h *heldSteps) shareOf(feeds []change.FeedID) *share {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, feed := range feeds {
		if held := h.shares[feed]; held != nil && held.config == h.branch.config() {
			return held
		}
	}
	return nil
}

func (h *heldSteps) replay(ctx context.Context, attempt *retryAttempt) error {
	held := h.shareOf(attempt.feeds())
	if held == nil {
		return probe(ctx, attempt)
	}
	err := h.apply(ctx, attempt, held)
	mispredicted := errors.As(err, new(change.Misprediction)) // only capture can deal with that
	if err != nil && !mispredicted {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for feed, position := range held.after {
		delete(h.shares, feed)
		if !mispredicted {
			h.positions[feed] = position
		}
	}
	return nil
}

// probe stands in for steps that are not held. Fetching them again delays every feed, so it finds out what it can.
func probe(ctx context.Context, attempt *retryAttempt) error {
	if cause := attempt.cause; cause != nil && cause.Trouble != change.Tied && cause.Trouble != change.Slow {
		attempt.failedInLane = true
		return cause
	}
	applier, err := attempt.newApplier(ctx)
	if err != nil {
		return err
	}
	return applier.Inspect(ctx)
}

func (h *heldSteps) apply(ctx context.Context, attempt *retryAttempt, held *share) error {
	applier, err := attempt.newApplier(ctx)
	if err != nil {
		return err
	}
	if err := applier.DefineAhead(ctx, held.batch.Steps, nil); err != nil {
		return err
	}
	if err := applier.UseUpTickets(ctx); err != nil {
		return err
	}
	if err := applier.Apply(ctx, held.batch); err != nil {
		return err
	}
	attempt.applied = true
	var applied status.Traffic
	applied.Add(held.batch)
	h.branch.observer.Applied(applied)
	return nil
}
