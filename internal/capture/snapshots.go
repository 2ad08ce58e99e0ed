package capture

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/mysql"
	"cdcd/internal/capture/projection"
	"cdcd/internal/change"
)

// snapshots runs each snapshot on a goroutine of its own, and enters what it reports in the ledger. Package mysql
// has the protocol of reading a table as of a position.
type snapshots struct {
	ledger    *ledger
	source    *mysql.Source
	group     *errgroup.Group
	confirmer *confirmer
	// spaced is set if a feed must pause between re-reads.
	spaced  bool
	reports chan snapshotReport
}

// snapshotJob is what a snapshot began with.
type snapshotJob struct {
	feed    *Feed
	began   time.Time
	privacy *projection.Privacy
	// table is the definition at the feed's cursor.
	table *schema.Table
	// definitionOnly is set for a history of events, which no snapshot of rows can mend.
	definitionOnly bool
	cancel         context.CancelFunc
	// held holds back the first step of a retry, so that one which fails at once changes nothing that users see. For the
	// first load of a shard, it also has the rows as long as they could become one change.KindLoad step.
	held []change.Step
	// isShardLoad is set for such a one.
	isShardLoad bool
}

// maxHeldRows is the most bytes of those.
const maxHeldRows = 4 << 20

// holds reports whether a step joins those that are held back.
func (j *snapshotJob) holds(step *change.Step) bool {
	if step.Kind == change.KindSnapshotBegin {
		return j.isShardLoad || j.feed.trouble != nil
	}
	size := (&change.Batch{Steps: j.held}).Size() + len(step.Rows)
	return j.isShardLoad && j.held != nil && step.Kind == change.KindSnapshotRows && size <= maxHeldRows
}

// snapshotReport is a message from a snapshot to the loop. It has a step, or else it is the last.
type snapshotReport struct {
	job *snapshotJob
	// With a step, result has only the cursor and the progress.
	step   *change.Step
	result mysql.SnapshotResult
	// err is set if it has failed for a cause that concerns no other feed.
	err error
}

func (s *snapshots) start(ctx context.Context, f *Feed) {
	f.on(snapshotStarted)
	if f.trouble == nil {
		s.announce(f)
	}
	ctx, cancel := context.WithCancel(ctx)
	at := s.ledger.store.cursorOf(f)
	job := &snapshotJob{
		feed:           f,
		began:          time.Now(),
		privacy:        s.ledger.store.privacy(),
		table:          at.Catalog.Tables[f.Source],
		definitionOnly: f.Appends() && f.Loaded && !f.Snapshot.Reloads,
		isShardLoad:    f.isShard() && !f.Loaded,
		cancel:         cancel,
	}
	f.job = job
	request := mysql.SnapshotRequest{
		Projector:      s.ledger.store.projector(f),
		At:             at.Clone(),
		Progress:       f.Snapshot.progress(),
		Reason:         f.Snapshot.Reason,
		DefinitionOnly: job.definitionOnly,
		WantsMended:    f.isShard() && f.wasParked,
		Emit: func(step change.Step, at *mysql.Cursor, progress mysql.Progress) error {
			result := mysql.SnapshotResult{At: at, Progress: progress}
			return send(ctx, s.reports, snapshotReport{job: job, step: &step, result: result})
		},
	}
	s.group.Go(func() error {
		defer cancel()
		result, err := s.source.Snapshot(ctx, request)
		if err == nil || errors.As(err, new(projection.Unfollowable)) ||
			errors.Is(err, mysql.ErrLocked) || errors.Is(err, mysql.ErrPurged) {
			err = send(ctx, s.reports, snapshotReport{job: job, result: result, err: err})
		}
		if ctx.Err() != nil {
			return nil // a snapshot that was told to stop has not failed
		}
		return err
	})
}

