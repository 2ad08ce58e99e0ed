package capture

import (
	"context"
	"maps"
	"slices"
	"time"

	"cdcd/internal/capture/mysql"
	"cdcd/internal/change"
)

const (
	// batchMemory bounds that of one batch of each source together.
	batchMemory = 12 << 20
	// catchUpSize is the size at which feeds that are catching up or being read stop adding to one, while others
	// are live.
	catchUpSize = 1 << 20
)

// How long changes wait for more to join them: briefly when the stream has caught up, and longer in a backlog,
// where large batches go faster.
const (
	liveDelay    = 25 * time.Millisecond
	backlogDelay = 400 * time.Millisecond
	// busyDelay is how often a full queue of batches is looked at.
	busyDelay = 5 * time.Millisecond
	// idleDelay is how often a batch goes out only to say that the stream is alive.
	idleDelay = 5 * time.Second
)

// batcher sends the ledger's steps as batches.
type batcher struct {
	ledger *ledger
	source *mysql.Source
	clock  *clock
	out    chan<- *change.Batch
	// samples is spent batch by batch.
	samples sampleBudget
	last    sentBatch
	// resumed holds the feeds that the next batch takes back from the sink.
	resumed []change.FeedID
	// listed describes the last Listed that was sent.
	listed struct {
		targets int
		day     change.Period
	}
	// size is the most memory of one batch.
	size int
}

type sentBatch struct {
	sent time.Time
	size int
	// offset and minute are the front cursor's.
	offset mysql.FileOffset
	minute int64
}

// flushDelay returns how long the next batch can wait. Until all tables are discovered, the run has not caught up.
// onlyLoading is set if more first loads are queued, and no live feed would feel the wait.
func (b *batcher) flushDelay(ticked, discovered, onlyLoading bool) time.Duration {
	pending := &b.ledger.pending
	waited := time.Since(b.last.sent)
	switch {
	case pending.Size() >= b.size, b.ledger.endsBatch, b.resumed != nil:
		return 0 // and the send holds the stream back
	case len(b.out) == cap(b.out):
		return busyDelay
	case pending.Empty():
		if ticked && (waited >= idleDelay || b.stateMoved()) {
			return 0
		}
		return idleDelay
	case pending.Size() >= max(b.size/6, 2*b.last.size):
		return 0 // a backlog's first batches are small, so that the sink can begin
	case b.clock.inBacklog() || len(b.clock.unreached) > 0 && !discovered || onlyLoading:
		return max(0, backlogDelay-waited)
	}
	return max(0, liveDelay-waited)
}

// stateMoved reports whether the state is worth a batch without steps. The position must move on while the
// followed tables are idle, or the source would purge it.
func (b *batcher) stateMoved() bool {
	at := b.ledger.store.Cursors[front]
	return at.Position.FileOffset != b.last.offset || minute(at.Time) != b.last.minute ||
		b.ledger.store.hasUnsavedFeeds() || slices.ContainsFunc(b.ledger.store.all(), b.hasNewStatus)
}

// flush sends the pending steps, with the statuses and the state that they leave. It comes between transactions.
func (b *batcher) flush(ctx context.Context) error {
	store := b.ledger.store
	state, stirred := change.State{}, b.ledger.stirred || minute(store.Cursors[front].Time) != b.last.minute
	if stirred {
		b.addStatuses()
		if err := store.saveSources(state); err != nil {
			return err
		}
	}
	changed, err := store.save()
	if err != nil {
		return err
	}
	maps.Copy(state, changed)
	b.ledger.endsBatch, b.ledger.stirred = false, false
	return b.send(ctx, &change.Batch{State: state, Listed: b.newlyListed()})
}

func (b *batcher) addStatuses() {
	for _, f := range b.ledger.store.all() {
		if b.hasNewStatus(f) {
			f.Status = b.status(f)
			b.ledger.pending.Add(change.Step{Kind: change.KindSetStatus, Feed: f.Target, Status: new(f.Status)})
		}
	}
}

// newlyListed returns a batch's Listed, which is empty unless a day has ended or more shards have been discovered.
func (b *batcher) newlyListed() map[string]string {
	store, days := b.ledger.store, b.ledger.days()
	day := days.Complete(days.Period(store.Cursors[front].Time))
	if len(store.merging.Listed) == b.listed.targets && day == b.listed.day {
		return nil
	}
	b.listed.targets, b.listed.day = len(store.merging.Listed), day
	listed := map[string]string{}
	for _, target := range store.merging.Listed {
		listed[target] = day.Date()
	}
	return listed
}

func (b *batcher) hasNewStatus(f *Feed) bool { return !f.parked && b.status(f) != f.Status }

// flushPart sends the pending steps from inside a transaction. The sink commits them with the batch that ends it.
func (b *batcher) flushPart(ctx context.Context) error { return b.send(ctx, &change.Batch{More: true}) }

func (b *batcher) send(ctx context.Context, batch *change.Batch) error {
	at, size := b.ledger.store.Cursors[front], b.ledger.pending.Size()
	batch.Resumes, b.resumed = b.resumed, nil
	batch.Time = at.Time
	batch.Lag = b.clock.lag()
	if retention := b.source.Retention(); retention > 0 {
		batch.Expires = at.Time.Add(retention)
	}
	steps, err := b.ledger.pending.Take()
	if err != nil {
		return err
	}
	for i := range steps {
		f := b.ledger.store.feeds[steps[i].Feed]
		steps[i].Group = f.Group
		if steps[i].Schema != nil && f.isShard() {
			steps[i].Shard = new(f.Shard)
		}
	}
	batch.Steps = steps

	b.samples.beginBatch(time.Now())
	b.last = sentBatch{sent: time.Now(), size: size, offset: at.Position.FileOffset, minute: minute(at.Time)}
	return send(ctx, b.out, batch)
}
