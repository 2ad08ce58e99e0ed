package sink

import (
	"context"
	"maps"
	"slices"

	"cdcd/internal/change"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// Parking keeps the catalog's record of an applier's parked feeds. It writes in the applier's open transaction.
type Parking struct{ applier *Applier }

// Park leaves feeds to whoever has their tickets. causeOf returns nil for one that is only behind, whose stored cause
// then stays.
func (p Parking) Park(
	ctx context.Context, tickets catalog.Tickets, causeOf func(change.FeedID) *change.FeedError,
) error {
	a, names := p.applier, slices.Sorted(maps.Keys(tickets))
	tx, err := p.fenceFeeds(ctx, names...)
	if err != nil {
		return err
	}
	a.branch.Park(tx, tickets)
	alike := map[*change.FeedError]catalog.Tickets{}
	for _, name := range names {
		a.feeds[name].stored.Parked = true
		if cause := causeOf(name); cause != nil {
			if alike[cause] == nil {
				alike[cause] = catalog.Tickets{}
			}
			alike[cause][name] = tickets[name]
		}
	}
	for cause, tickets := range alike {
		a.branch.SetCause(tx, tickets, cause.Trouble, cause.Reason)
	}
	return nil
}

// Unpark takes feeds back, as they have been left.
func (p Parking) Unpark(ctx context.Context, names ...change.FeedID) error {
	if len(names) == 0 {
		return nil
	}
	a := p.applier
	tx, err := a.fence(ctx)
	if err != nil {
		return err
	}
	entries, err := a.branch.Entries(ctx, tx, names...)
	for _, entry := range entries {
		entry.Feed.Parked = false
		t := a.enlist(entry, tx.Version()).table
		if t.sharing != nil && entry.Revision > t.sharing.revision { // a shard may be back with a variant that is new here
			t.adopt(&entry.History)
		}
		t.damage = ""
	}
	a.refsOf(names).Unpark(tx)
	return err
}

// refsOf leaves out the feeds that the applier does not know.
func (a *Applier) refsOf(names []change.FeedID) (refs catalog.Feeds) {
	for _, name := range names {
		if f := a.feeds[name]; f != nil {
			refs = append(refs, f.stored.Ref)
		}
	}
	return refs
}

func (p Parking) fenceFeeds(ctx context.Context, names ...change.FeedID) (*pg.Tx, error) {
	tx, err := p.applier.fence(ctx)
	if err != nil {
		return nil, err
	}
	return tx, p.applier.addFeeds(ctx, tx, names)
}

// SetBehind notes where in Kafka some feeds go on, or with nil that they have caught up.
func (p Parking) SetBehind(ctx context.Context, behind *catalog.Behind, names ...change.FeedID) error {
	tx, err := p.fenceFeeds(ctx, names...)
	if err == nil {
		p.applier.refsOf(names).SetBehind(tx, behind)
	}
	return err
}

// Introduce names the source table of a feed that was parked before its first status.
func (p Parking) Introduce(ctx context.Context, name change.FeedID, status *change.Status) error {
	f := p.applier.feeds[name]
	if f == nil || f.stored.Complete != "" {
		return nil
	}
	tx, err := p.applier.fence(ctx)
	if err == nil {
		f.stored.Ref.Introduce(tx, status)
	}
	return err
}

// SetBusy shows some parked feeds as getting on.
func (p Parking) SetBusy(ctx context.Context, tickets catalog.Tickets) error {
	tx, err := p.applier.fence(ctx)
	if err == nil {
		p.applier.branch.SetCause(tx, tickets, change.Slow, catchingUp)
	}
	return err
}

const catchingUp = "catching up"

// SkipSteps records that some of a feed's steps will never be applied. The gap may be nil.
func (p Parking) SkipSteps(ctx context.Context, name change.FeedID, gap *change.Gap) error {
	tx, err := p.fenceFeeds(ctx, name)
	if err != nil {
		return err
	}
	f := p.applier.feeds[name]
	f.dropSnapshot(tx)
	p.applier.open.books.touched[f] = true
	if gap != nil {
		f.stored.Ref.RecordGap(tx, *gap)
	}
	return nil
}

// Stragglers lists the lane's feeds that are behind it in Kafka.
func (p Parking) Stragglers(ctx context.Context) ([]catalog.Straggler, error) {
	a := p.applier
	all, err := a.branch.Stragglers(ctx, a.conn.Autocommit())
	return slices.DeleteFunc(all, func(s catalog.Straggler) bool { return s.Lane != a.lane.Number }), err
}
