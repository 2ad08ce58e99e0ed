package capture

import (
	"maps"
	"slices"
	"time"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/mysql"
	"cdcd/internal/capture/projection"
	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// Feed is one writer of a history: a source table, with its own state, definition, position and complete day. A
// table that is listed twice has two feeds. feedstate.go describes a feed's life.
type Feed struct {
	record
	// saved is the record as last stored.
	saved record

	state feedState
	// trouble is why the feed is stopped. It lasts through a retry, until that has got anywhere.
	trouble *trouble
	// straggling is set from a stop until the feed has caught up. Its relatives do not wait for it meanwhile.
	straggling bool
	// parked is set while the sink has the feed's position and status, and tied while it waits for a relative.
	parked, tied bool
	// wasParked is set if its record comes from the sink's parking, where it may have been stopped.
	wasParked bool
	// yields is set for a shard that is unlike most others, and so must not be the one that defines their history.
	yields bool
	// job is its snapshot, while that runs.
	job *snapshotJob

	// formerRules are those that the history was built with, from a change of options until that has been followed.
	formerRules *projection.Rules
	// entry is nil once the table has left the configuration.
	entry    *config.Table
	calendar chain.Calendar
	// projection is the table as it is being followed; nil if it does not exist, or has yet to be looked at.
	projection *projection.Projection
	// sampled is set if a before-image must be what the open version is.
	sampled bool
	// lastGap keeps one gap from being recorded for every row.
	lastGap *change.Gap
	// snapshotAfter spaces re-reads, so that frequent causes share one.
	snapshotAfter time.Time
	// expected is what the last DDL was taken to do, and confirmAfter is when a locked table is next looked at.
	expected     *expectation
	confirmAfter time.Time
}

// record is what is stored of a feed. A feed is saved whenever its record differs from the last one saved, by ==.
// So what a record points to is never changed, only replaced.
type record struct {
	*projection.Rules
	// Layout is the source table as last followed, if any column is excluded.
	Layout *projection.Layout `json:"Seen,omitempty"`
	// Group numbers feeds so that those tied by cascades share an applier.
	Group  int `json:"Group"`
	Cursor int `json:"Cursor"`

	// Shard is zero unless the feed writes a merged history. Skipped is set while "skip:" is in force for it, and
	// SwitchAt is the source's time, in Unix seconds, at which that is to change.
	Shard    change.Shard `json:"Shard,omitzero"`
	Skipped  bool         `json:"Skipped,omitempty"`
	SwitchAt int64        `json:"SwitchAt,omitempty"`

	// Loaded is set once the history has held the source's content.
	Loaded bool `json:"Loaded"`
	// First is the period in which the history begins; 0 if that was not noted.
	First change.Period `json:"First,omitempty"`
	// Created is set if the binlog showed the table's creation.
	Created bool `json:"Created,omitempty"`
	// Digest is that of the schema last sent, and Status is the status last sent.
	Digest string        `json:"Shape"`
	Status change.Status `json:"Status"`

	// Snapshot is set while the stream alone cannot say what the table holds.
	Snapshot snapshotOrder `json:"Read,omitzero"`
	// ExactFrom is set if a change without a before-image raced with the last snapshot. The history is exact once
	// the stream passes this position.
	ExactFrom *mysql.Position `json:"Settles,omitempty"`
	// Recheck is a snapshot that waits until the stream has caught up.
	Recheck recheck `json:"Recheck,omitzero"`
	// Answered is the last episode of contradictions that was given a recheck, and Rechecked is the day of that.
	Answered  int64         `json:"Answered,omitempty"`
	Rechecked change.Period `json:"Rechecked,omitempty"`

	// Unconfirmed is the first period that rests on DDL which the server has yet to confirm. Inherited is set while
	// that is a definition which a release of format 1 stored.
	Unconfirmed change.Period `json:"Unconfirmed,omitempty"`
	Inherited   bool          `json:"Inherited,omitempty"`
	// Undated is the period that has been given commits whose own time could not be believed.
	Undated change.Period `json:"Undated,omitempty"`
	// Shortened is a shorter "keep:" that is not yet in force.
	Shortened *shortenedKeep `json:"Shortened,omitempty"`
	// Unlogged is what the source kept out of its binlog when that stopped the feed.
	Unlogged *mysql.Logging `json:"Unlogged,omitempty"`

	// A rewind can go back to any day that begins at or after ReplayableFrom. The binlog alone cannot give the
	// earlier ones again.
	ReplayableFrom change.Period `json:"Streamed"`
	// Linked holds, for each feed that a cascade has passed into from this one, the last such day.
	Linked *linkedDays `json:"Linked,omitempty"`
	// Plain says in which text columns cascades can be followed.
	Plain *plainColumns `json:"Plain,omitempty"`
}

// snapshotOrder is a snapshot that is wanted or under way. Its zero value is none.
type snapshotOrder struct {
	Reason string `json:"Reason"`
	// Since is the first period that is in doubt; 0 for a first load, before which nothing is claimed.
	Since change.Period `json:"Since,omitempty"`
	// Missed is set if changes went by that the history did not get.
	Missed bool `json:"Missed,omitempty"`
	// Checks is set if the snapshot should find no difference.
	Checks surprise `json:"Checks,omitzero"`
	// Contradicted is set if the sink has asked for it.
	Contradicted bool `json:"Contradicted,omitempty"`
	// Restates is set until a change.KindRestate step has announced it.
	Restates bool `json:"Restates,omitempty"`
	// Floats is set if any position in the period Since will do.
	Floats bool `json:"Floats,omitempty"`
	// Reloads is set for a shard that is back, whose rows even a history of events must list again.
	Reloads bool `json:"Reloads,omitempty"`
	// Progress is nil until it has begun.
	*mysql.Progress
	// afterGoal is set if the cause came after the point at which a single run is to end.
	afterGoal bool
}

func (o snapshotOrder) progress() mysql.Progress {
	if o.Progress == nil {
		return mysql.Progress{}
	}
	return *o.Progress
}

type linkedDays map[change.FeedID]change.Period

func (l *linkedDays) day(child change.FeedID) change.Period {
	if l == nil {
		return 0
	}
	return (*l)[child]
}

// with returns a copy that has another day for a child.
func (l *linkedDays) with(child change.FeedID, day change.Period) *linkedDays {
	days := linkedDays{}
	if l != nil {
		maps.Copy(days, *l)
	}
	days[child] = day
	return &days
}

// plainColumns lists the columns of one lineage, by ID, in which every value is plain. See package cascade.
type plainColumns struct {
	Lineage string `json:"lineage"`
	IDs     []int  `json:"ids"`
}

// of returns the list if it is about a table.
func (p *plainColumns) of(table *schema.Table) []int {
	if p == nil || p.Lineage != table.Lineage {
		return nil
	}
	return p.IDs
}

// unloaded returns the record of the same feed before its first load.
func (r *record) unloaded() record {
	return record{Rules: r.Rules, Layout: r.Layout, Group: r.Group, Shard: r.Shard}
}

func (f *Feed) isShard() bool { return f.Options.Merged() }

// firstLoad returns the order for one. A shard that has appeared belongs to its history from that day on.
func (r *record) firstLoad(calendar chain.Calendar, now time.Time) snapshotOrder {
	if r.Shard.Joins == "" {
		return snapshotOrder{Reason: "first load"}
	}
	order := snapshotOrder{Reason: "a new shard", Since: calendar.Period(now), Floats: true}
	if joins := chain.ParseDay(r.Shard.Joins); joins < calendar.Day(order.Since) {
		order.Since, order.Floats = calendar.First(joins), false
	}
	return order
}

func (f *Feed) wantsSnapshot() bool { return f.Snapshot != snapshotOrder{} }

func (f *Feed) wantsRecheck() bool { return f.Recheck != recheck{} }

// exact reports whether the history is known to hold what the source held at the feed's cursor.
func (f *Feed) exact() bool { return f.ExactFrom == nil && !f.Recheck.Certain }

// orderSnapshot takes the feed out of the stream until it has been read.
func (f *Feed) orderSnapshot(order snapshotOrder) {
	f.Snapshot = order
	f.on(snapshotOrdered)
}

func (f *Feed) step(kind change.Kind, period change.Period) change.Step {
	return change.Step{Kind: kind, Feed: f.Target, Period: period}
}

// snapshotPeriod returns the period from which a snapshot as of a cursor counts.
func (f *Feed) snapshotPeriod(at *mysql.Cursor) change.Period {
	period := f.calendar.Period(at.Time)
	firstDay, err := time.Parse(time.DateOnly, f.entry.History.FirstDay)
	if err != nil || f.Loaded || f.Snapshot.Since != 0 || f.Appends() {
		return period
	}
	return min(period, f.calendar.First(change.Period(firstDay.Unix())))
}

// firstOpenPeriod returns the first period that may still change, or turn out to be a gap.
func (f *Feed) firstOpenPeriod(at *mysql.Cursor) change.Period {
	first := f.calendar.Period(at.Time)
	if f.SwitchAt != 0 {
		first = min(first, f.calendar.Period(time.Unix(f.SwitchAt, 0)))
	}
	for _, doubted := range []change.Period{f.Unconfirmed, f.Snapshot.Since, f.Snapshot.Checks.Since, f.Recheck.Since} {
		if doubted != 0 {
			first = min(first, doubted)
		}
	}
	return first
}

// setPlain replaces the list of plain columns, as of a time.
func (f *Feed) setPlain(table *schema.Table, ids []int, now time.Time) {
	var plain *plainColumns
	if len(ids) > 0 {
		plain = &plainColumns{Lineage: table.Lineage, IDs: slices.Clone(ids)}
	}
	if (plain == nil) == (f.Plain == nil) && slices.Equal(f.Plain.of(table), ids) {
		return
	}
	f.Plain = plain
	if f.Loaded { // a replay of earlier days would judge their cascades by what holds only now
		f.ReplayableFrom = max(f.ReplayableFrom, f.calendar.Day(f.calendar.Period(now)).JustAfter())
	}
}
