package capture

import (
	"context"
	"time"

	"cdcd/internal/capture/cascade"
	"cdcd/internal/capture/mysql"
	"cdcd/internal/change"
)

// What the registry does to stop feeds, and to bring them back.

// stopIfRuledOut stops a feed that the configuration, the sink or the source's settings rule out.
func (r *registry) stopIfRuledOut(f *Feed) {
	if trouble, parked := r.parked[f.Target]; parked {
		r.park(f, trouble)
		return
	}
	if f.entry == nil {
		r.ledger.ruleOut(f, change.UnconfiguredReason)
		return
	}
	if f.Skipped {
		return
	}
	if reason, ok := r.unencodable[f.Target]; ok {
		r.ledger.ruleOut(f, reason)
	}
	logging := r.first.Logging
	for _, name := range mysql.Family(r.ledger.store.cursorOf(f).Catalog, f.Source) {
		if problem := logging.Problem(name.Database, r.source.Config.Source.AllowBinlogFilters); problem != "" {
			if f.Unlogged == nil {
				f.Unlogged = new(logging)
			}
			r.ledger.ruleOut(f, problem)
			return
		}
	}
	// If the source is as it was when it stopped the feed, the user has declared its filters harmless.
	if f.Unlogged != nil && *f.Unlogged != logging && (f.Loaded || f.Snapshot.Since != 0) {
		missed := surprise{Reason: "the source kept changes out of its binlog", Since: r.ledger.period(f)}
		f.Recheck = f.Recheck.with(recheck{surprise: missed, Certain: true})
	}
	f.Unlogged = nil
}

func (r *registry) park(f *Feed, trouble change.Trouble) {
	f.parked = true
	r.ledger.ruleOut(f, "the sink has parked it")
	f.straggling = trouble.Stops()
}

// leave stops following feeds that the sink has parked. One that only waits, and has relatives, is followed on. Its
// steps go nowhere, but those that it shares with a relative make that wait too, which costs less than a re-read.
// A run that begins with such a feed cannot follow it, and has its relatives wait from the start.
func (r *registry) leave(ctx context.Context, handover Handover) {
	store := r.ledger.store
	for id, position := range handover.Feeds {
		f := store.feeds[id]
		if f == nil {
			continue
		}
		catalog := store.cursorOf(f).Catalog
		if handover.Trouble.Stops() || cascade.Relatives(catalog, f.Source) == nil {
			r.park(f, handover.Trouble)
		}
		r.releaseBinlog(id)
		// Applying a load may take longer than the source keeps its binlog, just as reading it may.
		if at := position.cursor(); at != nil && handover.Trouble == change.Slow {
			at.Catalog = catalog
			release := r.source.KeepBinlog(at)
			stop := context.AfterFunc(ctx, func() { release(false) })
			r.kept[id] = func() {
				if stop() {
					release(true)
				}
			}
		}
	}
}

func (r *registry) releaseBinlog(id change.FeedID) {
	if release := r.kept[id]; release != nil {
		release()
		delete(r.kept, id)
	}
}

// takeBack follows a feed again, from a position that Park has returned.
func (r *registry) takeBack(ctx context.Context, id change.FeedID, position *Parked) error {
	store := r.ledger.store
	delete(r.parked, id)
	store.release(id)
	r.releaseBinlog(id)
	f := store.feeds[id]
	if f == nil {
		return nil
	}
	straggling := f.straggling
	r.park(f, change.Fault) // which ends any snapshot that it is taking in vain
	cursors := store.LastCursor
	if position == nil { // it was parked before it had a record, and has not been followed since
		f.parked, f.trouble = false, nil
		f.on(handedBack)
	} else {
		var err error
		if f, err = store.restoreParked(id, position); err != nil {
			return err
		}
		if err := r.configureFeed(ctx, f); err != nil {
			return err
		}
	}
	f.straggling = straggling
	r.stopIfRuledOut(f)
	r.ledger.announceShortening(f, r.first.Time)
	if f.Cursor == front {
		r.onCaughtUp(f)
		return nil
	}
	if store.LastCursor == cursors && position != nil { // it shares the cursor of a feed before it
		return nil
	}
	return r.resumeCursor(ctx, f.Cursor)
}

const searchEvery = 5 * time.Second

// retryDue tries again the feeds whose pause is over. A single run only does so for locks.
func (r *registry) retryDue(ctx context.Context, once bool) error {
	now := time.Now()
	searches := !once && now.After(r.nextSearch)
	for _, f := range r.ledger.store.all() {
		switch {
		case f.state == suspended && now.After(f.trouble.retryAt) && (!once || f.awaitsLock()):
			r.ledger.retry(f)
		case searches && f.state == absent && !f.entry.IsPattern():
			// A grant, or a CREATE TABLE that is not logged, makes it appear without a word in the binlog.
			visible, err := r.source.Shows(ctx, f.Source)
			if err != nil {
				return err
			}
			r.discovered = r.discovered && !visible
		}
	}
	if searches {
		r.nextSearch = now.Add(searchEvery)
	}
	return nil
}
