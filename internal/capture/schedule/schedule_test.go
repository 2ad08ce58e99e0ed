package schedule

import (
	"testing"

	"github.com/stretchr/testify/require"

	"cdcd/internal/binlog/schema"
)

func TestMake(t *testing.T) {
	child, grandchild := schema.Name{Table: "child"}, schema.Name{Table: "grandchild"}
	firstLoad := Feed{Need: FirstLoad, Floating: true}
	running := func(cursor int) Feed { return Feed{Need: SnapshotEnd, Cursor: cursor} }

	for name, c := range map[string]struct {
		feeds []Feed
		want  Plan
	}{
		"the front cursor moves without any feed": {
			want: Plan{Ready: []int{Front}},
		},
		"two first loads start, and the third floats along": {
			feeds: []Feed{firstLoad, firstLoad, firstLoad},
			want:  Plan{Detach: []int{0, 1}, Start: []int{0, 1}, Ready: []int{Front}, Waiting: true, Next: []int{2}},
		},
		"a re-read does not wait for first loads": {
			feeds: []Feed{running(1), running(2), firstLoad, {Need: Reread}},
			want:  Plan{Detach: []int{3}, Start: []int{3}, Ready: []int{Front}, Waiting: true, Next: []int{2}},
		},
		"no first load takes the room that a re-read waits for": {
			feeds: []Feed{running(1), running(2), running(3), running(4), firstLoad, {Need: Reread}},
			want:  Plan{Detach: []int{5}, Ready: []int{Front}, Waiting: true},
		},
		"a re-read without room keeps its position": {
			feeds: []Feed{running(1), running(2), running(3), running(4), {Need: Reread}},
			want:  Plan{Detach: []int{4}, Ready: []int{Front}, Waiting: true},
		},
		"so does one whose time has not come": {
			feeds: []Feed{{Need: Reread, Deferred: true}},
			want:  Plan{Detach: []int{0}, Ready: []int{Front}, Waiting: true},
		},
		"a stopped feed is left behind": {
			feeds: []Feed{{Need: Repair}, {Need: Changes}},
			want:  Plan{Detach: []int{0}, Ready: []int{Front}},
		},
		"a stopped first load holds no binlog": {
			feeds: []Feed{{Need: Repair, Floating: true}},
			want:  Plan{Ready: []int{Front}},
		},
		"a detached feed stays at its cursor": {
			feeds: []Feed{{Need: Repair, Cursor: 1}},
			want:  Plan{Ready: []int{Front}},
		},
		"the last of two keeps their cursor": {
			feeds: []Feed{{Need: Repair, Cursor: 1}, {Need: Repair, Cursor: 1}},
			want:  Plan{Detach: []int{0}, Ready: []int{Front}},
		},
		"a feed that has been read catches up": {
			feeds: []Feed{{Need: Changes, Cursor: 3}},
			want:  Plan{Ready: []int{Front, 3}},
		},
		"a relative waits for a snapshot": {
			feeds: []Feed{{Need: SnapshotEnd, Cursor: 1, Table: child, Relatives: []schema.Name{grandchild}}, {Table: grandchild}},
			want:  Plan{Detach: []int{1}, Tied: []int{1}, Ready: []int{Front}},
		},
		"and then for the feed to catch up": {
			feeds: []Feed{{Cursor: 1, Table: child, Relatives: []schema.Name{grandchild}}, {Table: grandchild, Relatives: []schema.Name{child}}},
			want:  Plan{Detach: []int{1}, Tied: []int{1}, Ready: []int{Front, 1}},
		},
		"but not for a stopped feed": {
			feeds: []Feed{{Need: Repair, Cursor: 1, Table: child, Relatives: []schema.Name{grandchild}}, {Table: grandchild}},
			want:  Plan{Ready: []int{Front}},
		},
	} {
		higherIsEarlier := func(a, b int) bool { return a <= b }
		t.Run(name, func(t *testing.T) { require.Equal(t, c.want, Make(c.feeds, higherIsEarlier)) })
	}
}

func TestSelect(t *testing.T) {
	for name, c := range map[string]struct {
		// positions has that of each cursor, by ID.
		positions, running []int
		want               Route
	}{
		"alone":                              {[]int{9}, nil, Route{Run: []int{Front}}},
		"the front cursor never waits":       {[]int{9, 3}, nil, Route{Run: []int{Front, 1}}},
		"the latest two catch up first":      {[]int{9, 3, 8, 5}, nil, Route{Run: []int{Front, 2, 3}, Idle: []int{1}}},
		"equals merge":                       {[]int{9, 3, 3}, nil, Route{Run: []int{Front, 1}, Merge: map[int]int{2: 1}}},
		"into the one that has a stream":     {[]int{9, 3, 3}, []int{Front, 2}, Route{Run: []int{Front, 2}, Merge: map[int]int{1: 2}}},
		"the front cursor takes in":          {[]int{9, 9}, []int{Front, 1}, Route{Run: []int{Front}, Merge: map[int]int{1: Front}}},
		"a snapshot may end beyond it":       {[]int{9, 12}, nil, Route{Run: []int{Front}, Idle: []int{1}}},
		"a cursor that is not ready is left": {[]int{9}, []int{Front, 4}, Route{Run: []int{Front}}},
	} {
		t.Run(name, func(t *testing.T) {
			var ready []int
			for id := range c.positions {
				ready = append(ready, id)
			}
			if c.want.Merge == nil {
				c.want.Merge = map[int]int{}
			}
			require.Equal(t, c.want, Select(ready, c.running, func(a, b int) bool { return c.positions[a] >= c.positions[b] }))
		})
	}
}
