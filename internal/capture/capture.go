// Package capture turns the source into one ordered stream of batches: first loads, changes, schema changes,
// re-reads and the passing of days. It knows nothing of where the batches go, and resumes from the state that the
// last one stored.
//
// Start with Feed and its states. One goroutine, the loop in this file, owns all feeds, and calls on these parts:
//
//   - registry matches the configuration with the source's tables, and gives each a feed.
//   - scheduler decides which feeds are read, and gives a track to each cursor that moves, by package schedule.
//   - snapshots reads tables in the background.
//   - follower turns each transaction into steps.
//   - clock completes days, confirmer checks what DDL did, and rechecker looks for changes that the binlog lacks.
//   - membership decides when shards come and go, and peers holds the source against the pipeline's others.
//   - batcher sends the steps, with the state that they leave.
//
// They share the ledger. Package mysql does all their talking to the source.
package capture

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/mysql"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// Options say how to run.
type Options struct {
	// Once ends the run when all that was committed before it is captured.
	Once bool
	// NewSource accepts a server that the state did not come from.
	NewSource bool
	// Unencodable holds the feeds whose changes an earlier run could not put into a batch, with the reasons.
	Unencodable map[change.FeedID]string
	// Parked holds the feeds that the sink has parked, and Handovers tells of those that it parks or hands back later.
	// Both are for a pipeline without Kafka.
	Parked    map[change.FeedID]change.Trouble
	Handovers <-chan Handover
	// Redefined, if set, is told of each parked feed whose table has had DDL, which may have been the fix.
	Redefined func(change.FeedID)
	// Mispredicted holds the DDL after which the sink has found a history to differ from its samples.
	Mispredicted map[change.Misprediction]bool
	// Contradicted, if set, returns the latest episode of contradictions of each feed that has had any.
	Contradicted func() map[change.FeedID]int64
	// Lanes is the number of independent appliers.
	Lanes int
	// Peers, if set, returns the states of the pipeline's other sources.
	Peers func(context.Context) ([]change.State, error)
	// Sharing is the number of sources that the process captures, which divide its memory.
	Sharing int
}

// Run captures from a stored state until ctx ends or, with Once, until it has caught up.
func Run(
	ctx context.Context, cfg *config.Config, stored change.State, options Options, out chan<- *change.Batch,
	log *slog.Logger,
) error {
	store, err := loadStore(stored)
	if err != nil {
		return err
	}
	source, err := mysql.Open(ctx, cfg.KeepMerged(store.mergedHistories()))
	if err != nil {
		return err
	}
	defer source.Close()
	first, err := source.Tick(ctx)
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	shared := &ledger{store: store, log: log, zone: cfg.Zone, replan: true}
	l := newLoop(shared, source, group, first, options, out)
	group.Go(func() error { return l.run(ctx) })
	if err := group.Wait(); !errors.Is(err, errFinished) {
		return err
	}
	return nil
}

// errFinished ends the goroutines of a run that has caught up.
var errFinished = errors.New("finished")

// errLoggingChanged starts capture afresh, since only a start stops and resumes feeds for that cause.
var errLoggingChanged = errors.New("source: it has begun or ceased to keep changes out of its binlog")

// loop is one run against one server.
type loop struct {
	ledger *ledger
	source *mysql.Source
	group  *errgroup.Group
	once   bool
	// goal is the end of the binlog when the run began.
	goal      mysql.Position
	handovers <-chan Handover

	registry   *registry
	scheduler  *scheduler
	snapshots  *snapshots
	follower   *follower
	clock      *clock
	confirmer  *confirmer
	rechecker  *rechecker
	batcher    *batcher
	membership *membership
	peers      *peers
}

