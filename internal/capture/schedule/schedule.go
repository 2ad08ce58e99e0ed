// Package schedule decides which feeds take a snapshot, which stream and which wait. It is pure: capture describes
// its feeds, and carries out the plan.
//
// Every feed stands at a cursor, which is a position in the binlog. Most share the front cursor, which always moves.
// A cursor that is behind it catches up on a stream of its own.
//
// Invariant: a cursor moves only while every feed at it can take the changes that it passes.
//
// Order:
//  1. Make starts the snapshots for which there is room.
//  2. A feed that cannot take changes is detached: it gets a copy of its cursor, which stays where it is. So are its
//     relatives, until it has come as far as they have, since a cascade finds a child's rows through the history of
//     its parent.
//  3. The cursors that are left are ready. Select merges those at the same position, and gives streams to the front
//     cursor and to some of those behind it.
//
// So a feed can be read, stop or be rewound while the others go on, and no feed sees a change twice or misses one.
package schedule

import (
	"maps"
	"slices"

	"cdcd/internal/binlog/schema"
)

// Front is the ID of the cursor that feeds share.
const Front = 0

// How many snapshots may run at once. First loads leave room, so that a re-read need not wait for them.
const (
	maxSnapshots  = 4
	maxFirstLoads = 2
)

// maxCatchUps is how many streams may run behind the front one. Each reads the whole binlog.
const maxCatchUps = 2

// Need is what a feed is waiting for.
type Need int

// The needs of a feed.
const (
	// Changes is the need of a feed that follows the stream.
	Changes Need = iota
	// FirstLoad and Reread ask for a snapshot to start.
	FirstLoad
	Reread
	// SnapshotEnd is the need of a feed whose snapshot is running.
	SnapshotEnd
	// Handback is the need of a feed that the sink has parked.
	Handback
	// Repair is the need of a feed that has stopped, or waits for a lock.
	Repair
)

// Feed is what the scheduler knows of a feed.
type Feed struct {
	Need   Need
	Cursor int
	// Deferred is set if its snapshot may not start yet.
	Deferred bool
	// Floating is set if it has no history and has not begun one, so that its cursor may move without it.
	Floating bool
	Table    schema.Name
	// Relatives are the tables that must wait while it needs a snapshot or a handback, or is behind them.
	Relatives []schema.Name
}

// Plan says what to do. Feeds are given by their index.
type Plan struct {
	// Detach holds the feeds that get a cursor of their own. That comes before Start.
	Detach []int
	// Start holds the feeds whose snapshots begin.
	Start []int
	// Ready holds the cursors that the stream may move, in order of ID. Front is always among them.
	Ready []int
	// Tied holds the feeds that wait for a relative.
	Tied []int
	// Waiting is set if a snapshot is wanted and has not been started.
	Waiting bool
	// Next holds the floating first loads that wait for nothing but room, and concern no other feed. It is empty if a
	// re-read waits too.
	Next []int
}

// Covers reports whether cursor a is at or past cursor b.
type Covers func(a, b int) bool

// Make plans for some feeds.
func Make(feeds []Feed, covers Covers) Plan {
	var plan Plan
	plan.Start, plan.Waiting = chooseSnapshots(feeds)
	floats := func(i int) bool { return feeds[i].Floating && !slices.Contains(plan.Start, i) }

	plan.Next = nextLoads(feeds, plan.Start)

	awaitsRelative := map[schema.Name]bool{}
	// relativesAt holds, for each table, the cursors of its relatives that follow the binlog.
	relativesAt := map[schema.Name][]int{}
	sharers := map[int]int{Front: 1} // the front cursor is never one feed's own
	for i, feed := range feeds {
		sharers[feed.Cursor]++
		for _, name := range feed.Relatives {
			switch {
			case feed.Need == Repair || floats(i):
			case feed.Need == Changes:
				relativesAt[name] = append(relativesAt[name], feed.Cursor)
			default:
				awaitsRelative[name] = true
			}
		}
	}

	ready := map[int]bool{Front: true}
	for i, feed := range feeds {
		follows := feed.Need == Changes
		isEarlier := func(cursor int) bool { return covers(feed.Cursor, cursor) && !covers(cursor, feed.Cursor) }
		tied := awaitsRelative[feed.Table] || slices.ContainsFunc(relativesAt[feed.Table], isEarlier)
		if follows && tied && !floats(i) {
			follows = false
			plan.Tied = append(plan.Tied, i)
		}
		switch {
		case floats(i) || follows:
			ready[feed.Cursor] = true
		case sharers[feed.Cursor] > 1:
			sharers[feed.Cursor]--
			plan.Detach = append(plan.Detach, i)
		}
	}
	plan.Ready = slices.Sorted(maps.Keys(ready))
	return plan
}

func chooseSnapshots(feeds []Feed) (start []int, waiting bool) {
	running := 0
	for _, feed := range feeds {
		if feed.Need == SnapshotEnd {
			running++
		}
	}
	for i, feed := range feeds {
		if feed.Need != FirstLoad && feed.Need != Reread {
			continue
		}
		limit := maxSnapshots
		if feed.Need == FirstLoad {
			limit = maxFirstLoads
		}
		if feed.Deferred || running >= limit {
			waiting = true
			continue
		}
		start = append(start, i)
		running++
	}
	return start, waiting
}

func nextLoads(feeds []Feed, started []int) (next []int) {
	for i, feed := range feeds {
		switch {
		case slices.Contains(started, i) || feed.Deferred:
		case feed.Need == Reread:
			return nil
		case feed.Need == FirstLoad && feed.Floating && feed.Relatives == nil:
			next = append(next, i)
		}
	}
	return next
}

// Route says where the streams run.
type Route struct {
	// Merge maps each cursor that is at the same position as another to the one whose feeds its own feeds join.
	Merge map[int]int
	// Run holds the cursors that get a stream. Front is the first.
	Run []int
	// Idle holds the others: those ahead of the front cursor, and those behind it for which there is no stream.
	Idle []int
}

// Select routes the streams through the ready cursors, which must be in order of ID. running holds those that have
// a stream already.
func Select(ready, running []int, covers Covers) Route {
	route := Route{Merge: map[int]int{}, Run: []int{Front}}
	// Of two equal cursors, the one with a stream is kept.
	hasStream := func(id int) bool { return slices.Contains(running, id) }
	ordered := slices.Concat(running, slices.DeleteFunc(slices.Clone(ready), hasStream))
	distinct := []int{Front}
	for _, id := range ordered {
		if id == Front || !slices.Contains(ready, id) {
			continue
		}
		same := slices.IndexFunc(distinct, func(other int) bool { return covers(id, other) && covers(other, id) })
		if same >= 0 {
			route.Merge[id] = distinct[same]
		} else {
			distinct = append(distinct, id)
		}
	}

	var behind []int
	for _, id := range distinct[1:] {
		if covers(id, Front) {
			route.Idle = append(route.Idle, id)
		} else {
			behind = append(behind, id)
		}
	}
	// The latest go first, so that a feed that is a second behind does not wait for one that is a week behind.
	slices.SortStableFunc(behind, func(a, b int) int {
		if covers(a, b) {
			return -1
		}
		return 1
	})
	room := min(len(behind), maxCatchUps)
	route.Run = append(route.Run, behind[:room]...)
	route.Idle = append(route.Idle, behind[room:]...)
	return route
}
