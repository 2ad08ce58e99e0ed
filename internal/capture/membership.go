package capture

import (
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"time"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// membership decides on which days a table is a shard of a merged history.
//
// Invariant: a shard's rows count from the day on which it appears, or from the history's first load, up to the day on
// which it goes. An edit of "skip:" counts for the source's time when the file was read, however far capture lags.
//
// Order:
//  1. A run that finds the skips edited notes that time. Each feed that is to leave or to come back gets it as its
//     SwitchAt. Patterns that are no longer skipped stay in force until then, for the tables that have no feed yet.
//  2. Just before a cursor's time passes such a one, it stops there, and the feeds at that cursor switch.
//  3. A shard that has appeared is read as of any position in that period, so it floats with the front cursor. Just
//     before that leaves the period, the shard gets a copy.
//
// Reason: a resharding is one edit, which takes rows from old shards and gives them to new ones, perhaps at another
// source. If the two did not count for the same day, that day would have the rows twice or not at all.
type membership struct {
	ledger   *ledger
	registry *registry
	// switching holds the feeds that have a SwitchAt, and floating the shards that float, as of the last plan.
	switching, floating []*Feed
}

// merging is what is stored of that.
type merging struct {
	// Founders holds, for the target of each merged entry, the sources whose shards make up its first load.
	Founders map[string][]string `json:"founders,omitempty"`
	// Listed holds the targets whose shards at this source have been discovered. Any more are new.
	Listed []string `json:"listed,omitempty"`

	// Digest identifies the merged entries with their skips, which Skips lists. Edited is when they last changed.
	Digest string   `json:"digest,omitempty"`
	Skips  []string `json:"skips,omitempty"`
	Edited int64    `json:"edited,omitempty"`
	// Lifted holds the skips that have been taken out, in order, until capture has come to that time.
	Lifted []liftedSkips `json:"lifted,omitempty"`
}

type liftedSkips struct {
	Patterns []string `json:"patterns"`
	At       int64    `json:"at"`

	names config.NameSet
}

// noteEdit compares the skips with the stored ones. now is the source's time.
func (m *merging) noteEdit(cfg *config.Config, now time.Time) {
	var skips []string
	digest := sha256.New()
	for _, entry := range cfg.Tables {
		if entry.Merged || entry.Skip != nil {
			_, _ = fmt.Fprintf(digest, "%q %q %q\n", entry.Name, entry.Into, entry.Skip)
			skips = append(skips, entry.Skip...)
		}
	}
	sum := fmt.Sprintf("%.8x", digest.Sum(nil))
	if sum == m.Digest || m.Digest == "" && skips == nil {
		return
	}
	// The source may have been out of reach since the file was read.
	m.Edited = now.Add(-time.Since(cfg.ReadAt)).Unix()
	lifted := slices.DeleteFunc(m.Skips, func(pattern string) bool { return slices.Contains(skips, pattern) })
	if len(lifted) > 0 {
		m.Lifted = append(m.Lifted, liftedSkips{Patterns: lifted, At: m.Edited})
	}
	m.Digest, m.Skips = sum, skips
}

// isHeldBack reports whether a table that is now selected was still skipped at the front cursor.
func (r *registry) isHeldBack(name schema.Name) bool {
	cfg, lifted := r.source.Config, r.ledger.store.merging.Lifted
	for i := range lifted {
		if lifted[i].names == nil {
			lifted[i].names = cfg.NameSet(lifted[i].Patterns)
		}
		if lifted[i].names.Has(cfg.SourceName, name.Database, name.Table) {
			return true
		}
	}
	return false
}

// setSkipped takes what the configuration says of a shard.
func (s *store) setSkipped(f *Feed, skips bool) {
	switch {
	case skips == f.Skipped:
		f.SwitchAt = 0
	case skips && !f.Loaded && f.Shard.Joins == "": // no day has completed, so it is no part of the first load
		f.Skipped, f.SwitchAt, f.Snapshot, f.Cursor = true, 0, snapshotOrder{}, front
		f.on(switched)
	case f.SwitchAt == 0:
		f.SwitchAt = max(s.merging.Edited, s.cursorOf(f).Time.Unix())
	}
}

// joinsOn returns the day on which a shard that is found at a time joins its history, or "" if it is part of the first
// load.
func (r *registry) joinsOn(f *Feed, at time.Time) string {
	store, target := r.ledger.store, f.entry.Target
	isOwn := func(name string) bool { return slices.Contains(store.introduction.Names, name) }
	if !slices.Contains(store.merging.Listed, target) && slices.ContainsFunc(store.merging.Founders[target], isOwn) &&
		!r.hadHistory[f.entry.Into] {
		return ""
	}
	return f.calendar.Day(f.calendar.Period(at)).Date()
}

// review finds the feeds that wait for a time.
func (m *membership) review() {
	m.switching, m.floating = nil, nil
	for _, f := range m.ledger.store.all() {
		if f.SwitchAt != 0 && !f.parked && f.entry != nil {
			m.switching = append(m.switching, f)
		}
		if f.Snapshot.Floats && f.Cursor == front {
			m.floating = append(m.floating, f)
		}
	}
}

// beforeTime comes before a cursor moves on to a time. It reports whether any feed has left the cursor, or joined it.
func (m *membership) beforeTime(cursor int, next time.Time) (moved bool) {
	at := m.ledger.store.Cursors[cursor]
	for due := m.nextSwitch(cursor); due <= next.Unix(); due = m.nextSwitch(cursor) {
		if then := time.Unix(due, 0); then.After(at.Time) {
			if cursor == front {
				m.pin(then)
				m.ledger.noteDayStart(then)
			}
			at.Time = then
		}
		m.switchAt(cursor, due)
		moved = true
	}
	if cursor == front {
		m.pin(next)
	}
	return moved
}

// onCaughtUp is for a front cursor that has passed all that was committed when the file was read. An edit of the same
// day need not wait for its very second, which a replica's time may take a while to reach.
func (m *membership) onCaughtUp() {
	store, days := m.ledger.store, m.ledger.days()
	now := store.Cursors[front].Time
	bringForward := func(due *int64) {
		if *due > now.Unix() && days.Period(time.Unix(*due, 0)) == days.Period(now) {
			*due = now.Unix()
		}
	}
	for _, f := range m.switching {
		bringForward(&f.SwitchAt)
	}
	for i := range store.merging.Lifted {
		bringForward(&store.merging.Lifted[i].At)
	}
	m.beforeTime(front, now)
}

// switchesAt reports whether it is a cursor's time that a feed waits for. One that cannot get on, perhaps for the very
// cause for which it is skipped, does not wait for its own.
func (f *Feed) switchesAt(cursor int) bool {
	if f.stopped() || f.wasParked && f.wantsSnapshot() {
		return f.SwitchAt != 0 && cursor == front
	}
	return f.SwitchAt != 0 && f.Cursor == cursor && f.state != snapshotting
}

// nextSwitch returns the first time that something waits for at a cursor, or else one that never comes.
func (m *membership) nextSwitch(cursor int) int64 {
	due := int64(math.MaxInt64)
	for _, f := range m.switching {
		if f.switchesAt(cursor) {
			due = min(due, f.SwitchAt)
		}
	}
	if lifted := m.ledger.store.merging.Lifted; cursor == front && len(lifted) > 0 {
		due = min(due, lifted[0].At)
	}
	return due
}

func (m *membership) switchAt(cursor int, due int64) {
	store := m.ledger.store
	for _, f := range m.switching {
		switch {
		case !f.switchesAt(cursor) || f.SwitchAt > due:
		case f.Skipped:
			m.comeBack(f)
		default:
			m.leave(f, cursor)
		}
	}
	if lifted := store.merging.Lifted; cursor == front && len(lifted) > 0 && lifted[0].At <= due {
		store.merging.Lifted = lifted[1:]
		m.registry.admitUnskipped()
	}
	m.review()
	m.ledger.replan = true
}

// leave closes a shard's chains as of a cursor.
func (m *membership) leave(f *Feed, cursor int) {
	l := m.ledger
	f.SwitchAt, f.Unconfirmed = 0, 0 // as with a table that is dropped, nothing is left to confirm DDL by
	firstOpen, caughtUp := f.firstOpenPeriod(l.store.cursorOf(f)), f.Cursor == cursor
	l.halt(f, foundRuledOut)
	f.Cursor, f.trouble, f.straggling = cursor, nil, false
	if !caughtUp || f.wantsSnapshot() || f.Recheck.Certain {
		l.recordGap(f, f.calendar.Gap(firstOpen, l.period(f), "it was skipped before it had caught up"))
	}
	if f.Loaded {
		m.registry.announceRestating(f)
		if f.Appends() && f.projection == nil { // it lists the end of its rows as a change, which needs a schema
			m.project(f)
		}
		l.truncate(f, nil)
	}
	f.ReplayableFrom = l.today(f).JustAfter()
	l.log.Info("shard skipped", "table", f.Source, "from", l.today(f).Date())
	f.Skipped, f.Cursor, f.Snapshot, f.Recheck, f.ExactFrom = true, front, snapshotOrder{}, recheck{}, nil
	f.on(switched)
}

// project defines a feed that has not been followed in this run yet, if its table allows.
func (m *membership) project(f *Feed) {
	store := m.ledger.store
	if table := store.cursorOf(f).Catalog.Tables[f.Source]; table.Known() {
		if p, err := store.projector(f).Project(table); err == nil {
			m.ledger.define(f, p)
		}
	}
}

// comeBack has a shard read as of the front cursor.
func (m *membership) comeBack(f *Feed) {
	f.Skipped, f.SwitchAt, f.Cursor = false, 0, front
	f.on(switched)
	if !f.Loaded {
		f.Shard.Joins = f.calendar.Day(m.ledger.period(f)).Date()
	}
	const reason = "it is no longer skipped"
	f.orderSnapshot(snapshotOrder{Reason: reason, Since: m.ledger.period(f), Floats: true, Reloads: true})
	m.registry.stopIfRuledOut(f)
}

// pin leaves behind the floating shards whose period the front cursor is about to leave.
func (m *membership) pin(next time.Time) {
	store, pinned := m.ledger.store, front
	if len(m.floating) == 0 || minute(next) == minute(store.Cursors[front].Time) {
		return
	}
	for _, f := range m.floating {
		if !f.Snapshot.Floats || f.Cursor != front || f.calendar.Period(next) == f.Snapshot.Since {
			continue
		}
		if pinned == front {
			pinned = store.addCursor(store.Cursors[front].Clone())
		}
		f.Cursor, f.Snapshot.Floats = pinned, false
		m.ledger.replan = true
	}
}

// admitUnskipped gives feeds to the shards that have been held back, as of the front cursor.
func (r *registry) admitUnskipped() {
	at := r.ledger.store.Cursors[front]
	for _, name := range at.Catalog.Names() {
		for _, f := range r.enlist(name, front) {
			if f.Shard.Joins != "" && f.state == absent {
				f.orderSnapshot(f.firstLoad(f.calendar, at.Time))
			}
		}
	}
	r.discovered = false
}

// markUnusual has the shards of a first load wait for the others if they are not of the usual kind.
func (s *store) markUnusual(shards []*Feed, catalog *schema.Catalog) {
	feeds, schemas := map[string][]*Feed{}, map[string][]*change.Schema{}
	for _, f := range shards {
		if p, err := s.projector(f).Project(catalog.Tables[f.Source]); err == nil { // any other stops by itself
			feeds[f.entry.Into] = append(feeds[f.entry.Into], f)
			schemas[f.entry.Into] = append(schemas[f.entry.Into], p.Schema)
		}
	}
	for history, own := range feeds {
		for n, usual := range chain.Usual(schemas[history]) {
			own[n].yields = !usual
		}
	}
}