func newLoop(
	shared *ledger, source *mysql.Source, group *errgroup.Group, first mysql.Tick, options Options,
	out chan<- *change.Batch,
) *loop {
	l := &loop{ledger: shared, source: source, group: group, once: options.Once, goal: first.Head}
	l.handovers = options.Handovers
	l.registry = &registry{
		ledger:      shared,
		source:      source,
		first:       first,
		unencodable: options.Unencodable,
		parked:      maps.Clone(options.Parked),
		newSource:   options.NewSource,
		redefined:   options.Redefined,
		kept:        map[change.FeedID]func(){},
		unknown:     map[schema.Name]bool{},
		hadHistory:  shared.store.mergedHistories(),
		groups:      map[string]int{},
	}
	l.membership = &membership{ledger: shared, registry: l.registry}
	l.peers = &peers{ledger: shared, source: source, read: options.Peers}
	l.clock = newClock(shared, l.membership, first)
	l.rechecker = &rechecker{ledger: shared, source: source, clock: l.clock, contradicted: options.Contradicted}
	l.confirmer = &confirmer{
		ledger:       shared,
		source:       source,
		group:        group,
		mispredicted: options.Mispredicted,
		evidence:     map[change.FeedID]*mysql.Evidence{},
		findings:     make(chan finding),
	}
	l.snapshots = &snapshots{
		ledger:    shared,
		source:    source,
		group:     group,
		confirmer: l.confirmer,
		spaced:    !options.Once,
		reports:   make(chan snapshotReport),
	}
	l.scheduler = &scheduler{
		ledger:     shared,
		source:     source,
		group:      group,
		snapshots:  l.snapshots,
		registry:   l.registry,
		membership: l.membership,
		lanes:      max(1, options.Lanes),
	}
	l.batcher = &batcher{ledger: shared, source: source, clock: l.clock, out: out}
	l.batcher.size = max(catchUpSize, batchMemory/max(1, options.Sharing))
	l.batcher.samples.beginBatch(time.Now())
	l.follower = &follower{
		ledger:     shared,
		source:     source,
		clock:      l.clock,
		registry:   l.registry,
		batcher:    l.batcher,
		membership: l.membership,
		translator: source.NewTranslator(),
		nets:       map[*Feed]*mysql.NetRows{},
	}
	return l
}

func (l *loop) run(ctx context.Context) error {
	if err := l.peers.introduce(ctx); err != nil {
		return err
	}
	if err := l.registry.resume(ctx); err != nil {
		return err
	}
	l.rechecker.answerContradictions()
	ticks := make(chan mysql.Tick)
	l.group.Go(func() error { return keepTicking(ctx, l.source, ticks) })
	// This starts the stream. A feed may also need confirming before the first transaction.
	if err := l.onPositionReached(ctx); err != nil {
		return err
	}

	flushTimer := time.NewTimer(0)
	for {
		ticked, err := l.next(ctx, ticks, flushTimer.C)
		if err != nil {
			return err
		}
		if err := l.onPositionReached(ctx); err != nil {
			return err
		}
		finished := l.once && l.finished()
		if finished || ticked && time.Since(l.clock.began) > vetAfter {
			if err := l.peers.vet(ctx); err != nil {
				return err
			}
			l.ledger.stirred = true
		}
		delay := l.batcher.flushDelay(ticked, l.registry.discovered, len(l.scheduler.next) > 0 && !l.hasLiveFeeds())
		if finished || delay == 0 {
			if err := l.batcher.flush(ctx); err != nil {
				return err
			}
		} else if !l.ledger.pending.Empty() {
			flushTimer.Reset(delay)
		}
		if finished {
			return errFinished
		}
	}
}

