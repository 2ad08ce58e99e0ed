package capture

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/cascade"
	"cdcd/internal/capture/mysql"
	"cdcd/internal/capture/schedule"
)

// scheduler carries out the plans of package schedule, which has the protocol. It owns the streams.
type scheduler struct {
	ledger     *ledger
	source     *mysql.Source
	group      *errgroup.Group
	snapshots  *snapshots
	registry   *registry
	membership *membership
	lanes      int

	// tracks has the front one first.
	tracks []*track
	// awaited counts the cursors whose feeds wait for a stream to reach them.
	awaited int
	// snapshotsWaiting is set if a snapshot waits for room or for its time.
	snapshotsWaiting bool
	// next holds some first loads that startNext may begin before the next plan.
	next []*Feed
}

// loadsPerPlan is how many. A plan looks at every feed, which takes longer than loading a small table.
const loadsPerPlan = 100

// schedule detaches the feeds that must wait, starts the snapshots that are due, and points the streams.
func (s *scheduler) schedule(ctx context.Context) {
	store := s.ledger.store
	s.membership.review()
	s.membership.beforeTime(front, store.Cursors[front].Time)
	s.ledger.replan, s.ledger.stirred, store.restored = false, true, nil
	feeds := store.all()
	if slices.ContainsFunc(feeds, func(f *Feed) bool { return f.yields && !f.Loaded }) {
		yields := func(f *Feed) bool { return f.yields }
		others := slices.DeleteFunc(slices.Clone(feeds), yields)
		feeds = append(others, slices.DeleteFunc(slices.Clone(feeds), func(f *Feed) bool { return !yields(f) })...)
	}
	described := make([]schedule.Feed, len(feeds))
	for i, f := range feeds {
		described[i] = describe(f, store.cursorOf(f).Catalog)
	}
	covers := func(a, b int) bool { return a == b || store.Cursors[a].Position.Covers(store.Cursors[b].Position) }

	plan := schedule.Make(described, covers)
	for _, i := range plan.Detach {
		feeds[i].Cursor = store.addCursor(store.cursorOf(feeds[i]).Clone())
	}
	store.dropUnusedCursors()
	for _, i := range plan.Start {
		s.snapshots.start(ctx, feeds[i])
	}
	s.snapshotsWaiting, s.next = plan.Waiting, nil
	for _, i := range plan.Next[:min(len(plan.Next), loadsPerPlan)] {
		s.next = append(s.next, feeds[i])
	}

	var running []int
	for _, t := range s.tracks {
		running = append(running, t.id)
	}
	route := schedule.Select(plan.Ready, running, covers)
	for _, from := range slices.Sorted(maps.Keys(route.Merge)) {
		s.merge(from, route.Merge[from])
	}
	s.run(ctx, route.Run)

	stops := slices.Concat(route.Run, route.Idle)
	for _, f := range feeds {
		f.tied = false
	}
	for _, i := range plan.Tied {
		feeds[i].tied = true
		stops = append(stops, feeds[i].Cursor)
	}
	s.awaited = len(route.Idle)
	for _, t := range s.tracks {
		t.ahead = nil
		for _, id := range stops {
			if !covers(t.id, id) {
				t.ahead = append(t.ahead, store.Cursors[id])
			}
		}
		s.ledger.serve(t)
		t.index.rebuild()
	}
	s.ledger.serve(s.front())
}

// startNext begins another first load in place of one that has ended, if that needs no plan. The feed that has been
// loaded stays at its cursor until the next one, which the next tick brings at the latest.
func (s *scheduler) startNext(ctx context.Context, loaded *Feed) bool {
	store := s.ledger.store
	if len(s.next) == 0 || cascade.Relatives(store.cursorOf(loaded).Catalog, loaded.Source) != nil {
		return false
	}
	f := s.next[0]
	s.next = s.next[1:]
	f.Cursor = store.addCursor(store.Cursors[front].Clone())
	s.snapshots.start(ctx, f)
	return true
}

// describe puts a feed in the terms of package schedule.
func describe(f *Feed, catalog *schema.Catalog) schedule.Feed {
	described := schedule.Feed{Cursor: f.Cursor, Table: f.Source, Floating: !f.Loaded || f.Skipped}
	if f.wantsSnapshot() {
		described.Floating = (f.Snapshot.Since == 0 || f.Snapshot.Floats) && f.Cursor == front
		described.Deferred = f.Snapshot.afterGoal || time.Now().Before(f.snapshotAfter)
	}
	if !f.straggling {
		described.Relatives = cascade.Relatives(catalog, f.Source)
	}
	switch f.state {
	case absent, streaming, skipped:
		described.Need = schedule.Changes
	case queued:
		described.Need = schedule.FirstLoad
		if f.Loaded {
			described.Need = schedule.Reread
		}
	case snapshotting:
		described.Need = schedule.SnapshotEnd
	case suspended, ruledOut:
		described.Need = schedule.Repair
		if f.parked {
			described.Need = schedule.Handback
		}
	}
	return described
}

// run gives each of some cursors a track, and ends the other tracks.
func (s *scheduler) run(ctx context.Context, cursors []int) {
	var tracks []*track
	for _, id := range cursors {
		cursor := s.ledger.store.Cursors[id]
		if i := slices.IndexFunc(s.tracks, func(t *track) bool { return t.cursor == cursor }); i >= 0 {
			tracks = append(tracks, s.tracks[i])
			continue
		}
		tracks = append(tracks, &track{
			id:     id,
			cursor: cursor,
			stream: s.source.Stream(ctx, s.group, cursor.Position),
			index:  &streamIndex{ledger: s.ledger, lanes: s.lanes},
		})
	}
	for _, t := range s.tracks {
		if !slices.Contains(tracks, t) {
			t.stream.Stop()
		}
	}
	s.tracks = tracks
}

// merge moves the feeds of one cursor to another at the same position.
func (s *scheduler) merge(from, into int) {
	store := s.ledger.store
	s.membership.beforeTime(from, store.Cursors[into].Time) // on an idle source, that may be days later
	var tables []schema.Name
	for _, f := range store.feedsAt(from) {
		f.Cursor = into
		tables = append(tables, f.Source)
		if into == front {
			s.registry.onCaughtUp(f)
		}
	}
	store.Cursors[into].Absorb(store.Cursors[from], tables)
	delete(store.Cursors, from)
}

func (s *scheduler) front() *track { return s.tracks[0] }

// atFront reports whether the front stream is at work, and has taken up every cursor that was ahead of it.
func (s *scheduler) atFront() bool { return s.front().accepted && len(s.front().ahead) == 0 }

// joined reports whether every feed that follows the binlog is at the front cursor.
func (s *scheduler) joined() bool {
	return len(s.tracks) == 1 && s.awaited == 0 && len(s.front().ahead) == 0
}