func (s *snapshots) announce(f *Feed) {
	if progress := f.Snapshot.progress(); progress.After != nil {
		s.ledger.log.Info("going on with a read", "table", f.Source, "rows", progress.Rows)
	} else {
		s.ledger.log.Info("reading table", "table", f.Source, "cause", f.Snapshot.Reason)
	}
}

// receive takes a report. It returns the feed if the source has purged the binlog at its cursor.
func (s *snapshots) receive(report snapshotReport) (purged *Feed) {
	job, f := report.job, report.job.feed
	switch {
	case f.job != job: // the feed has been stopped or replaced
	case report.step == nil:
		s.end(report)
		if errors.Is(report.err, mysql.ErrPurged) {
			return f
		}
	case job.holds(report.step):
		if report.step.Kind == change.KindSnapshotBegin {
			job.held = nil
		}
		job.held = append(job.held, *report.step)
	default:
		s.getUnderWay(f)
		s.release(job, &report.result)
		s.addStep(f, report.step, &report.result)
	}
	return nil
}

// getUnderWay ends the trouble that a snapshot is a retry of, if any.
func (s *snapshots) getUnderWay(f *Feed) {
	if f.trouble != nil {
		s.ledger.clearTrouble(f)
		s.announce(f)
	}
}

// release adds the steps that have been held back.
func (s *snapshots) release(job *snapshotJob, result *mysql.SnapshotResult) {
	for i := range job.held {
		s.addStep(job.feed, &job.held[i], result)
	}
	job.held = nil
}

func (s *snapshots) addStep(f *Feed, step *change.Step, result *mysql.SnapshotResult) {
	s.ledger.store.Cursors[f.Cursor] = result.At
	f.Snapshot.Progress = &result.Progress
	if step.Kind == change.KindSnapshotBegin {
		f.Digest = "" // the sink may take on the snapshot's schema before its rows
	}
	step.Feed = f.Target
	step.Period = f.snapshotPeriod(result.At)
	s.ledger.pending.Add(*step)
}

// end takes a snapshot's last report.
func (s *snapshots) end(report snapshotReport) {
	job, f, store := report.job, report.job.feed, s.ledger.store
	f.job = nil
	if report.err != nil && report.result.Mispredicted { // the next try must not go by the prediction
		store.cursorOf(f).ForgetFamily(f.Source)
		f.Snapshot.Since = min(f.Snapshot.Since, cmp.Or(f.Unconfirmed, f.Snapshot.Since))
		f.Snapshot.Progress = nil
	}
	switch {
	case report.err == nil:
		if f.Loaded && s.spaced { // so that a table is being read for at most half of the time
			f.snapshotAfter = time.Now().Add(max(time.Second, time.Since(job.began)))
		}
		s.getUnderWay(f)
		if !job.isShardLoad {
			s.release(job, &report.result)
		}
		s.finish(job, &report.result)
	case errors.Is(report.err, mysql.ErrLocked):
		s.ledger.awaitLock(f, report.err.Error())
	case errors.Is(report.err, mysql.ErrPurged), job.privacy != store.privacy():
		f.Snapshot.Progress = nil // it is tried again with another cursor, or with what has been learned meanwhile
	default:
		s.ledger.suspend(f, report.err.Error(), time.Since(job.began))
	}
	f.on(snapshotEnded)
	s.ledger.replan = true
}

