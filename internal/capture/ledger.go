package capture

import (
	"log/slog"
	"slices"
	"time"

	"cdcd/internal/capture/cascade"
	"cdcd/internal/capture/mysql"
	"cdcd/internal/capture/projection"
	"cdcd/internal/chain"
	"cdcd/internal/chain/collapse"
	"cdcd/internal/change"
)

// ledger holds the feeds together with the steps that they have yet to send, and has the actions that change both.
// The two leave in one batch, so a stored feed always describes what its history holds.
type ledger struct {
	store   *store
	pending collapse.Log
	log     *slog.Logger
	zone    *time.Location

	// running is the cursor of the track that is being served, with its ID and its index. Between two transactions
	// that is the front one.
	running   *mysql.Cursor
	runningID int
	index     *streamIndex
	// endsBatch is set once a step has changed a history's columns. Readers wait for such a batch, so it is kept short.
	endsBatch bool
	// replan is set when the scheduler must run before the next transaction.
	replan bool
	// stirred is set when more has happened since the last batch than rows being followed, so that any feed may have
	// another status.
	stirred bool
	// afterGoal is set once a single run is past the point at which it is to end.
	afterGoal bool
}

func (l *ledger) serve(t *track) { l.running, l.runningID, l.index = t.cursor, t.id, t.index }

func (l *ledger) days() chain.Calendar { return chain.Calendar{Zone: l.zone, Grain: "day"} }

// period returns the period at a feed's cursor, and today the day there.
func (l *ledger) period(f *Feed) change.Period { return f.calendar.Period(l.store.cursorOf(f).Time) }
func (l *ledger) today(f *Feed) change.Period  { return l.days().Period(l.store.cursorOf(f).Time) }

// inStream reports whether a feed takes the changes that the stream is passing.
func (l *ledger) inStream(f *Feed) bool { return f.state == streaming && f.Cursor == l.runningID }

// requestSnapshot takes a feed out of the stream, to be read as of its cursor.
func (l *ledger) requestSnapshot(f *Feed, reason string) {
	if f.wantsSnapshot() || f.Skipped {
		return
	}
	f.orderSnapshot(snapshotOrder{Reason: reason, Since: l.period(f), Missed: true, afterGoal: l.afterGoal})
	l.replan = true
}

// onUnloggedChange is for rows that changed without the binlog saying how. A snapshot makes up for that, unless the
// feed keeps the changes themselves.
func (l *ledger) onUnloggedChange(f *Feed, reason string) {
	if !f.Appends() {
		l.requestSnapshot(f, reason)
	} else if f.state == streaming {
		period := l.period(f)
		l.recordGap(f, f.calendar.Gap(period, period.JustAfter(), reason))
	}
}

// recordGap lists some days as approximate. The gap may be nil.
func (l *ledger) recordGap(f *Feed, gap *change.Gap) {
	if gap == nil || gap.Last < f.Shard.Joins {
		return
	}
	gap.First = max(gap.First, f.Shard.Joins) // a shard is known to have had no rows before
	if f.lastGap != nil && *gap == *f.lastGap {
		return
	}
	l.log.Error("days are approximate; see cdcd.gaps",
		"table", f.Source, "first", gap.First, "last", gap.Last, "cause", gap.Reason)
	f.lastGap = gap
	step := f.step(change.KindRecordGap, l.period(f))
	step.Gap = gap
	l.pending.Add(step)
}

// truncate ends every row of a history. The feed goes on with a projection or, given nil, its table is gone.
func (l *ledger) truncate(f *Feed, next *projection.Projection) {
	at := l.store.cursorOf(f)
	switch {
	case !f.Loaded:
	case !f.Appends():
		l.pending.Add(f.step(change.KindTruncate, l.period(f)))
	case f.projection != nil:
		event := collapse.Change{Op: change.OpTruncate, Number: at.Time.UnixMicro()}
		l.pending.Put(f.Target, f.projection.Schema, l.period(f), event)
	}
	f.projection = nil
	if next == nil {
		return
	}
	// Every value of an empty table is plain. A history that has given up on that waits for its next snapshot.
	if f.Plain.of(next.Table) == nil && (!f.Loaded || f.Plain != nil) {
		f.setPlain(next.Table, cascade.TextColumns(next), at.Time)
	}
	l.define(f, next)
}

// define has a feed follow a projection, and sends its schema unless the sink has it.
func (l *ledger) define(f *Feed, p *projection.Projection) {
	l.store.rememberLayout(f, p)
	// A column that is no longer watched cannot be known to stay plain.
	watched := cascade.TextColumns(p)
	plain := slices.DeleteFunc(slices.Clone(f.Plain.of(p.Table)), func(id int) bool {
		return !slices.Contains(watched, id)
	})
	f.setPlain(p.Table, plain, l.store.cursorOf(f).Time)

	f.projection = p
	digest := p.Digest()
	if f.Loaded && f.Digest == digest {
		return
	}
	step := f.step(change.KindDefine, l.period(f))
	step.Schema = p.Schema
	l.pending.Add(step)
	l.endsBatch = l.endsBatch || f.Loaded
	f.Digest = digest
	l.noteLoaded(f, step.Period)
}

// noteLoaded is for a step that gives a history its content, from a period on.
func (l *ledger) noteLoaded(f *Feed, period change.Period) {
	if !f.Loaded {
		f.Loaded = true
		f.First = period
		f.on(historyCreated)
	}
}

// markUnconfirmed notes that a feed's history rests on DDL from its cursor on. confirm.go takes it from there.
func (l *ledger) markUnconfirmed(f *Feed) {
	if f.Unconfirmed == 0 {
		f.Unconfirmed = l.period(f)
	}
}
