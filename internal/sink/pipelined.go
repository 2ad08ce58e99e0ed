package sink

import (
	"context"
	"slices"
	"sync"

	"cdcd/internal/chain/collapse"
	"cdcd/internal/change"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// minPipelined is the least bytes of rows that are worth a pipelined transaction.
const minPipelined = 256 << 10

// ApplyAll calls apply for each item of a channel, in order, and pipelines their batches. BatchOf returns an item's
// batch if apply is going to hand every step of it to the applier as it is, or else nil.
//
// One transaction keeps one server process busy, and no more. So in a backlog, the next batch's transaction begins
// on a second connection while the present one is still at work.
//
// Invariant: the outcome is that of applying the batches one after the other. Each is one transaction, they commit
// in order, and what a transaction does before its turn concerns only keys that the batch before it leaves alone.
//
// Order, for a present batch P and the next batch N:
//  1. The feeds that P changes only by key are cloned, so that N can work on them without sharing any state.
//  2. P's transaction begins before N's does. Behind a pooler, N could otherwise take the last connection, and
//     wait for ever for P.
//  3. While P is applied, the first step that N has for each of those feeds is split into the rows that are
//     independent of P and those that conflict with it. The independent ones are applied on the second connection,
//     under a share of pg.PipelinedLock.
//  4. When P has committed, the applier adopts N's transaction and its connection. Only then does N raise the
//     fence, apply the rest, and commit. P's connection becomes the second one.
//
// Reason for the lock in step 3: N locks rows before it locks the checkpoint, the reverse of everyone else.
// An import or a rewind takes that lock first, and alone, so that the two cannot deadlock.
//
// All this is only a gain in speed. If N cannot begin early, or fails early, it is applied whole in its turn.
func ApplyAll[T any](
	ctx context.Context, a *Applier, items <-chan T, batchOf func(T) *change.Batch, apply func(T) error,
) error {
	second := &secondConn{branch: a.branch, lane: a.lane.Number, minSize: a.minPipelined}
	fetchCtx, cancel := context.WithCancel(ctx)
	var fetching sync.WaitGroup
	defer func() {
		cancel()
		fetching.Wait()
		second.close()
	}()

	next, more := <-items
	for more {
		item, batch := next, batchOf(next)
		early := second.handOver(a)
		clones := a.cloneFeeds(batch)
		if len(clones) > 0 && early == nil {
			if _, err := a.fence(ctx); err != nil {
				return err
			}
		}
		first := a.conn
		fetching.Go(func() {
			select {
			case next, more = <-items:
			case <-fetchCtx.Done():
				more = false
			}
			if more && len(clones) > 0 {
				second.begin(fetchCtx, first, second.split(batchOf(next), batch, clones))
			}
		})
		if early != nil {
			a.adopt(early)
		}
		rollbacks := a.rollbacks
		if err := apply(item); err != nil {
			return err
		}
		fetching.Wait()
		if a.rollbacks != rollbacks { // a feed that N has begun on may have been parked
			second.close()
		}
	}
	return ctx.Err()
}

// splitStep is a step whose independent rows go ahead, through a clone of its feed.
type splitStep struct {
	clone                    *feed
	independent, conflicting change.Step
}

// pipelinedTx is a transaction that has begun before its turn.
type pipelinedTx struct {
	tx    *pg.Tx
	steps map[*change.Step]*splitStep
	// done delivers the outcome of applying the independent rows.
	done chan error
}

// cloneFeeds copies the feeds that a batch changes by key alone.
func (a *Applier) cloneFeeds(batch *change.Batch) map[change.FeedID]*feed {
	// An applier's first batch goes alone, so that trying again after any error gets further.
	if batch == nil || batch.More || a.open != nil || !a.committed || batch.Size() < a.minPipelined {
		return nil
	}
	clones := map[change.FeedID]*feed{}
	for _, step := range batch.Steps {
		f := a.feeds[step.Feed]
		if f == nil || f.isShard() || clones[step.Feed] != nil {
			continue
		}
		history := f.table.History()
		withholds := a.Withheld.columns(f, history.Schema) != nil
		if history.Loaded && !history.Appends() && !withholds && history.Narrow() == nil {
			entry := &catalog.Entry{Feed: catalog.Feed{Name: step.Feed}, History: catalog.History{Layout: history.Clone()}}
			clones[step.Feed] = newFeed(entry, f.table.version, nil)
		}
	}
	for _, step := range batch.Steps {
		if step.Kind != change.KindChanges && step.Kind != change.KindSetStatus {
			for _, name := range step.Feeds() {
				delete(clones, name)
			}
		}
	}
	return clones
}

// adopt waits for a pipelined transaction, and makes it the open one. One that has failed begins again, so that its
// steps are applied in full, and fail in their turn if the cause is in them.
func (a *Applier) adopt(early *pipelinedTx) {
	a.open = newTransaction(early.tx)
	if err := <-early.done; err != nil {
		early.tx.Restart(pg.ReadCommitted)
		prepareWrite(early.tx, a.branch, a.lane.Number)
		return
	}
	a.open.begun = early.steps
}

// isAhead reports whether the transaction has applied rows of a step that the feed has yet to take.
func (t *transaction) isAhead(f *feed) bool {
	for step := range t.begun {
		if step.Feed == f.stored.Name {
			return true
		}
	}
	return false
}

// remainder returns what is left to apply of a step, and credits its feed with what its clone has done.
func (t *transaction) remainder(f *feed, step *change.Step) *change.Step {
	split := t.begun[step]
	if split == nil {
		return step
	}
	delete(t.begun, step)
	*f.table.Tally(step.Period) = *split.clone.table.Tally(step.Period) // it is the feed's first step
	f.contradictions += split.clone.contradictions
	return &split.conflicting
}

// secondConn is the connection on which transactions begin before their turn. It is opened when first needed.
type secondConn struct {
	branch        catalog.Branch
	lane, minSize int
	conn          *pg.Conn
	// early is the transaction that it has open, if any.
	early *pipelinedTx
}

// split finds what the next batch can do during the present one. It uses the clones up.
func (s *secondConn) split(next, present *change.Batch, clones map[change.FeedID]*feed) map[*change.Step]*splitStep {
	if next == nil {
		return nil
	}
	splits := map[*change.Step]*splitStep{}
	for i := range next.Steps {
		step := &next.Steps[i]
		clone := clones[step.Feed]
		for _, name := range step.Feeds() { // only a feed's first step can go ahead
			delete(clones, name)
		}
		if clone == nil || step.Kind != change.KindChanges || len(step.Rows) < s.minSize {
			continue
		}
		if clone.table.history.Versioned() && !clone.table.hasMonthFor(step.Period) {
			continue // a clone must not change the history's description
		}
		earlier := slices.DeleteFunc(slices.Clone(present.Steps), func(e change.Step) bool { return e.Feed != step.Feed })
		independent, conflicting := collapse.Divide(*step, earlier, clone.table.history.Schema)
		if len(independent.Rows) > s.minSize/2 {
			splits[step] = &splitStep{clone, independent, conflicting}
		}
	}
	return splits
}

// begin sets to work on the independent rows, in the background. If it cannot, it does nothing.
func (s *secondConn) begin(ctx context.Context, first *pg.Conn, steps map[*change.Step]*splitStep) {
	if len(steps) == 0 {
		return
	}
	if s.conn == nil {
		conn, err := first.ConnectAgain(ctx)
		if err != nil {
			return
		}
		s.conn = conn
	}
	tx := prepareWrite(s.conn.Begin(pg.ReadCommitted), s.branch, s.lane)
	shared, err := pg.PipelinedLock(string(s.branch)).TryShare(ctx, tx)
	if err != nil || !shared {
		s.close()
		return
	}
	early := &pipelinedTx{tx: tx, steps: steps, done: make(chan error, 1)}
	go func() { early.done <- early.applyIndependent(ctx) }()
	s.early = early
}

func (p *pipelinedTx) applyIndependent(ctx context.Context) error {
	for _, split := range p.steps {
		if err := split.clone.delivery().applyRows(ctx, p.tx, &split.independent); err != nil {
			return err
		}
		split.independent.Rows = nil
	}
	return nil
}

// handOver returns the transaction that has begun early, if any, and trades its connection for the applier's.
func (s *secondConn) handOver(a *Applier) *pipelinedTx {
	early := s.early
	if early != nil {
		a.conn, s.conn = s.conn, a.conn
		s.early = nil
	}
	return early
}

func (s *secondConn) close() {
	if s.early != nil {
		<-s.early.done
	}
	if s.conn != nil {
		s.conn.Close()
	}
	s.conn, s.early = nil, nil
}
