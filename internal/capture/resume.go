package capture

import (
	"context"
	"errors"
	"maps"
	"slices"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/mysql"
	"cdcd/internal/change"
)

// resume compares the stored state with the configuration and the server, before the stream starts.
func (r *registry) resume(ctx context.Context) error {
	store, cfg := r.ledger.store, r.source.Config
	store.useConfig(cfg)
	store.merging.noteEdit(cfg, r.first.Clock)
	if err := r.findOrphans(ctx); err != nil {
		return err
	}
	if len(store.Cursors) == 0 {
		return r.begin(ctx)
	}
	if err := store.configure(cfg); err != nil {
		return err
	}
	for _, f := range store.all() {
		if _, stays := r.parked[f.Target]; !stays && slices.Contains(store.parked, f.Target) {
			store.release(f.Target)
		}
		if f.isShard() {
			r.groups[change.HistoryOf(f.Target)] = f.Group
		}
		r.stopIfRuledOut(f)
		r.ledger.announceShortening(f, r.first.Time)
		if store.Format < stateFormat && f.Loaded { // that release never checked what it took DDL to do
			r.ledger.markUnconfirmed(f)
			f.Inherited = true
		}
	}
	store.Format = stateFormat
	for _, id := range slices.Sorted(maps.Keys(store.Cursors)) {
		if err := r.resumeCursor(ctx, id); err != nil {
			return err
		}
	}
	if err := r.resumeNames(ctx); err != nil {
		return err
	}
	for _, f := range store.all() {
		if err := r.followNewRules(ctx, f); err != nil {
			return err
		}
		if f.Snapshot.Restates {
			r.announceRestating(f)
		}
	}
	return nil
}

// begin starts a new pipeline at the end of the binlog.
func (r *registry) begin(ctx context.Context) error {
	at, err := r.source.Present(ctx, nil)
	if err != nil {
		return err
	}
	store := r.ledger.store
	store.Zone = r.source.Config.Timezone
	store.Format = stateFormat
	store.Cursors[front] = at
	store.names.learn(func(l *learnedNames) { l.Rules = namesDigest(r.source.Config) })
	return nil
}

// resumeCursor makes sure that the source can be read from a cursor, or else replaces it.
func (r *registry) resumeCursor(ctx context.Context, id int) error {
	at := r.ledger.store.Cursors[id]
	inUse := slices.ContainsFunc(r.ledger.store.feedsAt(id), func(f *Feed) bool { return !f.stopped() })
	if id != front && !inUse {
		return nil
	}
	position, err := r.source.Resume(ctx, at.Position)
	_, otherServer := errors.AsType[change.Refusal](err)
	switch {
	case errors.Is(err, mysql.ErrPurged):
		return r.skipPurged(ctx, id)
	case otherServer && r.newSource:
		next, err := r.source.Present(ctx, at)
		if err != nil {
			return err
		}
		return r.replaceCursor(ctx, id, next, "the source was replaced")
	case err != nil:
		return err
	}
	at.Position = position
	return nil
}

// skipPurged replaces a cursor whose binlog is gone with the oldest that is left.
func (r *registry) skipPurged(ctx context.Context, id int) error {
	at := r.ledger.store.Cursors[id]
	r.ledger.log.Error("the binlog was purged past the stored position; reading the tables again", "position", at.Position)
	next, err := r.source.Oldest(ctx, at)
	if err != nil {
		return err
	}
	return r.replaceCursor(ctx, id, next, mysql.ErrPurged.Error())
}

// replaceCursor skips a stretch of the binlog that cannot be read. Each feed there takes a snapshot.
func (r *registry) replaceCursor(ctx context.Context, id int, next *mysql.Cursor, reason string) error {
	store := r.ledger.store
	lostFrom := store.Cursors[id].Time
	for _, f := range store.feedsAt(id) {
		if f.Skipped {
			continue
		}
		if f.Loaded || f.wantsSnapshot() {
			order := f.Snapshot
			if !f.wantsSnapshot() {
				order.Since = f.calendar.Period(lostFrom)
			}
			order.Reason, order.Missed, order.Floats, order.Progress = reason, true, false, nil
			f.orderSnapshot(order)
		}
		if next.Catalog.Tables[f.Source] == nil { // it may have been created since
			next.Catalog.Tables[f.Source] = schema.NewTable(f.Source)
		}
	}
	store.Cursors[id] = next
	if id != front {
		return nil
	}

	store.dayStarts = nil
	// Tables may have been created in the stretch that is lost.
	if err := r.source.Learn(ctx, next); err != nil {
		return err
	}
	for _, name := range next.Catalog.Names() {
		for _, f := range r.enlist(name, front) {
			if next.Catalog.Tables[name].Known() && !f.Loaded && !f.wantsSnapshot() && !f.Skipped {
				f.orderSnapshot(snapshotOrder{Reason: reason, Since: f.calendar.Period(lostFrom)})
			}
		}
	}
	return nil
}

// resumeNames brings what is known of the names in the options up to date with the configuration.
func (r *registry) resumeNames(ctx context.Context) error {
	store := r.ledger.store
	store.matchStoredNames()
	learned := store.names.learned

	earliest := store.Cursors[front]
	renamesPassed, anyStopped := learned.Until != nil, false
	for _, f := range store.all() {
		if f.entry == nil {
			continue
		}
		at := store.cursorOf(f)
		renamesPassed = renamesPassed && at.Position.Covers(*learned.Until)
		if f.state == ruledOut {
			anyStopped = true
		} else if !at.Position.Covers(earliest.Position) {
			earliest = at
		}
	}
	if renamesPassed {
		store.names.learn(func(l *learnedNames) { l.Renames, l.Until = nil, nil })
	}

	digest := namesDigest(r.source.Config)
	if digest == learned.Rules {
		return nil
	}
	if !anyStopped { // or else the next start searches again, from the feeds that are stopped now
		store.names.learn(func(l *learnedNames) { l.Rules = digest })
	}
	store.redactAgain = true
	return r.findRenames(ctx, earliest)
}