// finish makes a snapshot the feed's content, and records what could not be made up for.
func (s *snapshots) finish(job *snapshotJob, result *mysql.SnapshotResult) {
	f := job.feed
	s.ledger.store.Cursors[f.Cursor] = result.At
	period, since := s.ledger.period(f), f.Snapshot.Since
	if f.Unconfirmed != 0 && (result.Mispredicted || s.confirmer.departedMispredicted(f)) {
		since = min(since, f.Unconfirmed)
	}
	f.Unconfirmed, f.Inherited = 0, false
	f.Recheck = f.Recheck.overtaken()

	s.sendContent(job, result, since)
	rowsRead := result.Projection != nil && !result.Empty && !job.definitionOnly
	if result.Projection != nil && !rowsRead && (result.Empty || result.Projection.Table.Predicted) {
		s.ledger.markUnconfirmed(f) // the snapshot has not asked the server
	}
	if since == 0 && *f.entry.History.Backfill {
		s.finishBackfill(f, result)
	}

	if since != 0 {
		firstExact := period
		if job.definitionOnly && (result.Skipped || f.Snapshot.Missed) {
			firstExact = period.JustAfter() // the changes themselves are lost, and not just their order
		}
		s.ledger.recordGap(f, f.calendar.Gap(since, firstExact, f.Snapshot.Reason))
	}
	if exactFrom := result.ExactFrom; exactFrom != nil {
		f.ExactFrom = &exactFrom.Position
		const reason = "a change without a full before-image during a read"
		s.ledger.recordGap(f, f.calendar.Gap(period, f.calendar.Period(exactFrom.Time), reason))
	}
	// After a contradiction, the cause may be damage to the history, which a rewind can mend.
	if !f.Snapshot.Contradicted || result.Skipped {
		f.ReplayableFrom = f.calendar.Day(period).JustAfter()
	}
	f.Snapshot = snapshotOrder{}
}

// sendContent adds the step that ends a snapshot. since is the first period in doubt.
func (s *snapshots) sendContent(job *snapshotJob, result *mysql.SnapshotResult, since change.Period) {
	f, p := job.feed, result.Projection
	switch {
	case job.definitionOnly && p != nil:
		s.ledger.define(f, p)
	case p == nil && !f.Loaded && since != 0 && job.table.Known():
		// The table came and went unread, and its gap needs a history.
		if first, err := s.ledger.store.projector(f).Project(job.table); err == nil {
			s.ledger.define(f, first)
		}
		f.projection = nil
	case p == nil || result.Empty:
		s.ledger.truncate(f, p)
	default:
		step := f.step(change.KindSnapshotEnd, f.snapshotPeriod(result.At))
		step.Gap = f.Snapshot.Checks.gap(f.calendar, s.ledger.period(f))
		s.sendEnd(job, step)
		s.ledger.endsBatch = s.ledger.endsBatch || f.Loaded
		f.setPlain(p.Table, result.Progress.Plain, result.At.Time)
		f.projection = p
		f.Digest = p.Digest()
		s.ledger.store.rememberLayout(f, p)
		s.ledger.noteLoaded(f, step.Period)
		s.ledger.log.Info("table read",
			"table", f.Source, "rows", result.Progress.Rows, "from", f.calendar.Day(step.Period).Date())
	}
}

// sendEnd adds the last step of a snapshot or, if all the others have been held back, what stands in for them all.
func (s *snapshots) sendEnd(job *snapshotJob, end change.Step) {
	if job.held == nil {
		s.ledger.pending.Add(end)
		return
	}
	define, load := job.feed.step(change.KindDefine, end.Period), job.feed.step(change.KindLoad, end.Period)
	define.Schema = job.held[0].Schema
	for _, step := range job.held[1:] {
		load.Rows = append(load.Rows, step.Rows...)
	}
	s.ledger.pending.Add(define)
	s.ledger.pending.Add(load)
}

// finishBackfill is for a first load as of the oldest binlog.
func (s *snapshots) finishBackfill(f *Feed, result *mysql.SnapshotResult) {
	f.Created = f.Created || result.Created && !result.Mispredicted
	if (result.Undone || result.Empty || result.Projection == nil) && !f.Appends() {
		// Its rows now come from the binlog, which lacks any write that was not logged.
		found := surprise{Reason: "a backfill is checked against the source", Since: s.ledger.period(f)}
		f.Recheck = f.Recheck.with(recheck{surprise: found})
	}
	if result.Skipped {
		s.ledger.log.Info("backfill can go back no further",
			"table", f.Source, "day", s.ledger.today(f).Date(), "cause", result.Obstacle)
	}
}
