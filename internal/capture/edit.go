package capture

import (
	"slices"

	"cdcd/internal/capture/projection"
	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// The functions here, and in rewind.go, change a stored state while no capture runs on it.

// Doubt says what is wrong with a feed that is to be read again. In its zero value, only the present is in doubt.
type Doubt struct {
	// FirstDay is the first day whose changes it has missed, or 0.
	FirstDay change.Period
	// Stuck is set if the sink cannot apply its steps in Kafka.
	Stuck bool
	// Unloaded is set if the sink has never had its first load, whatever capture has sent.
	Unloaded bool
}

// Reread returns the changes to a state that have some feeds take a snapshot, as of the front cursor.
func Reread(
	cfg *config.Config, stored change.State, feeds map[change.FeedID]Doubt, reason string,
) (change.State, error) {
	s, err := loadStore(stored)
	if err != nil || len(s.Cursors) == 0 {
		return nil, err
	}
	for id, doubt := range feeds {
		f, firstDay := s.feeds[id], doubt.FirstDay
		if f == nil || f.Skipped {
			continue
		}
		calendar := chain.Calendar{Zone: cfg.Zone, Grain: f.Options.Grain}
		at := s.cursorOf(f)
		order := snapshotOrder{Reason: reason, Since: calendar.Period(at.Time), Missed: f.Cursor != front || firstDay != 0}
		order.Restates = doubt.Stuck
		if f.wantsSnapshot() {
			order.Since = f.Snapshot.Since
		} else if !order.Missed && !doubt.Stuck && f.Status.State != change.Stopped {
			order.Checks = surprise{Reason: "a repair found changes that the binlog did not show"}
		}
		if firstDay != 0 {
			order.Since = min(order.Since, calendar.First(firstDay))
		}
		if doubt.Unloaded {
			f.record = f.unloaded()
			order = f.firstLoad(calendar, s.Cursors[front].Time)
			order.Restates = doubt.Stuck
		}
		f.orderSnapshot(order)
		f.forgetSent()
		s.release(id)
		if s.Cursors[front].Position.Covers(at.Position) {
			f.Cursor = front
		}
	}
	return s.saveEdit()
}

// Forget returns the changes to a state that remove some feeds, and the steps of some Order that drop their histories.
// A feed that is still configured then begins as a new one.
func Forget(cfg *config.Config, stored change.State, ids []change.FeedID, order int64) (*change.Batch, error) {
	s, err := loadStore(stored)
	if err != nil {
		return nil, err
	}
	batch := &change.Batch{}
	var statuses []change.Step
	for _, id := range ids {
		step, f := change.Step{Kind: change.KindForget, Feed: id, Order: order}, s.feeds[id]
		if f != nil {
			step.Group = f.Group
		}
		batch.Steps = append(batch.Steps, step)
		s.release(id)
		if f == nil || !s.loadsAgain(cfg, f) {
			s.remove(id)
			continue
		}
		// It is part of the new history's first load, of which no day may complete without it.
		f.record = f.unloaded()
		f.Layout, f.Shard.Joins = nil, ""
		status := &change.Status{Source: f.Source.String(), State: change.Loading, Reason: "first load", Shard: f.Shard}
		statuses = append(statuses, change.Step{Kind: change.KindSetStatus, Feed: id, Group: f.Group, Status: status})
	}
	batch.Steps = append(batch.Steps, statuses...)
	batch.State, err = s.saveEdit()
	return batch, err
}

// loadsAgain reports whether a feed is a shard that exists, and that its entry still merges.
func (s *store) loadsAgain(cfg *config.Config, f *Feed) bool {
	isOwn := func(entry config.Table) bool { return projection.FeedID(f.Source, &entry) == f.Target }
	return f.isShard() && s.Cursors[front].Catalog.Tables[f.Source] != nil &&
		slices.ContainsFunc(cfg.Select(f.Source.Database, f.Source.Table), isOwn)
}

// forgetSent has a feed's schema and status sent again.
func (f *Feed) forgetSent() {
	f.Digest = ""
	f.Status = change.Status{}
}

// Join makes one state of those of several appliers, the least advanced first. lanes gives the lane of each. A feed
// takes its position from the lane that applies it.
func Join(lanes []int, states []change.State) (change.State, error) {
	joined, err := loadStore(states[0])
	if err != nil || len(joined.Cursors) == 0 {
		return change.State{}, err
	}
	for i := 1; i < len(states); i++ {
		other, err := loadStore(states[i])
		if err != nil {
			return nil, err
		}
		cursorIDs := map[int]int{}
		for _, f := range other.all() {
			if f.Group%len(lanes) != lanes[i] {
				continue
			}
			if cursorIDs[f.Cursor] == 0 {
				cursorIDs[f.Cursor] = joined.addCursor(other.cursorOf(f))
			}
			f.Cursor = cursorIDs[f.Cursor]
			joined.add(f)
		}
		joined.Groups = max(joined.Groups, other.Groups)
	}
	changed, err := joined.saveEdit()
	if err != nil {
		return nil, err
	}
	states[0].Update(changed)
	return states[0], nil
}

// Groups returns the group of each feed in a state, by which its steps are spread over partitions.
func Groups(stored change.State) (map[change.FeedID]int, error) {
	s, err := loadStore(stored)
	if err != nil {
		return nil, err
	}
	groups := map[change.FeedID]int{}
	for id, f := range s.feeds {
		groups[id] = f.Group
	}
	return groups, nil
}
