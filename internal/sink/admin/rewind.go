package admin

import (
	"context"
	"encoding/json"
	"fmt"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// Rewind takes histories back to the beginning of a day. Rows and positions go back in one transaction. A running
// daemon goes on with the other feeds until its last moment, and then starts afresh from it.
type Rewind struct {
	// Lanes and Stragglers are those of each branch, as the transaction sees them.
	Lanes      map[catalog.Branch][]catalog.Lane
	Stragglers map[catalog.Branch][]catalog.Straggler
	Histories  []*Rewound

	tx    *pg.Tx
	day   change.Period
	feeds Selection
}

// Rewound is one history's part in a rewind.
type Rewound struct {
	Name string
	// Removed counts the versions that go, and Reopened those that become open again.
	Removed, Reopened int64
	Feeds             []*RewoundFeed

	table *sink.Table
}

// RewoundFeed is one feed's.
type RewoundFeed struct {
	Branch catalog.Branch
	catalog.Feed
	// LosesRows is set for a shard whose rows the rewind changes.
	LosesRows bool
	// FirstChanged is the first day that is undone on which its lane did anything to the history, if there is one. Mark
	// says from where Kafka has that day, if it came from there.
	FirstChanged string
	Mark         json.RawMessage

	// earlier is the history's layout, or the shard's binding, before the day, if that has changed since.
	earlier []byte
	removed int64
}

// Replay says how the undone days will come again to one branch.
type Replay struct {
	// Feeds holds those that go back. Each maps to its place in Kafka, or to nil if capture goes back for it.
	Feeds map[change.FeedID]*catalog.Behind
	// State holds the changed entries of capture's state, if capture goes back.
	State change.State
}

// PlanRewind works out a rewind. With act, it holds the histories still until Commit, or until the connection closes.
func PlanRewind(ctx context.Context, conn *pg.Conn, feeds Selection, day change.Period, act bool) (*Rewind, error) {
	r := &Rewind{day: day, feeds: feeds}
	if act {
		r.tx = conn.Begin(pg.ReadCommitted)
		if err := r.seize(ctx); err != nil {
			return nil, err
		}
	} else {
		r.tx = conn.Begin(pg.RepeatableRead)
	}
	if err := r.read(ctx); err != nil {
		return nil, err
	}
	for _, w := range r.Histories {
		if err := r.count(ctx, w); err != nil {
			return nil, err
		}
	}
	// The state is several entries, which only a snapshot of its own shows at one moment while the daemon goes on.
	other, err := conn.ConnectAgain(ctx)
	if err != nil {
		return nil, err
	}
	defer other.Close()
	return r, r.readPositions(ctx, other.Begin(pg.RepeatableRead))
}

func (r *Rewind) seize(ctx context.Context) error {
	histories, err := r.feeds.histories(ctx, r.tx)
	for _, writers := range histories {
		if err == nil && writers[0].Layout.Loaded {
			err = sink.NewTable(writers[0].Entry, r.tx.Version()).Seize(ctx, r.tx)
		}
	}
	return err
}

func (r *Rewind) readPositions(ctx context.Context, tx *pg.Tx) (err error) {
	r.Lanes, r.Stragglers = map[catalog.Branch][]catalog.Lane{}, map[catalog.Branch][]catalog.Straggler{}
	for branch := range r.feeds {
		if r.Lanes[branch], err = branch.Lanes(ctx, tx); err != nil {
			return err
		}
		if r.Stragglers[branch], err = branch.Stragglers(ctx, tx); err != nil {
			return err
		}
	}
	return nil
}

// read takes from the catalog what has happened to the feeds since the day. It may be repeated.
func (r *Rewind) read(ctx context.Context) error {
	histories, err := r.feeds.histories(ctx, r.tx)
	if err != nil {
		return err
	}
	for n, writers := range histories {
		first := writers[0].Entry
		if n == len(r.Histories) {
			w := &Rewound{Name: change.HistoryOf(first.Feed.Name), table: sink.NewTable(first, r.tx.Version())}
			for _, writer := range writers {
				w.Feeds = append(w.Feeds, &RewoundFeed{Branch: writer.branch, Feed: writer.Feed})
			}
			r.Histories = append(r.Histories, w)
		}
		for _, writer := range writers {
			if err := canRewind(writer.Entry, r.day); err != nil {
				return err
			}
		}
		days, err := r.Histories[n].table.Ref().Since(ctx, r.tx, r.day.Date())
		if err != nil {
			return err
		}
		r.Histories[n].noteDays(days)
	}
	return nil
}

// noteDays gives each feed the first day of its lane, and its own first change of schema.
func (w *Rewound) noteDays(days []catalog.ChangedDay) {
	type lane struct {
		branch catalog.Branch
		number int
	}
	firsts, earliest := map[lane]catalog.ChangedDay{}, map[catalog.FeedRef][]byte{}
	for _, day := range days {
		key := lane{day.Branch, day.Lane}
		first, seen := firsts[key]
		if !seen {
			first = day
		}
		// A shard that lagged may have brought an earlier day later in the topic.
		if day.Offset < first.Offset {
			first.Mark, first.Offset = day.Mark, day.Offset
		}
		firsts[key] = first
		if earliest[day.Feed] == nil {
			earliest[day.Feed] = day.Earlier
		}
	}
	for _, f := range w.Feeds {
		first := firsts[lane{f.Branch, f.Lane}]
		f.FirstChanged, f.Mark, f.earlier = first.Day, first.Mark, earliest[f.Ref]
	}
}

func (r *Rewind) count(ctx context.Context, w *Rewound) error {
	sql := chain.NewRewind(w.table.Terms(), r.day)
	counts, err := r.tx.Exec(ctx, sql.Count())
	if err != nil {
		return err
	}
	w.Removed, w.Reopened = counts.Int(0), counts.Int(1)
	if !sql.History.Merged() {
		return nil
	}
	shards, err := r.tx.Exec(ctx, sql.CountByShard())
	removed := shards.Counts()
	for _, f := range w.Feeds {
		f.removed, f.LosesRows = removed[f.ShardName]
	}
	return err
}

func canRewind(entry *catalog.Entry, day change.Period) error {
	if !entry.Layout.Loaded || entry.Feed.Snapshot != nil {
		return fmt.Errorf("%s is not live; wait until it is, or leave it out", entry.Feed.Name)
	}
	name, history, calendar := change.HistoryOf(entry.Feed.Name), &entry.Layout, entry.Layout.Calendar()
	switch {
	case history.Mode() == change.ModeCurrent:
		return fmt.Errorf("%s has mode current, and no past to go back to; leave it out", name)
	case history.Imported != nil && day.Date() <= history.LiveFrom:
		return fmt.Errorf("%s: the days before %s were imported, and no log can give them again; choose a later day",
			name, history.LiveFrom)
	case day.Date() <= history.KeptFrom:
		return fmt.Errorf("%s: versions that ended before %s are no longer kept; choose a later day", name, history.KeptFrom)
	case calendar.Day(calendar.First(day)) != day:
		return fmt.Errorf("%s has month grain; choose the first day of a month", name)
	}
	return nil
}

// Undo takes the rows back. It then stops the daemon, and reads again where the feeds are.
func (r *Rewind) Undo(ctx context.Context) error {
	for _, w := range r.Histories {
		if err := r.undo(ctx, w); err != nil {
			return sink.ClassifyError(w.Name, w.table.History().Schema, err)
		}
	}
	if err := r.feeds.fence(ctx, r.tx); err != nil {
		return err
	}
	if err := r.read(ctx); err != nil { // steps that touch no row have gone on meanwhile
		return err
	}
	return r.readPositions(ctx, r.tx)
}

// Commit follows Undo.
func (r *Rewind) Commit(ctx context.Context, replays map[catalog.Branch]Replay) error {
	day := r.day.Date()
	for _, w := range r.Histories {
		w.table.Save(r.tx)
		w.table.Ref().ForgetDays(r.tx, day)
		var shards []*catalog.Feed
		for _, f := range w.Feeds {
			if f.Binding != nil {
				shards = append(shards, &f.Feed)
			}
			behind, goesBack := replays[f.Branch].Feeds[f.Name]
			if goesBack || f.Binding == nil {
				f.Ref.RewindGaps(r.tx, day)
			}
			switch {
			case behind != nil: // no status from before its mark comes again
				catalog.Feeds{f.Ref}.MarkIncompleteFrom(r.tx, f.FirstChanged)
				catalog.Feeds{f.Ref}.SetBehind(r.tx, behind)
			case goesBack:
				catalog.Feeds{f.Ref}.MarkIncompleteFrom(r.tx, day)
			}
		}
		catalog.SaveShards(r.tx, shards)
	}
	for branch, replay := range replays {
		branch.StoreState(r.tx, 0, replay.State)
	}
	return r.tx.Commit(ctx)
}

// undo takes one history back.
func (r *Rewind) undo(ctx context.Context, w *Rewound) error {
	tx, table := r.tx, w.table
	if err := table.Claim(ctx, tx); err != nil {
		return err
	}
	sql := chain.NewRewind(table.Terms(), r.day)
	tx.Queue(sql.Remove())
	restore := r.restoreColumns
	if table.History().Merged() {
		restore = r.restoreShards
	}
	if err := restore(ctx, w); err != nil {
		return err
	}
	if table.History().Versioned() {
		tx.Queue(sql.Reopen())
		table.EnsureIndexes(tx)
	}
	return tx.Settle(ctx)
}

func (r *Rewind) restoreColumns(ctx context.Context, w *Rewound) error {
	if w.table.History().Appends() {
		w.table.Edit().Changes -= w.Removed
	}
	stored := w.Feeds[0].earlier
	if stored == nil {
		return nil
	}
	earlier, err := chain.Decode(w.table.History().ID, stored)
	if err != nil {
		return err
	}
	return w.table.Restore(ctx, r.tx, earlier, r.day.Date())
}

func (r *Rewind) restoreShards(ctx context.Context, w *Rewound) error {
	w.table.Ref().RewindAbsences(r.tx, w.table.History().Calendar().First(r.day))
	for _, f := range w.Feeds {
		if w.table.History().Appends() {
			f.Changes -= f.removed
		}
		if f.earlier == nil {
			continue
		}
		var earlier chain.Binding
		if err := json.Unmarshal(f.earlier, &earlier); err != nil {
			return err
		}
		if err := w.table.RestoreShard(ctx, r.tx, &f.Feed, &earlier, r.day.Date()); err != nil {
			return err
		}
	}
	return nil
}
