package capture

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/cascade"
	"cdcd/internal/capture/mysql"
	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// CheckRewindTogether returns an error if a feed that is to be rewound to a day shares a cascade with one that is
// left out, now or at any time since that day.
func CheckRewindTogether(stored change.State, ids []change.FeedID, day change.Period) error {
	s, err := loadStore(stored)
	if err != nil {
		return err
	}
	// relatives holds those that each table has had since that day.
	relatives := map[schema.Name][]schema.Name{}
	seen := map[string]bool{}
	for _, start := range s.dayStarts {
		key := start.Cursor.CatalogKey
		if start.Day < day || seen[key] {
			continue
		}
		seen[key] = true
		catalog, err := s.catalogs.read(key)
		if err != nil {
			return err
		}
		for _, f := range s.all() {
			relatives[f.Source] = append(relatives[f.Source], cascade.Relatives(catalog, f.Source)...)
		}
	}
	named := map[change.FeedID]bool{}
	for _, id := range ids {
		named[id] = true
	}
	for _, left := range s.all() {
		if left.Appends() || left.Skipped || named[left.Target] {
			continue
		}
		related := append(cascade.Relatives(s.cursorOf(left).Catalog, left.Source), relatives[left.Source]...)
		for _, id := range ids {
			rewound := s.feeds[id]
			if rewound == nil {
				continue
			}
			linked := left.Linked.day(id) >= day || rewound.Linked.day(left.Target) >= day
			if linked || slices.Contains(related, rewound.Source) {
				return fmt.Errorf("%s and %s share a cascade, so they can only be rewound together; name both",
					rewound.Source, left.Source)
			}
		}
	}
	return nil
}

// Rewind returns the changes to a state that take feeds back to the beginning of a day. It refuses unless the
// binlog alone can give the days since then again. It also returns the feeds that go back, which leaves out the shards
// that have nothing to undo.
func Rewind(
	ctx context.Context, cfg *config.Config, stored change.State, ids []change.FeedID, day change.Period,
) (change.State, []change.FeedID, error) {
	s, err := loadStore(stored)
	if err != nil {
		return nil, nil, err
	}
	days := chain.Calendar{Zone: cfg.Zone, Grain: "day"}
	ids = slices.DeleteFunc(slices.Clone(ids), func(id change.FeedID) bool {
		f := s.feeds[id]
		if f == nil || !f.isShard() {
			return false
		}
		isOver := f.Skipped && f.ReplayableFrom <= day || !f.Loaded && !f.wantsSnapshot()
		return isOver || days.Period(s.cursorOf(f).Time) < day
	})
	if len(ids) == 0 {
		return nil, nil, nil
	}
	changed, err := s.rewind(ctx, cfg, ids, day)
	return changed, ids, err
}

func (s *store) rewind(
	ctx context.Context, cfg *config.Config, ids []change.FeedID, day change.Period,
) (change.State, error) {
	at := s.cursorBefore(day, chain.Calendar{Zone: cfg.Zone, Grain: "day"})
	if at == nil {
		return nil, fmt.Errorf("no binlog position is known for the beginning of %s; choose a day after the first load, "+
			"after any purge, and no later than today", day.Date())
	}
	if err := checkRetained(ctx, cfg, at.Position, day); err != nil {
		return nil, err
	}

	at = at.Clone()
	if err := s.catalogs.open(at); err != nil {
		return nil, err
	}
	cursor := s.addCursor(at)
	for _, id := range ids {
		if err := s.checkReplayable(id, at, day); err != nil {
			return nil, err
		}
		f := s.feeds[id]
		if f.wantsRecheck() || f.Rechecked >= day { // the replay undoes what that snapshot has mended
			f.Recheck = recheck{surprise: surprise{Reason: "a replay is checked against the source"}}
			f.Rechecked = 0
		}
		f.Unconfirmed, f.Undated = 0, 0
		f.forgetSent()
		f.Cursor = cursor
		s.release(id)
	}
	return s.saveEdit()
}

func checkRetained(ctx context.Context, cfg *config.Config, position mysql.Position, day change.Period) error {
	source, err := mysql.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer source.Close()
	_, err = source.Resume(ctx, position)
	if errors.Is(err, mysql.ErrPurged) {
		return fmt.Errorf("the source has purged the binlog of %s; choose a later day", day.Date())
	}
	return err
}

// checkReplayable refuses a feed whose history the binlog from a cursor on would not give again.
func (s *store) checkReplayable(id change.FeedID, at *mysql.Cursor, day change.Period) error {
	f := s.feeds[id]
	switch {
	case f == nil || f.wantsSnapshot() || f.wantsRecheck() && !f.Recheck.Contradicted:
		return fmt.Errorf("%s is not live; wait until it is, or leave it out", id)
	case f.ReplayableFrom > day || !f.followableFrom(at.Catalog):
		return fmt.Errorf("%s was read from the source on %s (a first load, a re-read or a repair), "+
			"or changed then in another way that the binlog cannot give again; choose a later day, or leave it out",
			f.Source, max(f.ReplayableFrom, day).Date())
	case !s.cursorOf(f).Position.Covers(at.Position):
		return fmt.Errorf("%s has not come as far as %s; leave it out", f.Source, day.Date())
	}
	return nil
}

// followableFrom reports whether a catalog has the table's definition, or is right to lack it.
func (f *Feed) followableFrom(catalog *schema.Catalog) bool {
	if catalog.Tables[f.Source] != nil {
		return catalog.Understood(f.Source)
	}
	return catalog.Lists(f.Source.Database) || f.Created
}