// next waits for something to happen, and deals with it.
func (l *loop) next(ctx context.Context, ticks <-chan mysql.Tick, flushDue <-chan time.Time) (ticked bool, err error) {
	tracks, wasStirred := l.scheduler.tracks, l.ledger.stirred
	l.ledger.stirred = true
	select {
	case t := <-tracks[0].stream.Transactions:
		l.ledger.stirred = wasStirred
		return false, l.drain(ctx, tracks[0], t)
	case t := <-l.catchUp(1):
		return false, l.drain(ctx, tracks[1], t)
	case t := <-l.catchUp(2):
		return false, l.drain(ctx, tracks[2], t)
	case tick := <-ticks:
		return true, l.onTick(ctx, tick)
	case report := <-l.snapshotReports():
		return false, l.onSnapshotReport(ctx, report)
	case found := <-l.confirmer.findings:
		l.confirmer.receive(found)
		return false, nil
	case handover := <-l.handovers:
		return false, l.onHandover(ctx, handover)
	case <-flushDue:
		l.ledger.stirred = wasStirred
		return false, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// catchUp returns the transactions of a track behind the front one, or nil if there is none that may go on now.
func (l *loop) catchUp(n int) <-chan *mysql.Transaction {
	tracks := l.scheduler.tracks
	if n >= len(tracks) || tracks[n].looking || l.ledger.pending.Size() >= l.batchLimit(tracks[n]) {
		return nil
	}
	return tracks[n].stream.Transactions
}

// snapshotReports returns nil while the batch has its share of snapshots' rows. In a backlog there is no such share:
// the front stream fills every batch, and would leave them none.
func (l *loop) snapshotReports() <-chan snapshotReport {
	if l.hasLiveFeeds() && !l.clock.inBacklog() && l.ledger.pending.Size() >= catchUpSize {
		return nil
	}
	return l.snapshots.reports
}

// hasLiveFeeds reports whether the time that a batch takes to apply adds to some feed's lag.
func (l *loop) hasLiveFeeds() bool { return !l.once && len(l.scheduler.front().index.byTable) > 0 }

// batchLimit returns the size up to which a track may fill a batch. The feeds at the front wait for that batch too.
func (l *loop) batchLimit(t *track) int {
	if t.id == front || !l.hasLiveFeeds() {
		return l.batcher.size
	}
	return catchUpSize
}

// drain follows a track's transaction and those queued behind it, until something else needs doing.
func (l *loop) drain(ctx context.Context, track *track, t *mysql.Transaction) error {
	l.ledger.serve(track)
	defer l.ledger.serve(l.scheduler.front())
	for queued := len(track.stream.Transactions); ; queued-- {
		if t.Restart != mysql.NoRestart {
			if err := l.rechecker.onSourceRestart(ctx, t.Restart == mysql.AfterCrash); err != nil {
				return err
			}
		}
		l.ledger.afterGoal = l.once && track.cursor.Position.Covers(l.goal)
		if err := l.follower.follow(ctx, t); err != nil {
			return err
		}
		track.stream.Release(t)
		if track.passed() {
			l.ledger.replan = true
		}
		if queued == 0 || l.ledger.replan || l.ledger.pending.Size() >= l.batchLimit(track) {
			return nil
		}
		t = <-track.stream.Transactions
	}
}

func (l *loop) onSnapshotReport(ctx context.Context, report snapshotReport) error {
	f := report.job.feed
	endsFirstLoad := report.step == nil && report.err == nil && f.job == report.job && !f.Loaded
	if purged := l.snapshots.receive(report); purged != nil {
		return l.registry.skipPurged(ctx, purged.Cursor)
	}
	if endsFirstLoad && l.scheduler.startNext(ctx, f) {
		l.ledger.replan = false // nothing but this report has asked for it
	}
	return nil
}

func (l *loop) onTick(ctx context.Context, tick mysql.Tick) error {
	if tick.Logging != l.clock.latest.Logging {
		return errLoggingChanged
	}
	l.clock.receive(tick)
	l.rechecker.answerContradictions()
	if l.scheduler.snapshotsWaiting { // the time of one may have come
		l.ledger.replan = true
	}
	return l.registry.retryDue(ctx, l.once)
}

// onHandover leaves a feed to the sink, or takes it back.
func (l *loop) onHandover(ctx context.Context, handover Handover) error {
	if !handover.Back {
		l.registry.leave(ctx, handover)
		return nil
	}
	// The sink passes over the feed's steps up to the batch that resumes it.
	if err := l.batcher.flush(ctx); err != nil {
		return err
	}
	for id, position := range handover.Feeds {
		delete(l.confirmer.evidence, id)
		l.batcher.resumed = append(l.batcher.resumed, id)
		if err := l.registry.takeBack(ctx, id, position); err != nil {
			return err
		}
	}
	return nil
}

// onPositionReached does all that waits for a stream to get somewhere. Each part may give the others more to do.
func (l *loop) onPositionReached(ctx context.Context) error {
	for {
		for l.ledger.replan {
			l.scheduler.schedule(ctx)
		}
		if err := l.confirmTracks(ctx); err != nil {
			return err
		}
		if l.ledger.replan {
			continue
		}
		if !l.scheduler.atFront() || !l.clock.reachTick() {
			return nil
		}
		// The front stream has caught up with a recent sample of the source.
		l.rechecker.startDue()
		if !l.registry.discovered {
			if err := l.registry.discover(ctx); err != nil {
				return err
			}
		}
		l.ledger.shortenKeeps()
	}
}

// confirmTracks checks what each track's feeds have been waiting for, until that needs a new plan.
func (l *loop) confirmTracks(ctx context.Context) error {
	defer l.ledger.serve(l.scheduler.front())
	for _, t := range l.scheduler.tracks {
		l.ledger.serve(t)
		if err := l.confirmer.confirm(ctx, t); err != nil || l.ledger.replan {
			return err
		}
		t.index.noteExact()
	}
	return nil
}

// finished reports whether a single run has done all that it can.
func (l *loop) finished() bool {
	caughtUp := l.registry.discovered && l.scheduler.joined() && l.ledger.running.Position.Covers(l.goal)
	if !caughtUp || len(l.scheduler.next) > 0 || l.confirmer.awaitsDDL() || l.clock.awaitsHeartbeat() {
		return false
	}
	for _, f := range l.ledger.store.all() {
		switch {
		case f.state == snapshotting,
			f.state == queued && !f.Snapshot.afterGoal,
			!f.stopped() && f.ExactFrom != nil && f.Cursor == l.ledger.runningID,
			f.awaitsLock(),
			l.rechecker.due(f):
			return false
		}
	}
	return true
}

func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
